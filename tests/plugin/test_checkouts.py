"""Our trainers inside real checkouts, named by DASSL_DIR, COOP_DIR and MAPLE_DIR.

PROMPTSRC_DIR and IDAPL_DIR add those two programs' checkpoints. Each test works on a copy.
"""

import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.reference import PROGRAMS
from idapl.cli import train_py
from idapl.config.tree import read_yaml
from idapl.engine.settings.merging import configure
from idapl.methods.registry import BUILT_IN
from tests.plugin.support import arguments, call, folder, launched, results, script, with_drop_ins
from tests.support import BASELINES, REPO, draw_imagenet_family, grey_backbone, quick, same_tensors

OURS = ["CoOpIDAPL", "MaPLeIDAPL", "IDAPLPlus"]


@pytest.mark.parametrize("trainer", OURS)
def test_copied_files_learn_what_our_runner_learns(checkout, data, tmp_path, vit, trainer):
    copy, theirs, ours = with_drop_ins(checkout, tmp_path / "copy"), tmp_path / "a", tmp_path / "b"
    settings = quick(vit, trainer, TEST__FINAL_MODEL="best_val")
    log = call(sys.executable, "train.py", *arguments(trainer, data, theirs, settings), cwd=copy)
    assert train_py.main(arguments(trainer, data, ours, settings)) == 0
    assert same_tensors(theirs, ours)
    assert f"* correct: {results(ours)['correct']}\n" in log  # from the checkout's evaluator

    settings["DATASET.SUBSAMPLE_CLASSES"] = "all"
    crossed = arguments(trainer, data, tmp_path / "c", settings, "--eval-only", "--model-dir", ours)
    call(sys.executable, "train.py", *crossed, cwd=copy)
    assert (
        train_py.main(
            arguments(trainer, data, tmp_path / "d", settings, "--eval-only", "--model-dir", theirs)
        )
        == 0
    )
    assert results(tmp_path / "c")["identity"] == results(tmp_path / "d")["identity"]
    assert results(tmp_path / "c")["confusion"] == results(tmp_path / "d")["confusion"]
    assert results(tmp_path / "c")["evaluation"]["unseen_classes"] == 2


@pytest.mark.parametrize("trainer", OURS)
def test_the_scripts_run_in_an_unedited_checkout(checkout, data, tmp_path, vit, trainer):
    variables = {"DATA": data, "OUTPUT": tmp_path, "TRAINER": trainer, "COOP_DIR": checkout}
    settings = quick(vit, trainer, TRAINER__IDAPL__DESCRIPTION_WEIGHT=2)
    script("train", 1, settings, **variables)
    log = script("test", 1, {}, **variables)
    assert "System info" in log  # printed by the checkout's train.py
    assert re.search(r"base [\d.]+  novel [\d.]+  H [\d.]+", log)
    for part, flags in (("train_base", []), ("test_new", ["--test-log"])):
        [run] = tmp_path.glob(f"base2new/{part}/dtd/shots_16/{trainer}/*/seed1")
        parsed = call(sys.executable, checkout / "parse_test_res.py", run.parent, *flags)
        assert f"* accuracy: {results(run)['accuracy']:.1f}0%" in parsed


@pytest.mark.parametrize("trainer", BASELINES)
def test_the_baselines_learn_in_a_checkout_what_our_runner_learns(data, tmp_path, vit, trainer):
    checkout, theirs, ours = folder("COOP_DIR"), tmp_path / "a", tmp_path / "b"
    settings = quick(vit, trainer)
    log = call(*launched(checkout), *arguments(trainer, data, theirs, settings))
    assert train_py.main(arguments(trainer, data, ours, settings)) == 0
    assert same_tensors(theirs, ours)
    assert f"* correct: {results(ours)['correct']}\n" in log  # from the checkout's evaluator


def test_a_run_killed_under_dassl_resumes(data, tmp_path, vit):
    checkout, run = folder("COOP_DIR"), tmp_path / "run"
    settings = quick(vit, "CoOpIDAPL", OPTIM__MAX_EPOCH=150)
    command = [*launched(checkout), *arguments("CoOpIDAPL", data, run, settings)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=REPO) as process:
        assert any(line.startswith("epoch [3/") for line in process.stdout)
        process.kill()
    assert "Resuming after epoch" in call(*command)
    assert train_py.main(arguments("CoOpIDAPL", data, tmp_path / "whole", settings)) == 0
    assert same_tensors(run, tmp_path / "whole")
    assert [path.name for path in run.glob("log*")] == ["log.txt"]
    assert "* accuracy" in (run / "log.txt").read_text()


def test_imagenet_residuals_reach_imagenet_a_under_dassl(tmp_path, vit):
    data, checkout = draw_imagenet_family(tmp_path / "data"), folder("COOP_DIR")
    settings = quick(vit, "CoOpIDAPL", DATASET__SUBSAMPLE_CLASSES="all")
    call(
        *launched(checkout),
        *arguments("CoOpIDAPL", data, tmp_path / "a", settings, dataset="imagenet"),
    )
    flags = "--eval-only", "--model-dir", tmp_path / "a"
    call(
        *launched(checkout),
        *arguments("CoOpIDAPL", data, tmp_path / "b", settings, *flags, dataset="imagenet_a"),
    )
    assert results(tmp_path / "b")["evaluation"]["unseen_classes"] == 0


def test_a_data_set_of_the_users_own(photos, tmp_path, vit):
    copy = with_drop_ins(folder("COOP_DIR"), tmp_path / "copy")
    (copy / "datasets/__init__.py").write_text(
        "from pathlib import Path\n"
        "from dassl.data.datasets import DATASET_REGISTRY, DatasetBase, Datum\n"
        "@DATASET_REGISTRY.register()\n"
        "class Zoo(DatasetBase):\n"
        "    def __init__(self, cfg):\n"
        "        folders = enumerate(sorted(Path(cfg.DATASET.ROOT).iterdir()))\n"
        "        items = [Datum(str(p), n, 0, f.name) for n, f in folders for p in f.iterdir()]\n"
        "        super().__init__(train_x=items[::2], test=items[1::2])\n"
    )
    settings = quick(vit, "CoOpIDAPL", DATASET__NAME="Zoo", DATASET__SUBSAMPLE_CLASSES="all")
    log = call(
        sys.executable,
        "train.py",
        *arguments("CoOpIDAPL", photos, tmp_path / "a", settings),
        cwd=copy,
    )
    assert "known by their names alone" in log
    assert results(tmp_path / "a")["total"] == 15


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({}, ["--eval-only"], "give --model-dir"),
        ({}, ["--model-dir", "run"], "add --eval-only"),
        ({"DATALOADER.K_TRANSFORMS": 2}, [], "does not support DATALOADER.K_TRANSFORMS"),
        ({"TRAINER.COOP.N_CTX": 8}, [], "makes 4 vectors"),
        ({"TRAINER.COCOOP.N_CTX": 16}, [], "does not read TRAINER.COCOOP.N_CTX"),
    ],
)
def test_what_dassl_would_get_wrong_is_refused(data, tmp_path, vit, settings, flags, message):
    command = arguments("CoOpIDAPL", data, tmp_path / "a", quick(vit) | settings, *flags)
    assert message in call(*launched(folder("COOP_DIR")), *command, fails=True)


def test_seed_0_and_the_backbones_colours_count_with_copied_files(data, tmp_path, vit):
    copy, grey = with_drop_ins(folder("COOP_DIR"), tmp_path / "copy"), grey_backbone(vit, tmp_path)
    theirs, ours = (
        arguments("CoOpIDAPL", data, tmp_path / name, quick(grey), "--seed", 0) for name in "ab"
    )
    call(sys.executable, "train.py", *theirs, cwd=copy)
    assert train_py.main(ours) == 0
    assert same_tensors(tmp_path / "a", tmp_path / "b")
    identity = results(tmp_path / "a")["training"]["identity"]
    assert (identity["SEED"], identity["INPUT.PIXEL_MEAN"]) == (0, [0.5] * 3)
    assert identity["DATALOADER.VIEWS"] == 0


def test_a_loader_with_a_layout_of_its_own_starts_no_download(data, tmp_path, vit):
    copy = with_drop_ins(folder("COOP_DIR"), tmp_path / "copy")
    loader = copy / "datasets/dtd.py"
    loader.write_text(loader.read_text().replace('dataset_dir = "dtd"', 'dataset_dir = "textures"'))
    (data / "dtd").rename(data / "textures")
    log = call(*launched(copy), *arguments("CoOpIDAPL", data, tmp_path / "a", quick(vit)))
    assert ("Downloading" in log, results(tmp_path / "a")["total"]) == (False, 12)
    assert {path.name for path in data.iterdir()} == {"textures", "gpt4_data"}


def test_a_method_from_outside_trains_in_an_unedited_checkout(data, tmp_path, vit):
    plugin = shutil.copy(REPO / "examples/own_method.py", tmp_path / "mine.py")
    variables = {"DATA": data, "TRAINER": "AnchoredCoOp", "IDAPL_PLUGINS": plugin}
    settings = {"MODEL.BACKBONE.NAME": vit, "TRAINER.ANCHOREDCOOP.WEIGHT": 2}
    hosted = variables | {"OUTPUT": tmp_path / "a", "COOP_DIR": folder("COOP_DIR")}
    assert "System info" in script("train", 1, settings, **hosted)
    assert re.search(r"base [\d.]+  novel", script("test", 1, {}, **hosted))
    script("train", 1, settings, OUTPUT=tmp_path / "b", **variables)
    theirs, ours = tmp_path.glob("[ab]/base2new/train_base/dtd/*/AnchoredCoOp/default/seed1")
    assert same_tensors(theirs, ours)
    assert results(theirs)["training"]["epoch"] == 100


@pytest.mark.parametrize(
    "variable", sorted({p.variable for p in PROGRAMS.values() if not p.recipe})
)
def test_their_yaml_files_load_unchanged(variable):
    files = [
        f for f in folder(variable).glob("configs/trainers/*/*.yaml") if f.parent.name in BUILT_IN
    ]
    assert files
    for file in files:
        assert configure(read_yaml(file), {"TRAINER.NAME": file.parent.name}).INPUT.SIZE == (
            224,
            224,
        )


@pytest.mark.parametrize("trainer", PROGRAMS)
def test_a_reference_programs_step_and_checkpoint_agree_with_ours(trainer):
    variable = PROGRAMS[trainer].variable
    command = sys.executable, "-m", "tests.methods.reference_case", trainer
    assert "no element of a gradient" in call(*command, cwd=REPO, **{variable: folder(variable)})
