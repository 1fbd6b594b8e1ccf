"""What a command asks for takes effect, or is refused."""

import json
import logging
import os
import shutil
import sys
import time
from types import SimpleNamespace

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

import idapl
from idapl import IdaplError
from idapl.backbone.encoders import Pooled
from idapl.cli import train_py
from idapl.cli.main import main
from idapl.config.tree import read_yaml
from idapl.engine import device
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.engine.training.loop import Training
from idapl.experiments.planning import plan
from idapl.experiments.sweep import run_on_ray
from tests.support import (
    REPO,
    draw_benchmark,
    draw_folder,
    grey_backbone,
    picture,
    quick,
    train,
    words,
)

COOPS_FILE = REPO / "configs/trainers/CoOp/vit_b16_ep50_ctxv1.yaml"


def config(method, data="dtd", **given):
    given = {key.replace("__", "."): value for key, value in given.items()}
    return Request(recipe(method), given={"DATASET.NAME": data, **given}).config()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", str(draw_benchmark(tmp_path / "data")))
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("method", "data", "views"),
    [
        *(
            (name, "dtd", 0)
            for name in ("CoOp", "CoCoOp", "CoOpIDAPL", "CnOp", "MaPLe", "DualCoOp")
        ),
        ("IDAPLPlus", "dtd", 4),
        ("CoOpIDAPL", "photos", 4),
        ("MaPLe", "photos", 0),
    ],
)
def test_published_recipes_take_fresh_views_of_benchmarks(method, data, views):
    assert views == config(method, data).DATALOADER.VIEWS


def test_a_file_of_coops_and_a_sweep_take_fresh_views_too(tmp_path):
    files = read_yaml(COOPS_FILE) | {"DATASET.NAME": "dtd", "TRAINER.NAME": "CoOpIDAPL"}
    assert Request(files=files).config().DATALOADER.VIEWS == 0
    [[cell, *_]] = plan("base2new", tmp_path, ["dtd"], seeds=[1])
    assert cell.stages[0].settings["DATALOADER.VIEWS"] == 0


@pytest.mark.parametrize(("views", "names_the_mode"), [(0, True), (4, False)])
def test_a_long_cpu_run_says_how_long_before_it_starts(
    root, tmp_path, vit, monkeypatch, views, names_the_mode
):
    monkeypatch.setattr("idapl.engine.training.forecast.LONG", 0)
    train("dtd", tmp_path / "run", vit, USE_CUDA=False, OPTIM__MAX_EPOCH=8, DATALOADER__VIEWS=views)
    start = (tmp_path / "run/log.txt").read_text().split("epoch [1/")[0]
    assert "training will take about" in start
    assert ("DATALOADER.VIEWS 4 is a quick mode" in start) == names_the_mode


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("CoOpIDAPL", {"TRAINER__COOP__N_CTX": 8}, '"a photo of a" makes 4 vectors'),
        ("CoCoOp", {"TRAINER__COCOOP__N_CTX": 16}, "makes 4 vectors"),
        ("MaPLe", {"TRAINER__MAPLE__N_CTX": 8, "TRAINER__MAPLE__CTX_INIT": "a b"}, "from noise"),
        ("MaPLe", {"DATALOADER__VIEWS": 4}, "always takes fresh views"),
        ("CoOp", {"TRAINER__IDAPL__BETA": 5}, "CoOp does not read TRAINER.IDAPL.BETA"),
        ("IDAPLPlus", {"TRAINER__IDAPL__BETA": 1}, "needs TRAINER.IDAPL.DISCRIMINATOR True"),
        ("CoOp", {"OPTIM__ADAM_BETA1": 0.5}, "needs OPTIM.NAME adam or adamw, not sgd"),
        ("CoOp", {"OPTIM__GAMMA": 0.5}, "needs OPTIM.LR_SCHEDULER"),
        ("CoOp", {"DATASET__KNOWN_LABELS": 0.5}, "no multi-label task"),
        ("CoOp", {"DATASET__CLASSES": "names.txt"}, "has its own classes"),
        ("ZeroshotCLIP", {"TEST__FINAL_MODEL": "best_val"}, "no epochs to choose from"),
        ("MaPLe", {"MODEL__BACKBONE__NAME": "RN50x64"}, "a plain ViT"),  # and downloads nothing
    ],
)
def test_a_setting_without_effect_is_refused(method, given, message):
    with pytest.raises(IdaplError, match=message):
        config(method, **given)


def test_the_values_in_effect_are_recorded(photos, tmp_path, vit):
    model = train(photos, tmp_path, vit, TRAINER__COOP__CTX_INIT="an image")
    assert model.settings["TRAINER.COOP.N_CTX"] == len(model.nearest_words()["context"]) == 2
    assert config("CoOp", TRAINER__COOP__N_CTX=4).TRAINER.COOP.N_CTX == 4
    assert (
        config("CoOp", TRAINER__COOP__N_CTX=8, TRAINER__COOP__CTX_INIT="").TRAINER.COOP.N_CTX == 8
    )


def test_in_a_sweep_one_reader_is_enough(tmp_path):
    def folders(methods, overrides, protocol="base2new"):
        jobs = plan(protocol, tmp_path, ["dtd"], methods, [1], overrides)
        return [job[0].stages[0].folder for job in jobs]

    both = ["CoOp", "CoOpIDAPL"]
    usual, changed = folders(both, {}), folders(both, {"TRAINER.IDAPL.BETA": 1})
    assert [a == b for a, b in zip(usual, changed, strict=True)] == [True, False]
    for overrides, protocol, message in (
        ({"TRAINER.IDAPL.BETA": 1}, "base2new", "does not read"),
        ({"TRAINER.COOP.N_CTX": 8}, "base2new", "makes 4 vectors"),
        ({"SEED": 5}, "base2new", "Use --seed"),
        ({"DATASET.NUM_SHOTS": 3}, "few-shot", "rows set DATASET.NUM_SHOTS themselves"),
    ):
        with pytest.raises(IdaplError, match=message):
            folders(["CoOp"], overrides, protocol)


@pytest.mark.parametrize("flags", [["--model-dir", "run"], ["--load-epoch", "0"]])
def test_a_model_to_evaluate_needs_eval_only(tmp_path, capsys, flags):
    assert train_py.main(["--trainer", "CoOp", "--output-dir", str(tmp_path / "a"), *flags]) == 1
    assert "add --eval-only" in capsys.readouterr().err


def test_scoring_keys_apply_to_one_evaluation_and_are_recorded(photos, tmp_path, vit, capsys):
    model = train(photos, tmp_path / "run", vit, "IDAPLPlus", OPTIM__LR=0)
    changes = {"TRAINER.PLUS.HEAD_WEIGHT": 0.0, "INPUT.INTERPOLATION": "nearest"}
    silent = model.evaluate(photos, settings=changes)
    assert silent["evaluation"]["settings"] == changes
    assert silent.accuracy < model.evaluate(photos).accuracy == model.results.accuracy
    assert main(["eval", str(tmp_path / "run"), str(photos), "--json", *words(changes)]) == 0
    assert json.loads(capsys.readouterr().out)["folder"] == silent["folder"]


@pytest.mark.parametrize("key", ["TRAINER.IDAPL.ALPHA", "OPTIM.LR", "TRAINER.TAIDPT.LOCAL_WEIGHT"])
def test_no_other_key_can_change_after_training(photos, tmp_path, vit, capsys, key):
    model = train(photos, tmp_path, vit)
    for attempt in (model.evaluate, lambda _, **more: idapl.load(tmp_path, **more)):
        with pytest.raises(IdaplError, match=key):
            attempt(photos, settings={key: 0.9})
    assert main(["eval", str(tmp_path), str(photos), key, "0.9"]) == 1


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
def test_a_backbone_named_in_a_file_brings_its_own_preprocessing(root, tmp_path, vit, mode):
    grey = grey_backbone(vit, tmp_path, resize_mode=mode, interpolation="bilinear")
    file = tmp_path / "mine.yaml"
    file.write_text(
        COOPS_FILE.read_text().replace("ViT-B/16", grey).replace("EPOCH: 50", "EPOCH: 1")
    )
    model = idapl.train("dtd", tmp_path / "run", method="CoOp", config=file, verbose=False)
    theirs = open_clip.image_transform(
        32, False, (0.5,) * 3, (0.25,) * 3, resize_mode=mode, interpolation="bilinear"
    )
    image = picture(0, size=(90, 40))
    torch.testing.assert_close(model.preprocess(image), theirs(image), atol=1e-5, rtol=0)


def test_own_images_are_seen_whole_and_never_mirrored(tmp_path, vit):
    for number in range(20):
        pixels = np.array(picture(number, (40, 40, 40), (192, 32)))
        pixels[:, :24] += 120  # at the far left, where a centre crop never looks
        for name, image in (("left", pixels), ("right", pixels[:, ::-1])):
            (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / f"data/{name}/{number}.png")
    assert train(tmp_path / "data", tmp_path / "run", vit, "IDAPLPlus").results.accuracy == 100
    papers = config("IDAPLPlus").INPUT
    assert ("random_flip" in papers.TRANSFORMS, papers.STRETCH) == (True, False)


@pytest.fixture
def copied(tmp_path):
    """Its val part is two images of its own, and copies of all others."""
    data = tmp_path / "parts"
    for part, count in (("train", 4), ("test", 2), ("val", 1)):
        draw_folder(data / part, ["gnu", "yak"], count)
    for image in [*data.glob("train/*/*"), *data.glob("test/*/*")]:
        shutil.copy(image, data / "val" / image.parent.name / f"{image.parts[-3]}{image.name}")
    return data


def test_copies_choose_no_epoch(copied, tmp_path, vit, monkeypatch):
    scored = []

    def evaluate(model, dataset, split):
        scored.append(sorted(sample.path.name for sample in dataset.val))
        return idapl.Results(accuracy=1)

    monkeypatch.setattr("idapl.engine.training.loop.evaluate", evaluate)
    train(copied, tmp_path / "run", vit, TEST__FINAL_MODEL="best_val")
    assert scored == [["0.png", "0.png"]] * 3
    for image in copied.glob("val/*/0.png"):
        image.unlink()
    with pytest.raises(IdaplError, match="no val images other than its training and test"):
        train(copied, tmp_path / "other", vit, TEST__FINAL_MODEL="best_val")


def test_a_benchmarks_copies_choose_no_epoch_either(root, tmp_path, vit):
    for image in root.glob("dtd/images/*/val*"):
        shutil.copy(image.with_name(image.name.replace("val", "test")), image)
    with pytest.raises(IdaplError, match="no val images other than"):
        train("dtd", tmp_path / "run", vit, TEST__FINAL_MODEL="best_val")


def test_the_val_split_is_scored_without_training_images(copied, tmp_path, vit):
    model = train(copied, tmp_path / "run", vit, TEST__SPLIT="val")
    assert model.results.total == model.evaluate(copied, settings={"TEST.SPLIT": "val"}).total == 2


def test_encoding_is_timed_apart_and_memory_is_each_runs_own(photos, tmp_path, vit, monkeypatch):
    forward = Pooled.forward
    monkeypatch.setattr(Pooled, "forward", lambda *given: time.sleep(0.1) or forward(*given))
    began = time.monotonic()
    first = train(photos, tmp_path / "a", vit, "CoOp", USE_CUDA=False).results.training
    spent = time.monotonic() - began
    torch.ones(2**28).sum()  # a gigabyte, between the runs
    second = train(photos, tmp_path / "b", vit, USE_CUDA=False).results.training
    assert first["encoding_seconds"] >= 3 * 6 * 0.1  # three views of six batches
    assert first["seconds"] + first["encoding_seconds"] <= spent
    assert (second["peak_memory_mib"] or 0) < first["peak_memory_mib"] + 500


def test_the_first_line_names_the_device_and_a_gpu_that_cannot_be_used(
    photos, tmp_path, vit, capsys, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("idapl.engine.device._why_not", device._why_not.__wrapped__)
    monkeypatch.setenv("PATH", str(tmp_path))
    lines = []
    for _ in range(2):
        idapl.train(photos, tmp_path / "run", method="CoOp", settings=quick(vit))
        lines.append(capsys.readouterr().out.splitlines()[0])
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: a card'")
        (tmp_path / "nvidia-smi").chmod(0o755)
    assert lines[0] == f"Device: CPU, {torch.get_num_threads()} threads."
    assert lines[1].startswith(f"{lines[0]} A GPU is present but cannot be used: ")


def test_training_leaves_the_hosts_logging_alone(photos, tmp_path, vit, monkeypatch):
    def state():
        loggers = logging.root, logging.getLogger("idapl")
        return logging.root.manager.disable, [
            (g.level, g.propagate, [*g.handlers]) for g in loggers
        ]

    during, step = [], Training.step
    monkeypatch.setattr(Training, "step", lambda *given: during.append(state()) or step(*given))
    logging.disable(logging.DEBUG)
    try:
        before = state()
        idapl.train(photos, tmp_path, method="CoOp", settings=quick(vit))
        assert state() == before
    finally:
        logging.disable(logging.NOTSET)
    assert {(disabled, str(loggers[0])) for disabled, loggers in during} == {
        (before[0], str(before[1][0]))
    }


def test_a_tilde_expands_in_every_path(photos, tmp_path, vit, monkeypatch):
    home = tmp_path / "home"
    shutil.copytree(photos, home / "photos")
    shutil.copytree(vit, home / "vit")
    (home / "d.json").write_text('{"yak": "It is shaggy."}')
    (home / "c.yaml").write_text("OPTIM: {MAX_EPOCH: 1}")
    monkeypatch.setenv("HOME", str(home))
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    options = "--descriptions ~/d.json --config ~/c.yaml --backbone ~/vit --method CoOpIDAPL"
    for command in (
        f"train ~/photos --out ~/run {options}",
        f"train ~/photos --out ~/next {options} MODEL.INIT_WEIGHTS ~/run",
        "eval ~/run ~/photos --out ~/scores --backbone ~/vit",
        "predict ~/run/model.safetensors ~/photos/yak ~/photos/yak/1.png",
        "run base2new --data ~/photos --seed 1 --out ~/runs MODEL.BACKBONE.NAME ~/vit "
        "OPTIM.MAX_EPOCH 1",
        "report ~/runs --plots ~/plots",
    ):
        assert main(command.split()) == 0
    flags = "--eval-only --model-dir ~/run --output-dir ~/again DATASET.NAME ~/photos"
    assert train_py.main(flags.split()) == 0
    assert (list(work.iterdir()), (home / "again/results.json").exists()) == ([], True)


def test_bare_ray_means_this_machine_without_statistics(tmp_path, monkeypatch):
    def init(**options):
        raise KeyboardInterrupt(options["address"], os.environ["RAY_USAGE_STATS_ENABLED"])

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init))
    with pytest.raises(KeyboardInterrupt) as asked:
        run_on_ray([], None)
    assert asked.value.args == ("local", "0")
