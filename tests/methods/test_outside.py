"""Methods from outside the package, by way of examples/own_method.py."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import idapl
from idapl import IdaplError
from idapl.cli import scripts
from idapl.cli.main import main
from idapl.methods import outside, registry
from idapl.methods.method import gathered
from idapl.methods.parts.scorers import LinearScorer
from tests.support import REPO, draw_benchmark, draw_folder, picture, quick, train, words

EXAMPLE = REPO / "examples/own_method.py"


@pytest.fixture
def forget(monkeypatch):
    """As if in a new process."""

    def new_process():
        monkeypatch.setattr(registry, "_registered", {})
        monkeypatch.setattr(outside, "_imported", set())

    new_process()
    return new_process


@pytest.fixture
def plugin(tmp_path, monkeypatch, forget):
    monkeypatch.setenv("DATA", str(draw_benchmark(tmp_path / "data")))
    monkeypatch.setenv("IDAPL_PLUGINS", "mine.py")
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(EXAMPLE, tmp_path / "mine.py"))


def sweep(vit, capsys):
    command = "run base2new --data dtd --seed 1 --method CoOp AnchoredCoOp --out runs"
    assert main([*command.split(), *words(quick(vit))]) == 0
    table = capsys.readouterr().out.split("base2new: ")[-1].splitlines()
    return [line.split()[0] for line in table if "CoOp" in line.split()[0]]


def test_the_example_is_short():
    assert len(EXAMPLE.read_text().splitlines()) <= 40


def test_it_joins_coop_in_a_report_and_an_edit_makes_a_new_run(plugin, vit, capsys, forget):
    assert sweep(vit, capsys) == sweep(vit, capsys) == ["CoOp", "AnchoredCoOp"]
    train("dtd", "run", vit, "AnchoredCoOp")
    plugin.write_text(plugin.read_text().replace("(1 - cos", "(2 - cos"))
    forget()
    assert sweep(vit, capsys) == ["CoOp", "AnchoredCoOp", "AnchoredCoOp"]
    with pytest.raises(IdaplError, match="other method source"):
        train("dtd", "run", vit, "AnchoredCoOp")


@pytest.mark.parametrize(
    "line", ["from my_helper import WEIGHT", "import my_helper", "def later(): import my_helper"]
)
def test_an_edit_to_a_file_beside_it_counts_too(plugin, forget, line):
    helper = plugin.with_name("my_helper.py")
    plugin.write_text(f"{line}\n{plugin.read_text()}")
    digests = []
    for body in ("1", "1", "22"):
        helper.write_text(f"WEIGHT = {body}")
        sys.modules.pop("my_helper", None)
        forget()
        digests.append(registry.source_of("AnchoredCoOp"))
    assert digests[0] == digests[1] != digests[2]


def test_its_settings_and_recipe_take_effect(plugin, vit, capsys):
    def distance(weight):
        settings = {"MODEL.BACKBONE.NAME": vit, "TRAINER.ANCHOREDCOOP.WEIGHT": weight}
        model = idapl.train(
            "dtd", f"run{weight}", method="AnchoredCoOp", shots=1, settings=settings
        )
        assert model.results.training["epoch"] == 100
        cosines = torch.cosine_similarity(model.class_features(), model.model.method.anchors.cpu())
        return 1 - cosines.mean()

    assert distance(50) < distance(0)
    with pytest.raises(IdaplError, match="WEIGHT must be a number"):
        distance("much")


def test_the_scripts_run_it(plugin, vit, monkeypatch, capsys):
    monkeypatch.setenv("TRAINER", "AnchoredCoOp")
    scripts.main("base2new_train", "dtd", "1", *words(quick(vit)))
    scripts.main("base2new_test", "dtd", "1")
    assert capsys.readouterr().out.splitlines()[-1].startswith("base ")


def test_a_saved_model_imports_nothing_and_says_what_it_needs(plugin, vit, monkeypatch, forget):
    train("dtd", "run", vit, "AnchoredCoOp")
    plugin.write_text("raise SystemExit")
    monkeypatch.delenv("IDAPL_PLUGINS")
    forget()
    with pytest.raises(IdaplError, match="needs the method 'AnchoredCoOp'.*IDAPL_PLUGINS"):
        idapl.load("run")


@pytest.mark.parametrize("way", ["module", "entry point"])
def test_a_new_process_finds_a_module_or_an_entry_point(plugin, vit, tmp_path, way):
    variables = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{REPO}", "IDAPL_PLUGINS": "mine"}
    if way == "entry point":
        (about := tmp_path / "mine-1.dist-info").mkdir()
        (about / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[idapl.methods]\nmine = mine:AnchoredCoOp\n")
        variables["IDAPL_PLUGINS"] = ""
    train("dtd", "run", vit, "AnchoredCoOp")
    command = sys.executable, "-m", "idapl", "inspect", "run", "--json"
    shown = json.loads(subprocess.check_output(command, env=os.environ | variables))
    assert shown["settings"]["TRAINER.ANCHOREDCOOP.WEIGHT"] == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import idapl\n1 / 0", "mine.py, line 2: ZeroDivisionError"),
        (EXAMPLE.read_text().replace("class AnchoredCoOp", "class CoOp"), "name CoOp is taken"),
        ("import idapl\n@idapl.register_method\nclass A(idapl.Method): ...", "A needs a `scorer`"),
    ],
)
def test_a_faulty_plug_in_is_named(plugin, text, message):
    plugin.write_text(text)
    with pytest.raises(IdaplError, match=message):
        registry.methods()


def test_a_method_without_parameters_is_fitted_and_keeps_state_of_any_size(forget, tmp_path, vit):
    @idapl.register_method
    class Neighbours(idapl.Method):
        reads_validation = True

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.register_buffer("keys", torch.empty(0))
            self.register_buffer("labels", torch.empty(0))

        def fit(self, examples):
            self.keys, self.labels = gathered([*examples.plain(), *examples.validation()])

        def scorer(self, classes):
            wanted = [self.label_of[category.identity] for category in classes]
            means = torch.stack([self.keys[self.labels == label].mean(0) for label in wanted])
            return LinearScorer(100 * means, -50 * means.square().sum(1))

    for part, count in (("train", 4), ("val", 2), ("test", 3)):
        draw_folder(tmp_path / "data" / part, count=count)
    trained = idapl.train(tmp_path / "data", tmp_path / "run", method="Neighbours", backbone=vit)
    loaded = idapl.load(tmp_path / "run")
    assert (trained.results.accuracy, loaded.model.method.keys.shape) == (100, (18, 48))
    assert loaded.predict(picture(0)) == trained.predict(picture(0))
    assert trained.results.training["extra_resources"] == ["validation images"]


def test_a_file_of_its_own_counts_by_content_and_its_folder_stays_private(
    photos, tmp_path, vit, forget
):
    @idapl.register_method
    class Listed(registry.method_named("LinearProbe")):
        WORDS = idapl.Setting("", path=True)

    (file := tmp_path / "private/words.txt").parent.mkdir()
    file.write_text("one")
    for _ in range(2):
        train(photos, tmp_path / "run", vit, "Listed", TRAINER__LISTED__WORDS=file)
    assert b"private/words" not in (tmp_path / "run/model.safetensors").read_bytes()
    file.write_text("two")
    with pytest.raises(IdaplError, match=r"TRAINER\.LISTED\.WORDS was"):
        train(photos, tmp_path / "run", vit, "Listed", TRAINER__LISTED__WORDS=file)
