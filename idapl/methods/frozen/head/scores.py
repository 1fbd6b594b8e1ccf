"""How the images, the names and a class's rarity add up to its score.

    score = ridge(one-hot) + trust × (prior - ridge(prior) + SLOPE × logit) + allowance

A ridge regression is linear in its targets, so this is the prior plus a regression of what the
prior misses, and the trust can be found after the fit.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.methods.parts.balance import class_weights

PRIOR_WEIGHT, SHARPNESS, SLOPE = 0.55, 0.5, 0.02
RARITY = 1.25


class HeldOut(NamedTuple):
    """Each training image's scores without its group."""

    scores: Tensor  # (examples, classes)
    judged: Tensor  # (examples,), whether its class has images left
    trust: float  # in the names, from 0 to 1


def prior(logits: Tensor) -> Tensor:
    """What the names' centred zero-shot logits expect of the one-hot labels."""
    return PRIOR_WEIGHT * (SHARPNESS * logits).softmax(1)


def allowance(images: Tensor) -> Tensor:
    """What a regression's scores fall short by, for a class of that many images."""
    return RARITY * (images + 2).rsqrt()


def ridge_targets(logits: Tensor, labels: Tensor) -> Tensor:
    """The one-hot labels and then the prior: (examples, 2 × classes)."""
    return torch.cat([F.one_hot(labels).float(), prior(logits)], dim=1)


def others_of_its_class(labels: Tensor, groups: Tensor) -> Tensor:
    """How many images each one's class has outside its group."""
    _, cell, sizes = (labels * (groups.max() + 1) + groups).unique(
        return_inverse=True, return_counts=True
    )
    return labels.bincount()[labels] - sizes[cell]


def held_out_scores(held_out: Tensor, logits: Tensor, labels: Tensor, groups: Tensor) -> HeldOut:
    """From the held-out predictions of `ridge_targets`."""
    missed, offered = (ridge_targets(logits, labels) - held_out).chunk(2, dim=1)
    weights = class_weights(labels)
    gain, size = weights @ (missed * offered).sum(1), weights @ offered.square().sum(1)
    trust = (PRIOR_WEIGHT * gain / size.clamp(min=1e-6)).clamp(0, 1).item()
    left = others_of_its_class(labels, groups)
    counts = labels.bincount().repeat(len(labels), 1).scatter_(1, labels[:, None], left[:, None])
    counts.clamp_(min=1)  # a class that is left with nothing earns no more for that
    scores = held_out.chunk(2, dim=1)[0] + trust * (offered + SLOPE * logits) + allowance(counts)
    return HeldOut(scores, left > 0, trust)
