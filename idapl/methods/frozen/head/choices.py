"""Chooses a classifier's settings from its leave-out predictions on the training images.

A few images cannot tell candidates apart, so the choice is their mean, each weighed by how likely
it makes the held-out labels and by how well it usually serves.
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.methods.frozen.head.features import grams
from idapl.methods.frozen.head.scores import held_out_scores, ridge_targets
from idapl.methods.parts.balance import class_weights, evenly_drawn
from idapl.methods.parts.ridge import solve_dual

INNER_SHARES = {0.2: 0.5, 0.55: 1, 0.85: 4, 0.95: 3}  # each with its weight beforehand
RIDGES = {0.02: 1, 0.1: 2, 0.5: 1, 2.5: 0.25}
EVIDENCE = 0.5  # held-out predictions share their training images, so each counts for less than 1
_TEMPERATURES = 2 * 1.4 ** torch.arange(12)
_MOST_EXAMPLES, _MOST_CLASSES = 512, 100


class Choice(NamedTuple):
    """The settings of one fit."""

    inner_share: float  # of the features' variance; the rest is the pooled feature's
    ridge: float


def choose(rows: Tensor, logits: Tensor, labels: Tensor, groups: Tensor) -> Choice:
    """From standardised `rows` and the names' centred `logits`, or a sample if there are many."""
    classes = torch.randperm(logits.shape[1])[:_MOST_CLASSES].sort().values
    members = torch.isin(labels, classes).nonzero()[:, 0]
    drawn = members[evenly_drawn(labels[members], _MOST_EXAMPLES)]
    logits, groups = logits[drawn][:, classes], groups[drawn]
    labels = torch.searchsorted(classes, labels[drawn])
    weights, targets = class_weights(labels), ridge_targets(logits, labels)
    pooled, inner = grams(rows[drawn])
    candidates, log_beliefs = list(itertools.product(INNER_SHARES, RIDGES)), []
    for share, ridge in candidates:
        _, held_out = solve_dual(pooled.lerp(inner, share), targets, weights, groups, ridge)
        scores, judged, _ = held_out_scores(held_out.float(), logits, labels, groups)
        loss = _least_loss(scores[judged], labels[judged], weights[judged])
        log_beliefs.append(math.log(INNER_SHARES[share] * RIDGES[ridge]) - EVIDENCE * loss)
    belief, (shares, ridges) = torch.stack(log_beliefs).softmax(0), torch.tensor(candidates).T
    return Choice((belief @ shares).item(), (belief @ ridges.log()).exp().item())


def _least_loss(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The log loss at the best temperature."""
    errors = [F.cross_entropy(t * scores, labels, reduction="none") for t in _TEMPERATURES]
    return (torch.stack(errors) @ weights).min()
