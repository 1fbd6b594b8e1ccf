"""IDAPLPlus: its head against scikit-learn's, and how it joins seen and unseen classes."""

import dataclasses

import numpy as np
import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn import functional as F

from idapl.categories import Category
from tests.support import NAMES, TINY_VIT, examples, method_on, random_clip

LABELS = torch.arange(3).repeat(32)


def features(seed=0):
    """A narrow domain: the class means lie close together."""
    noise = torch.randn(4 + len(LABELS), 48, generator=torch.Generator().manual_seed(seed))
    return F.normalize(4 * noise[3] + noise[LABELS] + noise[4:], dim=1)


def calibrated(vit, classes=NAMES, images=48, **more):
    """The plain view is `features(0)`; the three others are `features(1)` to `features(3)`."""
    settings = {f"TRAINER__PLUS__{key}": value for key, value in more.items()}
    method = method_on("IDAPLPlus", vit, classes, **settings)
    plain, *augmented = ((features(view)[:images], LABELS[:images]) for view in range(4))
    method.fit(examples(plain, augmented))
    return method


def described(name, template="a photo of a {}.", legs="four"):
    sentences = f"The {name} has {legs} legs.", f"The {name} is brown."
    return dataclasses.replace(Category.named(name), descriptions=sentences, template=template)


def scores(method, classes):
    categories = [c if isinstance(c, Category) else Category.named(c) for c in classes]
    return method.scorer(categories)(features())


@pytest.mark.parametrize(("images", "shrinkage"), [(3, 128), (12, 8), (48, 0.5), (96, 0.5)])
def test_the_head_is_linear_discriminant_analysis(vit, images, shrinkage):
    bold, silent = (scores(calibrated(vit, images=images, HEAD_WEIGHT=w), NAMES) for w in (1, 0))
    # The plain view weighs as much as the three others together.
    x = torch.cat([features(view)[:images] for view in (0, 0, 0, 1, 2, 3)]).double()
    # S + s I is (1 + s) times scikit-learn's (1 - a) S + a I, with I at S's mean variance.
    oracle = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage / (1 + shrinkage))
    oracle.fit(x, LABELS[:images].repeat(6))
    added, expected = bold - silent, oracle.decision_function(features().double()) / (1 + shrinkage)
    np.testing.assert_allclose(
        added - added[:, :1], expected - expected[:, :1], atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("template", "form"),
    [
        ("a photo of a {}.", "The {} {}."),
        ("a sketch of {}, in ink.", "a sketch of The {} {}, in ink."),
    ],
)
def test_only_a_template_that_names_a_domain_goes_round_descriptions(vit, template, form):
    method = calibrated(vit, CENTRING=False, SCALING=False)
    ours = scores(method, [described(name, template) for name in ("gnu", "hare")])
    texts = [form.format(n, end) for n in ("gnu", "hare") for end in ("has four legs", "is brown")]
    model = random_clip(TINY_VIT)
    each = model.encode_text(open_clip.tokenize(texts), normalize=True)
    expected = model.logit_scale.exp() * features() @ F.normalize(each.view(2, 2, -1).mean(1)).T
    torch.testing.assert_close(ours.softmax(1), expected.softmax(1))


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("centring", [False, True])
def test_centring_and_scaling_against_a_computation_on_the_images(vit, centring, scaling):
    ours = scores(calibrated(vit, CENTRING=centring, SCALING=scaling), ["gnu", "hare", "owl"])
    model = random_clip(TINY_VIT)
    texts = [
        f"a photo of a {name}." for name in ("red fox", "sea lion", "yak", "gnu", "hare", "owl")
    ]
    anchors = model.encode_text(open_clip.tokenize(texts), normalize=True).double().numpy()
    images = torch.cat([features(view)[:48] for view in (0, 0, 0, 1, 2, 3)]).double().numpy()
    means = np.stack([images[label::3].mean(0) for label in range(3)])
    likeness = np.sum(means.mean(0) ** 2) / np.mean(np.sum(means**2, axis=1))
    strength = (likeness - 0.7) / 0.3
    assert 0.5 < strength < 1

    tested, weights = features().double().numpy(), anchors - anchors[:3].mean(0)
    if centring:  # least squares for: class mean = offset + slope × the class's anchor
        design = np.c_[np.tile(np.eye(48), (3, 1)), anchors[:3].ravel()]
        tested = tested - strength * np.linalg.lstsq(design, means.ravel())[0][:48]
    if scaling:  # towards the deviation that the trained classes' scores have
        deviations = (images @ weights.T).std(0)
        weights = weights * ((deviations[:3].mean() / deviations) ** (strength / 2))[:, None]
    expected = model.logit_scale.exp().item() * tested @ weights[3:].T
    np.testing.assert_allclose(ours, expected, atol=1e-3)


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


UNSEEN, SEEN = ["descriptions of unseen classes"], ["class descriptions"]


@pytest.mark.parametrize(
    ("trained_with", "classes", "declared"),
    [
        (True, ["yak", described("gnu"), described("hare")], UNSEEN),
        (True, ["yak", described("gnu"), "hare"], []),
        (True, [described("yak", legs="two"), "red fox"], []),  # those of training stand
        (False, [described("yak"), described("gnu")], UNSEEN),
        (False, ["yak", described("gnu")], []),
        (False, [described("gnu"), described("hare")], UNSEEN),
        (False, [described("yak"), described("red fox")], SEEN),
    ],
)
def test_descriptions_are_declared_exactly_if_they_count(vit, trained_with, classes, declared):
    method = calibrated(vit, [*map(described, NAMES)] if trained_with else NAMES)
    classes = [c if isinstance(c, Category) else Category.named(c) for c in classes]
    without = scores(method, [category.name for category in classes])
    assert method.extra_resources(classes) == declared
    assert scores(method, classes).allclose(without, atol=0.01) != bool(declared)


def test_descriptions_can_be_switched_off(vit):
    method, classes = calibrated(vit, UNSEEN_DESCRIPTIONS=False), ["yak", "gnu"]
    assert scores(method, [*map(described, classes)]).equal(scores(method, classes))
    assert method.extra_resources([*map(described, classes)]) == []


def test_one_small_class_counts_as_one_among_many(vit):
    method, labels = method_on("IDAPLPlus", vit), torch.tensor([0] + [1, 2] * 8)
    method.fit(examples((features(0)[:17], labels), [(features(1)[:17], labels)]))
    assert method.shots.item() == pytest.approx(4)


@pytest.mark.parametrize(("namespace", "corrected"), [("", True), ("elsewhere", False)])
def test_another_data_set_gets_no_correction_for_this_domain(vit, namespace, corrected):
    classes = [Category(namespace, name, name) for name in ("gnu", "hare")]
    ours, plain = calibrated(vit), calibrated(vit, CENTRING=False, SCALING=False)
    assert scores(ours, classes).equal(scores(plain, classes)) != corrected
