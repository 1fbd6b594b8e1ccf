"""Chooses a classifier's settings from its leave-out predictions on the training images.

A few images cannot tell candidates apart, so the choice is their mean, each weighed by how likely
it makes the held-out labels and by how near it is to what usually serves.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.methods.frozen.head.features import grams
from idapl.methods.parts.balance import class_weights, evenly_drawn
from idapl.methods.parts.ridge import solve_dual

INNER_SHARES = {0.1: 1, 0.4: 2, 0.7: 4, 0.9: 4}  # each with its weight beforehand
RIDGES = {0.02: 1, 0.1: 2, 0.5: 1, 2.5: 0.25}
SHARPNESSES = {0.25: 1, 0.5: 2, 1.0: 1}
RARITY = 0.5  # a class of n images usually needs this / √n added to its score
EVIDENCE = 0.5  # held-out predictions share their training images, so each counts for less than 1
_TEMPERATURES = 2 * 1.5 ** torch.arange(8)
_MOST_EXAMPLES, _MOST_CLASSES = 512, 100


class Choice(NamedTuple):
    """The settings of one fit."""

    inner_share: float  # of the features' variance; the rest is the pooled feature's
    ridge: float
    sharpness: float  # multiplies the names' zero-shot logits


def choose(rows: Tensor, logits: Tensor, labels: Tensor, groups: Tensor) -> Choice:
    """From standardised `rows` and the names' centred `logits`, or a sample if there are many."""
    drawn, classes = _sample(labels)
    rows, logits, groups = rows[drawn], logits[drawn][:, classes], groups[drawn]
    labels = torch.searchsorted(classes, labels[drawn])
    weights, truth = class_weights(labels), F.one_hot(labels).float()
    rarities, judged = held_out_rarities(labels, groups)
    if not judged.any():
        return _mean_choice(torch.zeros(()))
    priors = [(sharpness * logits).softmax(1) for sharpness in SHARPNESSES]
    targets, (pooled, inner) = torch.cat([truth, *priors], dim=1), grams(rows)
    losses = []
    for share, ridge in itertools.product(INNER_SHARES, RIDGES):
        _, held_out = solve_dual(pooled.lerp(inner, share), targets, weights, groups, ridge)
        learned, *explained = held_out.float().split(len(classes), dim=1)
        for prior, known in zip(priors, explained, strict=True):
            trust = prior_weight(truth - learned, prior - known, weights)
            scores = learned + trust * (prior - known) + RARITY * rarities
            losses.append(_loss(scores[judged], labels[judged], weights[judged]))
    return _mean_choice(torch.stack(losses))


def prior_weight(missed: Tensor, offered: Tensor, weights: Tensor) -> float:
    """How much of what the prior `offered` best makes up for what the images `missed`."""
    gain, size = weights @ (missed * offered).sum(1), weights @ offered.square().sum(1)
    return (gain / size.clamp(min=1e-6)).clamp(0, 1).item()


def rarities(labels: Tensor, groups: Tensor) -> Tensor:
    """For each class, 1 / √(its number of groups)."""
    return torch.stack([labels, groups]).unique(dim=1)[0].bincount().rsqrt()


def held_out_rarities(labels: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """`rarities` without each example's group, and whether its class then has images left."""
    whole = rarities(labels, groups)
    left = (whole[labels] ** -2).round() - 1
    own = left.clamp(min=1).rsqrt()
    return whole.repeat(len(labels), 1).scatter(1, labels[:, None], own[:, None]), left > 0


def _sample(labels: Tensor) -> tuple[Tensor, Tensor]:
    """The positions of some examples, and their classes in order."""
    classes = torch.randperm(int(labels.max()) + 1)[:_MOST_CLASSES].sort().values
    members = torch.isin(labels, classes).nonzero()[:, 0]
    return members[evenly_drawn(labels[members], _MOST_EXAMPLES)], classes


def _loss(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The log loss at the best temperature."""
    errors = [F.cross_entropy(t * scores, labels, reduction="none") for t in _TEMPERATURES]
    return (torch.stack(errors) @ weights).min()


def _mean_choice(losses: Tensor) -> Choice:
    grids = INNER_SHARES, RIDGES, SHARPNESSES
    candidates = torch.tensor(list(itertools.product(*grids)))
    beforehand = torch.tensor(list(itertools.product(*(grid.values() for grid in grids)))).prod(1)
    belief = (beforehand.log() - EVIDENCE * losses).softmax(0)
    ridge, sharpness = (belief @ candidates[:, 1:].log()).exp().tolist()
    return Choice((belief @ candidates[:, 0]).item(), ridge, sharpness)
