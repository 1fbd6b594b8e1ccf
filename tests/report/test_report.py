"""What the report and its table say, for each kind of method and data."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.calibration import calibration_curve

import idapl
from idapl.cli.main import main
from idapl.engine.models.cross_validated import SHORTLIST, CrossValidated
from idapl.engine.report.calibration import Calibration
from idapl.engine.report.pictures import thumbnail
from idapl.engine.report.readings import trust
from tests.cli.test_default_method import lit, lit_table
from tests.engine import format_1
from tests.report.support import HOSTILE, draw_hostile, near_copy, rows_of, section, trained
from tests.support import NAMES, REPO, draw, draw_benchmark, draw_folder, draw_table, quick, train


def first_suspects(folder, count):
    ranked = sorted(rows_of(folder), key=lambda row: int(row["suspect_rank"]))
    return {Path(row["path"]).name: row for row in ranked[:count]}


def test_a_wrong_label_comes_first_after_training_and_from_the_saved_model(photos, tmp_path, vit):
    data = shutil.copytree(photos, tmp_path / "data")
    draw(data / "yak/a fox.png", 0)
    results = trained(data, run := tmp_path / "run", vit).results
    rows, [suspect] = rows_of(run), first_suspects(run, 1).values()
    assert (suspect["label"], suspect["predicted"]) == ("yak", "red_fox")
    assert float(suspect["label_probability"]) < 0.5 < float(suspect["confidence"])
    assert (len(rows), sum(row["correct"] == "True" for row in rows)) == (31, results["correct"])
    assert "Looks like red_fox" in section(run, "suspects")
    assert "yak taken for red_fox · 1 image" in section(run, "confusions")
    assert "right about 97 of every 100" in section(run, "verdict")

    again = idapl.load(run).evaluate(data).folder
    assert rows_of(again) == rows
    assert section(again, "curve") == section(run, "curve")
    assert b"a fox" not in (run / "model.safetensors").read_bytes()

    (data / "yak/a fox.png").rename(data / "red_fox/a fox.png")  # mended, but not yet trained on
    assert "agrees with the labels of all 31" in section(
        idapl.load(run).evaluate(data).folder, "suspects"
    )


def test_with_a_test_part_the_training_labels_are_checked_too(tmp_path, vit):
    for part in ("train", "test"):
        draw(draw_folder(tmp_path / "data" / part) / f"yak/{part} fox.png", 0)
    near_copy(tmp_path / "data/train/yak/0.png", tmp_path / "data/test/yak/copy.png")
    model = trained(tmp_path / "data", tmp_path / "run", vit)
    for folder in (model.folder, idapl.load(model.folder).evaluate(tmp_path / "data").folder):
        parts = {name: row["part"] for name, row in first_suspects(folder, 2).items()}
        assert parts == {"train fox.png": "train", "test fox.png": "test"}
        assert "include 31 training images" in section(folder, "suspects")
        assert "train fox" not in section(folder, "confusions")
        assert "2 images in training and test" in section(folder, "copies")
        copies = [Path(row["path"]).name for row in rows_of(folder) if row["near_copy_group"]]
        assert copies == ["copy.png", "0.png"]


def test_a_missing_tag_comes_first(tmp_path, vit):
    table = lit_table(tmp_path / "table", 48)
    lit(5, seed=1).save(table.parent / "lacking.png")
    table.write_text(f"{table.read_text()}\nlacking.png,{NAMES[0]}")
    trained(table, run := tmp_path / "run", vit)
    assert first_suspects(run, 1)["lacking.png"]["doubted_tag"] == NAMES[2]
    assert f"May also show {NAMES[2]}" in section(run, "suspects")
    assert f"{NAMES[2]} was given wrongly" in section(run, "confusions")
    assert "mAP (%)" in section(run, "curve")
    assert "Tags given" in section(run, "calibration")


def test_the_table_holds_what_predict_says(photos, tmp_path, vit):
    model = train(photos, tmp_path, vit, "CoOp")
    rows = rows_of(tmp_path)
    for row, found in zip(rows, model.predict([row["path"] for row in rows]), strict=True):
        assert (row["predicted"], row["part"]) == (found.label, "held-out")
        assert float(row["confidence"]) == pytest.approx(found.score, abs=5e-3)
        own = dict(found.top)[row["label"]]
        assert float(row["label_probability"]) == pytest.approx(own, abs=5e-3)
    assert len(rows) == model.results.total == 6
    assert "does not cross-validate" in section(tmp_path, "suspects")
    assert "would have to be trained again" in section(tmp_path, "curve")


def test_sections_that_do_not_apply_say_so(tmp_path, vit):
    train(draw_table(tmp_path / "table"), tagger := tmp_path / "tagger", vit, "DualCoOp")
    assert "They are not probabilities" in section(tagger, "calibration")
    assert {row["tag_probability"] for row in rows_of(tagger)} == {""}
    root = draw_benchmark(tmp_path / "root")
    train("dtd", plain := tmp_path / "plain", vit, "ZeroshotCLIP", DATASET__ROOT=root)
    assert "not in a benchmark" in section(plain, "copies")
    assert "learns from no images" in section(plain, "curve")


def test_names_are_safe_in_a_spreadsheet(tmp_path, vit):
    trained(draw_hostile(tmp_path / "data"), tmp_path / "run", vit)
    rows = rows_of(tmp_path / "run")
    assert {row["label"] for row in rows} == {*HOSTILE, "'=1+1"} - {"=1+1"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert sum(row["path"].endswith(r"caf\udce9 <b>.png") for row in rows) == len(HOSTILE)
    assert "2 images labels differ" in section(tmp_path / "run", "copies")


def test_a_repeat_leaves_the_report_or_makes_the_same_again(photos, tmp_path, vit):
    trained(photos, tmp_path, vit)
    files = [tmp_path / "report.html", tmp_path / "predictions.csv"]
    written, contents = [f.stat().st_mtime_ns for f in files], [f.read_bytes() for f in files]
    trained(photos, tmp_path, vit)
    assert [file.stat().st_mtime_ns for file in files] == written
    for file in files:
        file.unlink()
        trained(photos, tmp_path, vit)
        assert [file.read_bytes() for file in files] == contents


def test_sweeps_write_none_and_predicting_does_not_load_it(photos, tmp_path, vit):
    command = f"run few-shot --data {photos} --method LinearProbe --seed 1"
    assert main([*command.split(), "--out", str(tmp_path), "MODEL.BACKBONE.NAME", vit]) == 0
    results = [json.loads(path.read_text()) for path in tmp_path.rglob("results.json")]
    assert results and not any("learning_curve" in found for found in results)
    assert not [*tmp_path.rglob("report.html"), *tmp_path.rglob("predictions.csv")]
    code = "import sys, idapl.api; sys.exit('idapl.engine.report' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=REPO, check=True)


@given(st.integers(2, 20), st.integers(0, 99))
def test_the_shortlist_keeps_the_best_class_and_the_labels_probability(classes, seed):
    generator = torch.Generator().manual_seed(seed)
    scores = 6 * torch.randn(30, classes, generator=generator)
    labels = torch.randint(classes, (30,), generator=generator)
    kept = CrossValidated.of(scores, labels, torch.arange(30))
    found, whole = kept.logits(range(30), classes).softmax(1), scores.softmax(1)
    assert kept.scores.shape[1] <= SHORTLIST and found.argmax(1).equal(whole.argmax(1))
    for column in (labels, whole.argmax(1)):
        torch.testing.assert_close(found[range(30), column], whole[range(30), column])


@pytest.mark.parametrize(("power", "verdict"), [(1, "fair"), (2, "high"), (0.5, "low")])
def test_calibration_is_scikit_learns(power, verdict):
    claims, draws = torch.rand(2, 3000, generator=torch.Generator().manual_seed(0))
    right, calibration = draws < claims**power, Calibration()
    for batch in zip(claims.split(700), right.split(700), strict=True):
        calibration.add(*batch)
    found = [[band.right, band.claimed] for band in calibration.tenths()]
    np.testing.assert_allclose(
        np.array(found).T / 100, calibration_curve(right, claims, n_bins=10), rtol=1e-5
    )
    assert trust(calibration.tenths()) == verdict


def test_no_picture_is_large_or_carries_its_files_comment(photos, tmp_path, vit):
    seeing = trained(photos, tmp_path / "run", vit).model.preprocessing
    noise = 255 * np.random.default_rng(0).integers(0, 2, (192, 192, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := tmp_path / "a.jpg", quality=100, comment="x" * 60_000)
    whole = thumbnail(file, seeing, True)
    assert len(whole) < 40_000
    file.write_bytes(file.read_bytes()[:-2])  # without its end marker
    assert thumbnail(file, seeing, True) == whole


def test_a_run_of_format_1_gets_a_report_and_keeps_its_results(tmp_path):
    run = shutil.copytree(format_1.FOLDER / "run", tmp_path / "run")
    shutil.copy(format_1.FOLDER / "CoOpIDAPL.safetensors", run / "model.safetensors")
    backbone, before = (
        format_1.write_backbone(tmp_path / "clip"),
        (run / "results.json").read_text(),
    )
    settings = quick(backbone, USE_CUDA=False, TRAINER__IDAPL__WARMUP_STEPS=5)
    idapl.train(draw_folder(tmp_path / "photos"), run, settings=settings, verbose=False)
    assert (run / "results.json").read_text() == before
    assert "right about 33 of every 100" in section(run, "verdict")
    assert [row["predicted"] for row in rows_of(run)] == ["Sea Lion"] * 6
