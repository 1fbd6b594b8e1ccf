"""Configuration, schedules and metrics."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle

from idapl import IdaplError
from idapl.categories import Category
from idapl.config.tree import read_yaml
from idapl.engine.evaluation import metrics
from idapl.engine.models.thresholds import fit_relative_thresholds, fit_thresholds, thresholds_for
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.engine.training.optimisation import learning_rate
from idapl.methods.registry import all_settings
from tests.support import REPO


def configured(**settings):
    return configure(recipe("CoOpIDAPL"), {k.replace("__", "."): v for k, v in settings.items()})


@pytest.mark.parametrize(
    "file", sorted(REPO.glob("configs/trainers/*/*.yaml")), ids=lambda f: f.stem
)
def test_every_recipe_loads(file):
    cfg = configure(read_yaml(file), {"TRAINER.NAME": file.parent.name})
    assert cfg.INPUT.INTERPOLATION == "bicubic"


def test_values_take_their_keys_type():
    cfg = configured(
        TRAINER__IDAPL__BETA="0",
        OPTIM__LR="1e-5",
        INPUT__SIZE="(96, 96)",
        TRAINER__COOP__CSC="true",
    )
    values = cfg.TRAINER.IDAPL.BETA, cfg.OPTIM.LR, cfg.INPUT.SIZE, cfg.TRAINER.COOP.CSC
    assert repr(values) == "(0.0, 1e-05, (96, 96), True)"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("OPTIM__MAX_EPOCHS", 1, "nearest is 'OPTIM.MAX_EPOCH'"),
        ("TRAINER__NAME", "coop_idapl", "nearest is 'CoOpIDAPL'"),
        ("OPTIM__MAX_EPOCH", "1.5", "whole number"),
        ("OPTIM__LR", float("nan"), "must be from"),
        ("OPTIM__LR", "0,002", "must be a number"),
        ("TRAINER__IDAPL__ALPHA", 2, "from 0 to 1"),
        ("INPUT__TRANSFORMS", ["cutout"], "one of"),
        ("INPUT__SIZE", (224,), "hold 2"),
    ],
)
def test_bad_settings_are_named(key, value, message):
    with pytest.raises(IdaplError, match=message):
        configured(**{key: value})


def test_the_manual_lists_every_setting():
    manual = (REPO / "docs/settings.md").read_text()
    assert [key for key in all_settings() if f"{key.rpartition('.')[2]}`" not in manual] == []


def test_rates_are_those_measured_in_dassl():
    optim = configure(recipe("MaPLe")).OPTIM
    rates = [learning_rate(optim, epoch) for epoch in range(5)]
    assert rates == pytest.approx([1e-5, 0.0035, 0.003166, 0.002291, 0.001209], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("cosine", lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 50)),
        ("single_step", lambda o: torch.optim.lr_scheduler.StepLR(o, 20)),
        ("multi_step", lambda o: torch.optim.lr_scheduler.MultiStepLR(o, [5, 20])),
    ],
)
def test_schedules_equal_torchs(name, schedule):
    optim = configured(
        OPTIM__LR_SCHEDULER=name, OPTIM__STEPSIZE=(5, 20), OPTIM__WARMUP_EPOCH=-1
    ).OPTIM
    scheduler = schedule(torch.optim.SGD([torch.zeros(1)], 0.002))
    for epoch in range(50):
        assert learning_rate(optim, epoch) == pytest.approx(scheduler.get_last_lr()[0])
        scheduler.optimizer.step()
        scheduler.step()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_classification_metrics_equal_scikit_learns(pairs):
    truth, predicted = torch.tensor(pairs).T
    ours = metrics.classification(predicted, truth, "abcde")
    theirs = oracle.precision_recall_fscore_support(
        truth, predicted, labels=range(5), zero_division=0
    )
    for key, expected in zip(("precision", "recall", "f1"), theirs, strict=False):
        tested = [100 * value if n in truth else None for n, value in enumerate(expected)]
        assert [row[key] for row in ours["per_class"]] == pytest.approx(tested)
    dense = oracle.confusion_matrix(truth, predicted, labels=range(5))
    assert ours["confusion"] == [[*cell, dense[*cell]] for cell in np.argwhere(dense).tolist()]
    assert ours["accuracy"] == pytest.approx(100 * oracle.accuracy_score(truth, predicted))
    recall = oracle.recall_score(truth, predicted, labels=np.unique(truth), average="macro")
    assert ours["balanced_accuracy"] == pytest.approx(100 * recall)
    macro = oracle.f1_score(truth, predicted, labels=np.unique(truth), average="macro")
    assert ours["macro_f1"] == pytest.approx(100 * macro)


@pytest.mark.filterwarnings("ignore:No positive class")
@given(st.integers(0, 999), st.integers(2, 40), st.sampled_from([3, 10**6]))
def test_tagging_metrics_equal_scikit_learns_with_and_without_ties(seed, count, levels):
    rng = np.random.default_rng(seed)
    scores, targets = rng.integers(0, levels, (count, 4)) / levels, rng.integers(0, 2, (count, 4))
    ours = metrics.tagging(*map(torch.tensor, (scores, targets, scores > 0.5)), "abcd")
    expected = oracle.average_precision_score(targets, scores, average=None)
    tested = [
        100 * ap if any(column) else None for ap, column in zip(expected, targets.T, strict=True)
    ]
    assert [row["AP"] for row in ours["per_class"]] == pytest.approx(tested)
    micro = oracle.f1_score(targets, scores > 0.5, average="micro", zero_division=0)
    assert (ours["mAP"], ours["micro_f1"]) == pytest.approx((100 * expected.mean(), 100 * micro))


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_of_an_accuracy_is_scipys(total, share):
    right = round(share * total)
    theirs = stats.binomtest(right, total).proportion_ci(method="wilson")
    ours = metrics.classification(
        (torch.arange(total) >= right).long(), torch.zeros(total).long(), "ab"
    )
    assert ours["interval"] == pytest.approx([100 * theirs.low, 100 * theirs.high], abs=1e-3)


def test_the_interval_of_map_is_as_wide_as_map_varies_between_samples():
    def sample(seed):
        rng = np.random.default_rng(seed)
        targets = (rng.random((300, 4)) < 0.2).astype(int)
        return (targets + rng.normal(size=targets.shape)).round(1), targets

    spread = np.std([oracle.average_precision_score(*sample(n)[::-1]) for n in range(100)])
    scores, targets = map(torch.tensor, sample(0))
    low, high = metrics.tagging(scores, targets, scores > 0, "abcd")["interval"]
    assert high - low == pytest.approx(2 * 1.96 * 100 * spread, rel=0.25)


@given(st.integers(0, 999))
def test_thresholds_have_the_best_f1_on_the_known_labels(seed):
    rng = np.random.default_rng(seed)
    targets = rng.integers(-1, 2, (90, 2))
    scores = (targets == 1) + rng.normal(size=(90, 2)) + [0, 3]
    cuts = fit_thresholds(torch.tensor(scores), torch.tensor(targets))
    for column, truth, cut in zip(scores.T, targets.T, cuts.numpy(), strict=True):
        column, truth = column[truth >= 0], truth[truth >= 0]
        precision, recall, _ = oracle.precision_recall_curve(truth, column)
        best = np.max(2 * precision * recall / (precision + recall + 1e-12))
        assert oracle.f1_score(truth, column > cut) == pytest.approx(best)


def test_relative_thresholds_carry_over_to_scores_on_another_scale():
    generator, classes = torch.Generator().manual_seed(0), [Category.named(name) for name in "ab"]
    targets = torch.randint(0, 2, (2000, 2), generator=generator)
    captions = torch.randn(2000, 50, generator=generator)
    captions[:, :2] += 6 * targets
    images, stored = 0.1 * captions - 3, fit_relative_thresholds(captions, targets)
    decisions = images[:, :2] > thresholds_for(classes, classes, stored, images)
    assert decisions[targets == 0].float().mean() == pytest.approx(0.02, abs=0.002)
    assert decisions[targets == 1].float().mean() > 0.99
