"""The closed forms under IDAPLHead, against scikit-learn, SciPy and brute force."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from idapl.methods.parts.balance import class_weights, evenly_drawn
from idapl.methods.parts.calibration import fit_logits
from idapl.methods.parts.familiarity import beyond, exemplars_and_distances, radius
from idapl.methods.parts.look_alikes import with_look_alikes
from idapl.methods.parts.ridge import fit_ridge

seeds = st.integers(0, 1000)


@pytest.mark.parametrize("width", [3, 40], ids=["primal", "dual"])
@given(seed=seeds, count=st.integers(4, 20), ridge=st.sampled_from([0.02, 0.5, 30]))
def test_held_out_predictions_are_those_of_refits(width, seed, count, ridge):
    torch.manual_seed(seed)
    features, targets = (torch.randn(count, width) + 1) / width**0.5, torch.randn(count, 2)
    weights, groups = torch.rand(count) + 0.1, 7 * torch.randint(count, (count,))
    groups[0] = -1

    def refit(kept):
        data = (tensor[kept].double().numpy() for tensor in (features, targets, weights))
        return Ridge(alpha=ridge).fit(*data).predict(features.double().numpy())

    fitted = fit_ridge(features, targets, weights, groups, ridge)
    np.testing.assert_allclose(
        features @ fitted.weight + fitted.bias, refit(slice(None)), atol=1e-3
    )
    expected = [refit(groups != group)[at] for at, group in enumerate(groups)]
    np.testing.assert_allclose(fitted.held_out, expected, atol=5e-3, rtol=1e-3)


@given(seed=seeds, count=st.integers(0, 40), signal=st.sampled_from([0, 1, 20]))
def test_the_factors_of_logits_are_the_likeliest(seed, count, signal):
    torch.manual_seed(seed)
    terms, labels = torch.randn(count, 3, 2), torch.randint(3, (count,))
    terms[range(count), labels, 0] += signal
    weights, usual, leeway = torch.rand(count), torch.tensor([10.0, 0]), torch.tensor([4.0, 2])

    def loss(factors):
        likelihoods = log_softmax(terms.numpy() @ factors, axis=1)[range(count), labels.numpy()]
        distance = (factors - usual.numpy()) / leeway.numpy()
        return distance @ distance / 2 - weights.numpy() @ likelihoods

    found = fit_logits(terms, labels, weights, usual, leeway)
    assert loss(found.double().numpy()) == pytest.approx(minimize(loss, [0, 0]).fun, abs=2e-3)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 30))
def test_every_class_has_the_same_say(sizes, count):
    sizes = torch.tensor(sizes)
    labels = torch.repeat_interleave(sizes)[torch.randperm(sizes.sum())]
    totals = labels.bincount(class_weights(labels))
    assert totals.tolist() == pytest.approx([len(labels) / len(sizes)] * len(sizes), rel=1e-5)
    drawn = evenly_drawn(labels, count)
    assert len(drawn.unique()) == len(drawn) == min(count, len(labels))
    taken = labels[drawn].bincount(minlength=len(sizes))
    assert ((taken == sizes) | (taken >= taken.max() - 1)).all()


@given(seeds)
def test_frames_of_one_scene_are_grouped_and_nothing_else(seed):
    torch.manual_seed(seed)
    scenes = torch.cat([torch.arange(12), torch.tensor([0, 0, 1, 7, 7, 7])])
    features = torch.randn(12, 200)[scenes] + 0.2 * torch.randn(len(scenes), 200)
    given_groups = torch.arange(len(scenes))
    given_groups[2] = given_groups[8]  # near-copies by their pixels, in two classes
    groups = with_look_alikes(features, scenes // 6, given_groups)
    expected = scenes.masked_fill(scenes == 2, 8)
    assert (groups[:, None] == groups).equal(expected[:, None] == expected)


def test_a_chain_through_a_whole_class_is_no_group():
    line = torch.arange(40.0)[:, None]
    groups = with_look_alikes(line, torch.zeros(40).long(), torch.arange(40))
    assert groups.bincount().max() <= 20


def test_the_varieties_of_a_class_are_no_groups():
    torch.manual_seed(0)
    features = 3 * torch.randn(3, 200).repeat(100, 1) + torch.randn(300, 200)
    assert with_look_alikes(features, torch.zeros(300).long(), torch.arange(300)).max() == 299


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("false_alarms", [0.02, 0.2])
def test_familiar_images_raise_the_stated_share_of_alarms(false_alarms, copies):
    torch.manual_seed(0)
    own, later, other = (
        torch.nn.functional.normalize(torch.randn(1500, 16) + shift) for shift in (2, 2, -2)
    )
    groups = torch.arange(1500).repeat(copies)
    kept, distances = exemplars_and_distances(own[groups], groups % 3, groups)
    exemplars, limit = own[groups][kept], radius(distances, false_alarms)
    assert len(exemplars) == 1024
    assert beyond(later, exemplars, limit).float().mean() == pytest.approx(false_alarms, rel=0.45)
    assert beyond(other, exemplars, limit).all()
    assert not beyond(other, exemplars, radius(distances, 0)).any()
