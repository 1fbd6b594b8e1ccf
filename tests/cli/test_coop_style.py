"""train.py, the scripts, and the reference programs' checkpoints."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from idapl.cli import scripts, train_py
from idapl.data.benchmarks.cards import card_of
from idapl.data.benchmarks.splits import load_benchmark
from idapl.engine.models.opening import find_model, open_model
from tests.support import (
    REPO,
    config_of,
    draw_benchmark,
    draw_imagenet_family,
    method_on,
    quick,
    words,
)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", str(draw_benchmark(tmp_path / "data")))
    monkeypatch.setenv("OUTPUT", str(tmp_path / "output"))
    return tmp_path / "data"


def command(trainer, out, settings, *flags):
    files = "--dataset-config-file", REPO / "configs/datasets/dtd.yaml"
    return train_py.main(
        [*map(str, (*files, "--trainer", trainer, "--output-dir", out, *flags)), *words(settings)]
    )


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_base2new_scripts_work_from_any_folder(data, tmp_path, vit):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for script, settings in (("train", words(quick(vit))), ("test", [])):
        command = ["bash", REPO / f"scripts/base2new_{script}.sh", "dtd", "1", *settings]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PATH": path})
    runs = [
        next(tmp_path.glob(f"output/base2new/{p}/dtd/shots_16/CoOpIDAPL/*/seed1"))
        for p in ("train_base", "test_new")
    ]
    base, novel = (results(run)["accuracy"] for run in runs)
    expected = f"base {base:.1f}  novel {novel:.1f}  H {2 * base * novel / (base + novel):.1f}"
    assert output.decode().splitlines()[-1] == expected
    signals = ("Finish training", "Finished training"), ("=> result",)
    for run, ends in zip(runs, signals, strict=True):  # as parse_test_res.py reads them
        for signal in ends:
            tail = (run / "log.txt").read_text().split(f"{signal}\n")[1]
            assert re.findall(r"\* accuracy: ([\d.]+)%", tail) == [
                f"{results(run)['accuracy']:.1f}"
            ]


def test_the_transfer_scripts(data, tmp_path, vit):
    draw_imagenet_family(data)
    scripts.main("xd_train", "imagenet", "1", *words(quick(vit)))
    for target, unseen in (("imagenet_r", 0), ("dtd", 5)):
        scripts.main("xd_test", target, "1")
        [run] = tmp_path.glob(f"output/evaluation/CoOpIDAPL/*_16shots/{target}/seed1")
        assert results(run)["evaluation"]["unseen_classes"] == unseen


def test_evaluation_refuses_missing_or_mismatched_weights(data, tmp_path, vit, resnet, capsys):
    assert command("MaPLe", tmp_path / "run", quick(vit, "MaPLe")) == 0
    model = "--eval-only", "--model-dir", tmp_path / "run"
    for trainer, settings, flags, message in (
        ("MaPLe", quick(vit), ["--eval-only"], "give --model-dir"),
        ("MaPLe", quick(vit), ["--eval-only", "--model-dir", tmp_path], "No model at"),
        ("MaPLeIDAPL", quick(vit), model, "TRAINER.NAME MaPLe,"),
        ("MaPLe", quick(vit, TRAINER__MAPLE__PROMPT_DEPTH=2), model, "PROMPT_DEPTH 3, not 2"),
        ("MaPLe", quick(resnet), model, "was trained on the weights of"),
        ("MaPLe", quick(vit), [*model, "--load-epoch", 2], "holds epoch 3"),
    ):
        assert command(trainer, tmp_path / "test", settings, *flags) == 1
        assert message in capsys.readouterr().err
    assert command("MaPLe", tmp_path / "test", {}, *model) == 0
    assert command("MaPLe", tmp_path / "test", {"DATASET.SUBSAMPLE_CLASSES": "new"}, *model) == 1
    assert "holds a different run" in capsys.readouterr().err


def test_zero_shot_needs_no_weights(data, tmp_path, vit):
    assert command("ZeroshotCLIP", tmp_path / "run", quick(vit), "--eval-only") == 0
    assert (
        results(tmp_path / "run")["accuracy"] == results(tmp_path / "run")["zero_shot"]["accuracy"]
    )


def dassl_checkpoint(folder, method, state):
    """As Dassl writes it, with a live scheduler and optimiser in the pickle."""
    tower = method.clip.text
    embedded = [
        method.embed(
            ([*method.frozen_words, *tower.tokenize(f"{c.text}."), *tower.end] + [0] * 9)[:9]
        )
        for c in method.classes
    ]
    state |= {
        "token_prefix": method.embed(tower.start * len(embedded))[:, None],
        "token_suffix": torch.stack(embedded),
    }
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(torch.optim.SGD(method.parameters()), 5)
    (inner := folder / method.reference_folder).mkdir(parents=True)
    torch.save(
        {"state_dict": state, "epoch": 5, "scheduler": {"successor": schedule}},
        inner / "model.pth.tar-5",
    )
    (inner / "checkpoint").write_text("model.pth.tar-5\n")
    return folder


def test_the_authors_residuals_go_to_their_own_classes(data, tmp_path, vit):
    dataset = load_benchmark(card_of("dtd"), data)
    method = method_on("CoOpIDAPL", vit, dataset.classes[:3])
    residuals = method.residuals.data.split([len(name) for name in method.names])
    state = {"ctx": method.ctx.data} | {f"lc_tokens.{n}": r[None] for n, r in enumerate(residuals)}
    file = find_model(dassl_checkpoint(tmp_path / "run", method, state))
    opened = open_model(file, config_of(method), dataset)
    assert opened.classes == method.classes
    assert opened.method.class_features(dataset.classes).equal(
        method.class_features(dataset.classes)
    )
    other = dataset.only([0, 4, 1])  # shares names, but is not the list it was trained on
    other = type(other)("other", other.classes)
    assert not set(open_model(file, config_of(method), other).classes) & set(other.classes)


def test_a_checkpoint_of_another_method_or_backbone_is_refused(data, tmp_path, vit, capsys):
    method = method_on("CoOp", vit)
    flags = (
        "--eval-only",
        "--model-dir",
        dassl_checkpoint(tmp_path / "run", method, {"ctx": method.ctx.data}),
    )
    assert command("CoOp", tmp_path / "a", quick(vit), *flags) == 0
    for trainer, settings, message in (
        ("CoCoOp", quick(vit), "meta_net.linear1.bias is absent"),
        ("CoOpIDAPL", quick(vit), "residuals is absent"),
        ("CoOp", {"MODEL.BACKBONE.NAME": "RN50"}, "another backbone"),
    ):
        assert command(trainer, tmp_path / "b", settings, *flags) == 1
        assert message in capsys.readouterr().err
