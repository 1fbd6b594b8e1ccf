"""From a folder to predictions, by the command line and from Python."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image

import idapl
from idapl.cli.main import main
from tests.support import (
    NAMES,
    REPO,
    draw,
    draw_benchmark,
    draw_folder,
    picture,
    quick,
    train,
    words,
)


@pytest.fixture
def run(photos, tmp_path, vit):
    train(photos, tmp_path / "run", vit, OPTIM__MAX_EPOCH=20)
    return str(tmp_path / "run")


def printed(capsys, *arguments, code=0):
    capsys.readouterr()
    assert main([*map(str, arguments)]) == code
    return capsys.readouterr()


def test_training_says_what_it_did(photos, tmp_path, vit, capsys):
    options = "--method", "IDAPLPlus", "--shots", 3, *words(quick(vit))
    out = printed(capsys, "train", photos, "--out", tmp_path, *options).out
    for phrase in (
        "9 examples",
        "known by their names alone",
        "held out",
        "Sea Lion",
        "zero-shot CLIP",
    ):
        assert phrase in out


def test_eval_matches_classes_by_name_and_draws_the_confusions(run, tmp_path, capsys):
    other = tmp_path / "other"
    for name, label in (("YAK", 2), ("aardvark", 7)):
        for number in range(3):
            draw(other / name / f"new{number}.png", label)
    results = json.loads(printed(capsys, "eval", run, other, "--json").out)
    rows = {row["class"]: row for row in results["per_class"]}
    assert list(rows) == ["aardvark", "yak", "red_fox", "Sea Lion"]
    assert (results["total"], rows["yak"]["recall"]) == (6, 100)
    assert (rows["red_fox"]["recall"], rows["red_fox"]["images"]) == (None, 0)
    assert Image.open(f"{results['folder']}/confusion.png").width > 300
    assert re.search(r"red_fox +untested +untested", printed(capsys, "eval", run, other).out)


def test_eval_never_passes_off_training_images_as_a_test(run, photos, tmp_path):
    model = idapl.load(run)
    assert model.evaluate(photos)["total"] == 6
    trained_on = tmp_path / "trained"
    for name in model.results["training"]["images"].values():
        (trained_on / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photos.parent / name, trained_on / name)
    assert model.evaluate(trained_on / "photos")["evaluation"]["split"] == "training"


def test_predict_takes_any_list_of_classes(run, photos, capsys):
    lists = (["gnu", "sea_lion", "YAK"], ["YAK", "gnu", "sea_lion"])
    first, second = (
        json.loads(
            printed(capsys, "predict", run, photos / "yak", "--json", "--classes", *names).out
        )
        for names in lists
    )
    assert [entry["label"] for entry in first] == ["yak"] * 10
    assert [entry["score"] for entry in first] == pytest.approx(
        [e["score"] for e in second], abs=1e-4
    )
    assert sum(entry["score"] for entry in first[0]["top"]) == pytest.approx(1)
    error = printed(capsys, "predict", run, photos, "--classes", "yak", "Yak", code=1).err
    assert "listed twice" in error


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
def test_one_bad_file_costs_no_other_result(run, tmp_path, capsys, form):
    (tmp_path / "bad.jpg").write_text("?")
    (tmp_path / "empty").mkdir()
    images = (
        draw(tmp_path / "a.png"),
        tmp_path / "bad.jpg",
        tmp_path / "empty",
        draw(tmp_path / "b.png"),
    )
    output = printed(capsys, "predict", run, *images, *form, code=1)
    assert ("a.png" in output.out, "b.png" in output.out) == (True, True)
    assert [line.split(": ")[1] for line in output.err.splitlines()] == [*map(str, images[1:3])]


def test_names_stay_text_in_csv_and_plots(tmp_path, vit, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(draw_folder(tmp_path / "data", ["=1+1", "$\\frac{$ 猫"], 3), "run", vit)
    draw(tmp_path / "@x.png")
    [row] = csv.DictReader(io.StringIO(printed(capsys, "predict", "run", "@x.png", "--csv").out))
    assert (row["path"], "'=1+1" in row.values()) == ("'@x.png", True)
    assert "confusion.png" in printed(capsys, "eval", "run", "data").out


def test_images_are_read_only_as_results_are_asked_for(run):
    taken = []
    stream = idapl.load(run).stream(taken.append(n) or picture(n) for n in range(10_000))
    assert next(stream).path is None
    assert len(taken) <= 2 * 128


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["CoOpIDAPL", "MaPLe", "CoCoOp", "IDAPLPlus", "IDAPLHead"])
def test_the_serving_module_is_plain(photos, tmp_path, vit, method):
    model = train(photos, tmp_path, vit, method)
    module, pixels = model.module(["gnu", *NAMES]), model.preprocess(picture(0))[None]
    expected = module(pixels)
    torch.testing.assert_close(torch.export.export(module, (pixels,)).module()(pixels), expected)
    module.to("meta")  # moving it leaves the model it came from alone
    assert model.predict(picture(0))[0].error is None


@pytest.mark.parametrize("method", ["IDAPLHead", "IDAPLPlus"])
def test_new_classes_can_bring_descriptions(photos, tmp_path, vit, method):
    model = train(photos, tmp_path / "run", vit, method, MODEL__PRECISION="fp32")
    (file := tmp_path / "d.json").write_text('{"yak": "It is shaggy.", "gnu": "It has a beard."}')
    plain, described = (
        dict(model.predict(picture(0), ["yak", "gnu"], descriptions=d)[0].top) for d in (None, file)
    )
    logits = model.module(["yak", "gnu"], descriptions=file)(model.preprocess(picture(0))[None])
    assert described["gnu"] == pytest.approx(logits.softmax(1)[0, 1].item(), abs=1e-4)
    assert described["gnu"] != pytest.approx(plain["gnu"], abs=1e-3)


def test_class_features_give_the_logits(photos, tmp_path, vit):
    model = train(photos, tmp_path, vit, USE_CUDA=False)
    clip, pixels = model.model.method.clip, model.preprocess(picture(0))[None]
    cosines = torch.cosine_similarity(clip.image(pixels), model.class_features(["yak", "gnu"]))
    torch.testing.assert_close(clip.logit_scale * cosines, model.module(["yak", "gnu"])(pixels)[0])


def test_inspect_finds_the_words_that_untrained_vectors_came_from(photos, tmp_path, vit, capsys):
    train(photos, tmp_path, vit, OPTIM__LR=0)
    nearest = json.loads(printed(capsys, "inspect", tmp_path, "--json").out)["nearest_words"]
    assert [words[0] for words in nearest["context"]] == ["a", "photo", "of", "a"]
    assert [words[0] for words in nearest["name red_fox"]] == ["red", "fox"]
    assert "OPTIM.LR" in printed(capsys, "inspect", tmp_path).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "no/such", "--out", "x"], "no such folder or file"),
        (["train", "eurosatt", "--out", "x"], "nearest is 'eurosat'"),
        (["train", "dtd", "--out", "x", "OPTM.LR", "1"], "nearest is 'OPTIM.LR'"),
        (["train", "dtd", "--out", "x", "--method", "coop"], "nearest is 'CoOp'"),
        (["predict", "nowhere", "a.jpg"], "No model at nowhere"),
        (["report", "nowhere"], "holds no results.json"),
    ],
)
def test_mistakes_get_one_line(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    [line] = printed(capsys, *arguments, code=1).err.splitlines()
    assert message in line


def test_help_and_listing_import_no_torch():
    code = "import sys,idapl.cli.main as m; m.main(['data','list']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=REPO).endswith(b"False\n")


def test_a_labels_column_with_one_label_a_row_gives_accuracy(run, photos, tmp_path):
    rows = (f"{draw(tmp_path / f'{n}.png', n)},{name}" for n, name in enumerate(NAMES))
    (tmp_path / "t.csv").write_text("\n".join(["path,labels", *rows]))
    assert idapl.load(run).evaluate(tmp_path / "t.csv")["accuracy"] == 100


def test_one_new_class_is_not_scored_against_itself_alone(run, tmp_path):
    results = idapl.load(run).evaluate(draw_folder(tmp_path / "new", ["otter"], 2))
    assert len(results["per_class"]) == 4


def test_a_benchmarks_shots_are_recognised_in_its_folder(tmp_path, vit):
    root = draw_benchmark(tmp_path / "data")
    model = train("dtd", tmp_path / "run", vit, DATASET__ROOT=root)
    for image in root.glob("dtd/images/*/[tv][ea]*"):  # all but the training images
        image.unlink()
    assert model.evaluate(root / "dtd/images")["evaluation"]["split"] == "training"


def test_a_users_files_are_never_taken_over(photos, tmp_path, vit):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(idapl.IdaplError, match="another program's"):
        train(photos, tmp_path, vit)
    with pytest.raises(idapl.IdaplError, match="inside the data"):
        train(photos, photos / "run", vit)
    assert (tmp_path / "config.yaml").read_text() == "mine: true"


def test_a_folder_named_like_a_benchmark_is_ambiguous(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(draw_folder(tmp_path / "dtd", count=2).parent)
    assert "Write ./dtd" in printed(capsys, "eval", run, "dtd", code=1).err


def test_a_config_file_changes_only_what_it_names(photos, tmp_path, vit, capsys):
    (file := tmp_path / "lr.yaml").write_text("OPTIM: {LR: 0.01}\nTRAINER: {NAME: CoOp}")
    printed(capsys, "train", photos, "--config", file, f"--out={tmp_path}/run", *words(quick(vit)))
    settings = idapl.load(tmp_path / "run").settings
    assert (settings["OPTIM.LR"], settings["INPUT.INTERPOLATION"]) == (0.01, "bicubic")


def test_csv_paths_name_their_files(run, tmp_path, capsys):
    image = draw(tmp_path / "Screenshot 9.41\u202fAM.png")
    [row] = csv.DictReader(io.StringIO(printed(capsys, "predict", run, image, "--csv").out))
    assert row["path"] == str(image)
