"""A checkout's own trainers, unedited and offline, beside ours."""

import csv
import io

import pytest
import torch

from idapl.cli import train_py
from idapl.experiments.reports.formats import render
from idapl.experiments.reports.tables import read_tables
from tests.plugin.support import arguments, call, folder, launched, results, script
from tests.support import quick


def settings_of(vit, trainer, **more):
    return quick(vit, trainer, DATALOADER__NUM_WORKERS=0, **more)


def test_one_report_shows_their_cocoop_and_ours_on_the_same_images(data, tmp_path, vit):
    variables = {"DATA": data, "OUTPUT": tmp_path / "out", "COOP_DIR": folder("COOP_DIR")}
    for trainer in ("CoCoOp", "CoOpIDAPL"):
        for name in ("train", "test"):
            script(name, 0, settings_of(vit, trainer, TEST__EVERY=3), TRAINER=trainer, **variables)
    for part, total in (("train_base", 4), ("test_new", 3)):
        theirs, ours = map(results, sorted(tmp_path.glob(f"out/base2new/{part}/*/*/*/*/seed0")))
        assert theirs["identity"]["test images"] == ours["identity"]["test images"]
        assert (theirs["total"], theirs["zero_shot"]) == (total, ours["zero_shot"])
        assert theirs["training"]["seed"] == ours["training"]["seed"] == 0
    rows = csv.DictReader(io.StringIO(render(read_tables(tmp_path / "out"), "csv")))
    labels = [row["method"].split(" (")[0] for row in rows if row["column"] == "H" and row["mean"]]
    assert sorted(labels) == ["CoOpIDAPL", "Zero-shot CLIP", "checkout's CoCoOp"]


@pytest.mark.parametrize("trainer", ["CoOp", "CoCoOp"])
def test_they_run_in_fp32_on_a_cpu_and_their_checkpoints_open_here(data, tmp_path, vit, trainer):
    settings = settings_of(vit, trainer, USE_CUDA=False, DATASET__SUBSAMPLE_CLASSES="all")
    log = call(*launched(folder("COOP_DIR")), *arguments(trainer, data, tmp_path / "a", settings))
    theirs = results(tmp_path / "a")
    assert f"* correct: {theirs['correct']}\n" in log
    state = torch.load(tmp_path / "a/prompt_learner/model.pth.tar-3", weights_only=True)
    assert {tensor.dtype for tensor in state["state_dict"].values()} == {torch.float32}

    flags = "--eval-only", "--model-dir", tmp_path / "a"
    assert train_py.main(arguments(trainer, data, tmp_path / "b", settings, *flags)) == 0
    assert results(tmp_path / "b")["confusion"] == theirs["confusion"]


def test_dassl_does_not_resume_another_run_under_new_settings(data, tmp_path, vit):
    command = launched(folder("COOP_DIR"))
    call(*command, *arguments("CoOp", data, tmp_path / "a", settings_of(vit, "CoOp")))
    other = arguments("CoOp", data, tmp_path / "a", settings_of(vit, "CoOp", OPTIM__LR=0.1))
    assert "OPTIM.LR was 0.002, is now 0.1" in call(*command, *other, fails=True)
    thinned = arguments("CoOp", data, tmp_path / "a", settings_of(vit, "CoOp", TEST__EVERY=2))
    assert "other test images" in call(*command, *thinned, fails=True)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("OPTIM.MIN_LR", 0.001, "own CoCoOp does not read OPTIM.MIN_LR"),
        ("DATALOADER.VIEWS", 4, "own CoCoOp does not read DATALOADER.VIEWS"),
        ("TRAINER.COOP.N_CTX", 8, "does not read TRAINER.COOP.N_CTX"),
        ("TRAINER.COCOOP.N_CTX", 8, "makes 4 vectors"),
    ],
)
def test_a_setting_that_they_would_ignore_is_refused(data, tmp_path, vit, key, value, message):
    command = arguments("CoCoOp", data, tmp_path / "a", quick(vit) | {key: value})
    assert message in call(*launched(folder("COOP_DIR")), *command, fails=True)
