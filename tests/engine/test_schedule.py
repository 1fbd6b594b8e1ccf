"""Schedules that count steps, against PyTorch's own scheduler."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from idapl import IdaplError
from idapl.engine.models.migration import LATER_KEYS
from idapl.engine.run_folder import CHECKPOINT_FILE
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.engine.training.forecast import forecast
from idapl.engine.training.loop import Training
from idapl.engine.training.optimisation import planned
from tests.engine.test_training import interrupted
from tests.support import same_tensors, train


def torchs_cosine(rate, steps, floor):
    optimizer = torch.optim.SGD([torch.zeros(1)], rate)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps, floor)
    for _ in range(steps):
        yield scheduler.get_last_lr()[0]
        optimizer.step()
        scheduler.step()


def all_rates(schedule):
    return [rate for epoch in range(schedule.epochs) for rate in schedule.rates(epoch)]


@given(st.integers(1, 16), st.integers(1, 40))
def test_the_published_schedules_equal_torchs(shots, per_epoch):
    lora = configure(recipe("CLIPLoRA"), {"DATASET.NUM_SHOTS": shots, "OPTIM.STEPS_PER_SHOT": 5})
    rates = all_rates(planned(lora, per_epoch, 10 * shots, 10))
    assert rates == pytest.approx([*torchs_cosine(2e-4, 5 * shots, 1e-6)])
    rates = all_rates(planned(configure(recipe("TipAdapter")), per_epoch, 10 * shots, 10))
    assert rates == pytest.approx([*torchs_cosine(1e-3, 20 * per_epoch, 0)])


@pytest.mark.parametrize(
    ("asked", "examples", "steps"),
    [(4, 40, 2000), (32, 320, 16_000), (16, 25, 1500), (-1, 25, 1500), (-1, 5000, 8000)]
    + [(-1, 320_000, 10_000)],
)
def test_what_counts_as_a_shot(asked, examples, steps):
    cfg = configure(recipe("CLIPLoRA"), {"DATASET.NUM_SHOTS": asked})
    assert planned(cfg, max(1, examples // 32), examples, 10).steps == steps


@pytest.mark.parametrize("method", ["CLIPLoRA", "PromptSRC"])
def test_a_run_takes_those_steps_at_those_rates(photos, tmp_path, vit, monkeypatch, method):
    rates, step, forecasts = [], Training.step, []

    def recorded(self, *batch):
        rates.append(self.stepper.optimizer.param_groups[0]["lr"])
        return step(self, *batch)

    monkeypatch.setattr(Training, "step", recorded)
    monkeypatch.setattr("idapl.engine.training.loop.forecast", lambda *a: forecasts.append(a[1:3]))
    more = {"OPTIM__STEPS_PER_SHOT": 1, "OPTIM__MAX_EPOCH": recipe(method)["OPTIM.MAX_EPOCH"]}
    more |= {"OPTIM__LR_EVERY": "step", "OPTIM__WARMUP_EPOCH": 0, "USE_CUDA": False}
    run = train(photos, tmp_path, vit, method, OPTIM__LR=0.01, OPTIM__MIN_LR=0.001, **more)
    assert rates == pytest.approx([*torchs_cosine(0.01, 8, 0.001)])  # 8 shots, 3 steps an epoch
    assert forecasts == [(range(3), 8)]
    assert run.results["training"]["epoch"] == run.model.method.settings["OPTIM.MAX_EPOCH"] == 3


@pytest.mark.parametrize(
    ("method", "more", "message"),
    [
        ("CoOp", {"OPTIM__STEPS_PER_SHOT": 2}, "MAX_EPOCH .* needs OPTIM.STEPS_PER_SHOT 0"),
        ("CoOp", {"OPTIM__ADAM_EPS": 0.1}, "ADAM_EPS .* needs OPTIM.NAME adam"),
        ("CoOp", {"OPTIM__LR_EVERY": "step", "OPTIM__LR_SCHEDULER": "multi_step"}, "cosine"),
        ("CLIPLoRA", {"OPTIM__MIN_LR": 1}, "must not exceed OPTIM.LR"),
    ],
)
def test_a_key_without_effect_is_refused(photos, tmp_path, vit, method, more, message):
    with pytest.raises(IdaplError, match=message):
        train(photos, tmp_path, vit, method, **more)


def test_adams_epsilon_takes_effect(photos, tmp_path, vit):
    for name, eps in (("a", 1e-4), ("b", 1e-8)):
        train(photos, tmp_path / name, vit, "TipAdapter", OPTIM__ADAM_EPS=eps)
    assert not same_tensors(tmp_path / "a", tmp_path / "b")


def test_a_run_from_before_these_keys_had_their_defaults(photos, tmp_path, vit, monkeypatch):
    interrupted(monkeypatch, 4, lambda: train(photos, tmp_path, vit, "CoOp"))
    state = torch.load(tmp_path / CHECKPOINT_FILE, weights_only=True)
    state["identity"] = {k: v for k, v in state["identity"].items() if k not in LATER_KEYS}
    torch.save(state, tmp_path / CHECKPOINT_FILE)
    with pytest.raises(IdaplError, match="OPTIM.LR_EVERY was 'epoch', is now 'step'"):
        train(photos, tmp_path, vit, "CoOp", OPTIM__LR_EVERY="step")
    train(photos, tmp_path, vit, "CoOp")
    assert "Resuming after epoch 1" in (tmp_path / "log.txt").read_text()


def test_a_few_large_batches_get_a_forecast(monkeypatch):
    monkeypatch.setattr("idapl.engine.training.forecast.time.monotonic", itertools.count().__next__)
    feed = SimpleNamespace(storable=True, views=0, batch_size=200, targets=range(200))
    feed.first_batch = lambda epoch: ((), 0.145)
    assert "about 10 min" in forecast(feed, range(20), 20, lambda: None)  # 20 × (1 + 200 × 0.145)
