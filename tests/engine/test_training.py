"""Runs: resuming, repeating, refusing, and what they leave in their folder."""

import base64
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.metrics import average_precision_score
from torch.nn import functional as F

import idapl
from idapl import IdaplError, Results
from idapl.data.own.assembly import load_own
from idapl.engine.evaluation import metrics
from idapl.engine.run_folder import locked
from idapl.engine.training.curves import for_the_record
from idapl.engine.training.loop import Training
from idapl.methods.registry import BUILT_IN
from tests.support import (
    LEARNING,
    STEPPING,
    draw,
    draw_benchmark,
    draw_table,
    picture,
    same_tensors,
    train,
)


@pytest.fixture
def data_for(photos, tmp_path):
    return lambda method: draw_table(tmp_path / "table") if BUILT_IN[method].multi_label else photos


def curves_in(run):
    return json.loads((run / "results.json").read_text())["training"]["curves"]


def interrupted(monkeypatch, after_steps, run):
    step, count = Training.step, iter(range(after_steps))

    def dying(self, *batch):
        if next(count, None) is None:
            raise KeyboardInterrupt
        return step(self, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "step", dying)
        run()


@pytest.mark.parametrize("method", BUILT_IN)
def test_a_saved_model_predicts_what_training_ended_with(data_for, tmp_path, vit, method):
    data = data_for(method)
    trained = train(data, tmp_path / "run", vit, method, MODEL__PRECISION="fp32")  # as the module
    (tmp_path / "run/model.safetensors").rename(tmp_path / "alone.safetensors")
    loaded, paths = idapl.load(tmp_path / "alone.safetensors"), [draw(tmp_path / "a.png", 1)]
    scores = torch.cat(list(trained.model.score_files(paths, trained.model.classes, True)))[0]
    logits = loaded.module()(loaded.preprocess(paths[0])[None])[0]
    torch.testing.assert_close(logits, scores, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu", torch.float16):
        rough = loaded.module()(loaded.preprocess(paths[0])[None])[0]
    torch.testing.assert_close(rough.float(), scores, atol=0.3, rtol=0.05)
    expected = scores.softmax(0)
    if loaded.model.multi_label:
        expected = scores.sigmoid() if loaded.model.gives_probabilities else scores
    predicted = dict(loaded.predict(paths)[0].top)
    assert [predicted[name] for name in loaded.classes] == pytest.approx(
        expected.tolist(), abs=1e-4
    )
    assert loaded.evaluate(data)["per_class"] == trained.results["per_class"]
    assert all(t.dtype == torch.float32 for t in loaded.model.method.learned().values())


@pytest.mark.parametrize(
    ("method", "more"),
    [
        *((method, {}) for method in STEPPING),
        ("CoOpIDAPL", {"DATALOADER__VIEWS": 0}),
        ("CoOpIDAPL", {"OPTIM__NAME": "adam"}),
        ("CoOpIDAPL", {"MODEL__PRECISION": "fp16"}),
    ],
)
def test_a_killed_run_ends_as_an_unbroken_one(data_for, tmp_path, vit, monkeypatch, method, more):
    data = data_for(method)
    interrupted(monkeypatch, 5, lambda: train(data, tmp_path / "broken", vit, method, **more))
    assert not (tmp_path / "broken/model.safetensors").exists()
    train(data, tmp_path / "broken", vit, method, **more)
    shutil.rmtree(tmp_path / "cache")
    train(data, tmp_path / "whole", vit, method, **more)
    assert "Resuming after epoch" in (tmp_path / "broken/log.txt").read_text()
    assert same_tensors(tmp_path / "broken", tmp_path / "whole")
    assert curves_in(tmp_path / "broken") == curves_in(tmp_path / "whole")


def error_of(model, data):
    """On its own training images: the loss that a probability or a ranking of labels implies."""
    dataset = load_own(data, model.model.multi_label)
    scores = model.module()(torch.stack([model.preprocess(s.path) for s in dataset.train]))
    targets = dataset.targets(dataset.train)
    if model.model.multi_label:
        return 1 - average_precision_score(targets, scores)
    return F.cross_entropy(scores, targets).item()


@pytest.mark.parametrize("method", LEARNING)
def test_every_method_learns(data_for, tmp_path, vit, monkeypatch, method):
    data, more = (
        data_for(method),
        {"OPTIM__MAX_EPOCH": 12, "OPTIM__NAME": "adam", "OPTIM__LR": 0.003},
    )
    if method == "IDAPLPlus":  # its head alone would solve the task, and hide idle prompts
        more["TRAINER__PLUS__HEAD_WEIGHT"] = 0
    trained = train(data, tmp_path / "trained", vit, method, **more)
    monkeypatch.setattr(torch.optim.Adam, "step", lambda *_: None)
    idle = train(
        data, tmp_path / "idle", vit, method if method in STEPPING else "ZeroshotCLIP", **more
    )
    assert error_of(trained, data) < 0.8 * error_of(idle, data)
    assert trained.results[trained.results.metric] > trained.results.zero_shot


def test_the_default_recipe_learns(photos, tmp_path, vit):
    results = train(photos, tmp_path, vit, OPTIM__MAX_EPOCH=20).results
    assert results["accuracy"] == 100 > results["zero_shot"]["accuracy"]


def test_seeds_and_views_matter(photos, tmp_path, vit):
    variants = {
        "a": {},
        "b": {"SEED": 0},
        "c": {"DATALOADER__VIEWS": 2},
        "d": {"DATALOADER__VIEWS": 0},
    }
    for name, more in variants.items():
        train(photos, tmp_path / name, vit, **more)
    same = [same_tensors(tmp_path / "a", tmp_path / name) for name in "bcd"]
    assert same == [False, False, True]  # three epochs do not use up the default's views


def test_a_finished_run_is_kept(photos, tmp_path, vit, monkeypatch):
    first = train(photos, tmp_path / "run", vit).results
    monkeypatch.delattr(Training, "step")
    moved = shutil.copytree(photos, tmp_path / "moved")
    assert train(moved, tmp_path / "run", vit, TRAIN__PRINT_FREQ=1).results == first
    assert (tmp_path / "run/log.txt").read_text().count("=> result") == 1
    files = {path.name for path in (tmp_path / "run").glob("[!.]*")}
    reports = {"report.html", "predictions.csv"}
    assert files == {"log.txt", "results.json", "config.yaml", "model.safetensors", *reports}


@pytest.mark.parametrize("finished", [True, False])
def test_other_settings_or_data_never_take_over_a_folder(
    photos, tmp_path, vit, monkeypatch, finished
):
    data, run = shutil.copytree(photos, tmp_path / "data"), tmp_path / "run"
    train(data, run, vit) if finished else interrupted(
        monkeypatch, 4, lambda: train(data, run, vit)
    )
    before = {path: path.read_bytes() for path in run.iterdir()}
    with pytest.raises(IdaplError, match="TRAINER.IDAPL.ALPHA was 0.1, is now 0.2"):
        train(data, run, vit, TRAINER__IDAPL__ALPHA=0.2)
    (tmp_path / "d.json").write_text('{"yak": ["It is shaggy."]}')
    with pytest.raises(IdaplError, match="other classes or descriptions"):
        train(data, run, vit, DATASET__DESCRIPTIONS=tmp_path / "d.json")
    for number in range(3):
        picture(number).save(data / f"yak/{number}.png")
    with pytest.raises(IdaplError, match="other training data"):
        train(data, run, vit)
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_two_processes_cannot_share_a_folder(photos, tmp_path, vit):
    with locked(tmp_path), pytest.raises(IdaplError, match="Another process"):
        train(photos, tmp_path, vit)


def test_a_diverging_run_stops_and_saves_no_model(photos, tmp_path, vit):
    with pytest.raises(IdaplError, match="not finite"):
        train(photos, tmp_path, vit, OPTIM__LR=1e30)
    assert not (tmp_path / "model.safetensors").exists()


def test_a_wrong_resume_path_does_not_restart(photos, tmp_path, vit):
    with pytest.raises(IdaplError, match="Nothing to resume"):
        train(photos, tmp_path, vit, RESUME="elsewhere")


def test_best_val_keeps_the_best_epoch_across_a_resume(tmp_path, vit, monkeypatch):
    scores, run = iter([10, 30, 20]), tmp_path / "run"
    monkeypatch.setattr(
        "idapl.engine.training.loop.evaluate", lambda *_: Results(accuracy=next(scores))
    )
    more = {"TEST__FINAL_MODEL": "best_val", "TRAIN__CHECKPOINT_FREQ": 1}
    more["DATASET__ROOT"] = draw_benchmark(tmp_path / "data")
    interrupted(monkeypatch, 7, lambda: train("dtd", run, vit, **more))
    assert train("dtd", run, vit, **more).results["training"]["epoch"] == 2
    final, second, third = (
        safetensors.torch.load_file(run / f"model{suffix}.safetensors")["ctx"]
        for suffix in ("", "-epoch2", "-epoch3")
    )
    assert (final.equal(second), final.equal(third)) == (True, False)
    assert curves_in(run)["validation"] == {"accuracy": {"1": 10, "2": 30, "3": 20}}


def test_a_loss_curve_has_each_terms_mean_over_each_epoch(photos, tmp_path, vit, monkeypatch):
    step, seen = Training.step, {}

    def watched(self, *batch):
        losses = step(self, *batch)
        for term, loss in losses.items():
            seen.setdefault(term, {}).setdefault(str(self.epoch + 1), []).append(loss.item())
        return losses

    monkeypatch.setattr(Training, "step", watched)
    train(photos, tmp_path, vit, TRAIN__PRINT_FREQ=2)
    assert len(seen) > 1
    assert curves_in(tmp_path) == {
        "losses": {
            term: {epoch: pytest.approx(np.mean(steps), rel=1e-3) for epoch, steps in by.items()}
            for term, by in seen.items()
        }
    }


def test_a_long_curve_stays_small():
    record = for_the_record({"losses": {"a": {epoch: epoch for epoch in range(1, 8002)}}})
    points = list(record["losses"]["a"].items())
    assert (points[0], points[-1]) == (("81", 41), ("8001", 7970))
    assert len(json.dumps(record)) < 2000


@pytest.mark.parametrize("method", ["CoOpIDAPL", "IDAPLPlus", "TipAdapter"])
def test_a_validation_curve_changes_no_model(tmp_path, vit, method):
    root = draw_benchmark(tmp_path / "data")
    plain, watched = (
        train("dtd", tmp_path / str(n), vit, method, DATASET__ROOT=root, TRAIN__VAL_FREQ=n)
        for n in (0, 2)
    )
    assert same_tensors(tmp_path / "0", tmp_path / "2")
    assert plain.results["identity"] == watched.results["identity"]
    assert plain.results.training["identity"] == watched.results.training["identity"]
    curve = curves_in(tmp_path / "2")["validation"]["accuracy"]
    scored = watched.evaluate("dtd", root=root, settings={"TEST.SPLIT": "val"})
    assert list(curve) == ["2", "3"]
    assert curve["3"] == pytest.approx(scored.accuracy, abs=0.01)


def test_outcomes_say_which_images_were_right():
    truth = torch.arange(11) % 2
    predicted = torch.where(torch.isin(torch.arange(11), torch.tensor([0, 9])), truth, 1 - truth)
    outcomes = metrics.classification(predicted, truth, "ab", 7)["outcomes"]
    assert base64.b64decode(outcomes["right"]) == bytes([0b10000000, 0b01000000])
    assert outcomes["independent"] == 7


def test_test_images_never_choose_an_epoch(photos, tmp_path, vit):
    with pytest.raises(IdaplError, match="no val images"):
        train(photos, tmp_path, vit, TEST__FINAL_MODEL="best_val")
    with pytest.raises(IdaplError, match="TRAIN.VAL_FREQ needs val images"):
        train(photos, tmp_path, vit, TRAIN__VAL_FREQ=1)


def test_a_benchmark_never_trains_without_its_descriptions(tmp_path, vit):
    root = draw_benchmark(tmp_path / "data")
    torch.save({"banded": ["It has bands."]}, root / "gpt4_data/dtd.pt")
    with pytest.raises(IdaplError, match="no description of 'blotchy'"):
        train("dtd", tmp_path / "run", vit, DATASET__ROOT=root)
    (root / "gpt4_data/dtd.pt").unlink()
    with pytest.raises(IdaplError, match="Missing: .*gpt4_data/dtd.pt"):
        train("dtd", tmp_path / "run", vit, DATASET__ROOT=root)
    train("dtd", tmp_path / "run", vit, DATASET__ROOT=root, TRAINER__IDAPL__DESCRIPTIONS=False)
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["training"]["extra_resources"] == []
    assert results["evaluation"]["official_split"] is False


def test_a_model_refuses_other_clip_weights_and_damage(photos, tmp_path, vit, resnet):
    train(photos, tmp_path, vit)
    with pytest.raises(IdaplError, match="was trained on the weights of"):
        idapl.load(tmp_path, backbone=resnet)
    file = tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(IdaplError, match="damaged"):
        idapl.load(tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", LEARNING)
def test_a_gpu_agrees_with_the_cpu(data_for, tmp_path, vit, method):
    data, settings = data_for(method), ({"USE_CUDA": False}, {"MODEL__PRECISION": "fp32"}, {})
    runs = [train(data, tmp_path / str(n), vit, method, **more) for n, more in enumerate(settings)]
    cpu, full, half = (dict(run.predict(picture(0))[0].top) for run in runs)
    assert full == pytest.approx(cpu, abs=1e-3, rel=1e-4)
    raw = not runs[0].model.gives_probabilities
    bound = 0.005 * max(map(abs, cpu.values())) if raw else 0.05
    assert half == pytest.approx(cpu, abs=bound)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", [name for name in STEPPING if BUILT_IN[name].fixed_shapes])
def test_replayed_steps_equal_launched_ones(data_for, tmp_path, vit, monkeypatch, method):
    monkeypatch.setattr("idapl.backbone.text.KEPT_PASSES", 0)  # recomputation is recorded too
    data = data_for(method)
    train(data, tmp_path / "replayed", vit, method)
    monkeypatch.setattr(BUILT_IN[method], "fixed_shapes", False)
    train(data, tmp_path / "launched", vit, method)
    assert same_tensors(tmp_path / "replayed", tmp_path / "launched")
