"""IDAPLPlus: its head against scikit-learn's, and how it joins seen and unseen classes."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn import functional as F

from idapl.categories import Category
from tests.support import NAMES, method_on

LABELS = torch.arange(3).repeat(32)


def features():
    """A narrow domain: the class means lie close together."""
    noise = torch.randn(4 + len(LABELS), 48, generator=torch.Generator().manual_seed(0))
    return F.normalize(4 * noise[3] + noise[LABELS] + noise[4:], dim=1)


def calibrated(vit, classes=NAMES, **more):
    settings = {f"TRAINER__PLUS__{key}": value for key, value in more.items()}
    method = method_on("IDAPLPlus", vit, classes, **settings)
    method.calibrate(zip(features().split(10), LABELS.split(10), strict=True), views=2)
    return method


def scores(method, classes):
    categories = [c if isinstance(c, Category) else Category.named(c) for c in classes]
    return method.scorer(categories)(features())


def test_the_head_is_linear_discriminant_analysis(vit):
    added = scores(calibrated(vit, HEAD_WEIGHT=1), NAMES) - scores(
        calibrated(vit, HEAD_WEIGHT=0), NAMES
    )
    # At 16 shots, S + I/4 is 5/4 of scikit-learn's (1 - 1/5) S + I/5, with I at S's mean variance.
    oracle = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2).fit(
        features().double(), LABELS
    )
    expected = oracle.decision_function(features().double()) / 1.25
    np.testing.assert_allclose(
        added - added[:, :1], expected - expected[:, :1], atol=0.01, rtol=1e-3
    )


def test_the_head_takes_no_probability_from_unseen_classes(vit):
    classes = ["gnu", *NAMES, "hare"]
    bold, silent = (scores(calibrated(vit, HEAD_WEIGHT=w), classes).softmax(1) for w in (5, 0))
    torch.testing.assert_close(bold[:, [0, 4]], silent[:, [0, 4]])
    assert not bold.allclose(silent, atol=0.01)


@given(st.permutations([*NAMES, "gnu", "hare"]))
def test_the_order_of_a_list_changes_nothing(vit, names):
    method, usual = calibrated(vit), [*NAMES, "gnu", "hare"]
    expected = scores(method, usual)[:, [usual.index(name) for name in names]]
    torch.testing.assert_close(scores(method, names), expected, atol=1e-3, rtol=1e-4)


def test_descriptions_count_only_if_the_whole_list_has_them(vit):
    def described(name):
        return dataclasses.replace(Category.named(name), descriptions=(f"{name} has four legs.",))

    method = calibrated(vit, [*map(described, NAMES)])
    blind = calibrated(vit, [*map(described, NAMES)], UNSEEN_DESCRIPTIONS=False)
    partly, wholly = ["yak", described("gnu"), "hare"], ["yak", described("gnu"), described("hare")]
    assert scores(method, partly).equal(scores(blind, partly))
    assert not scores(method, wholly).allclose(scores(blind, wholly), atol=0.01)


@pytest.mark.parametrize(("namespace", "corrected"), [("", True), ("elsewhere", False)])
def test_another_data_set_gets_no_correction_for_this_domain(vit, namespace, corrected):
    classes = [Category(namespace, name, name) for name in ("gnu", "hare")]
    ours, plain = calibrated(vit), calibrated(vit, CENTRING=False, SCALING=False)
    assert scores(ours, classes).equal(scores(plain, classes)) != corrected
