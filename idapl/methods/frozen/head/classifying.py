"""One class an image: the names' probabilities, and a ridge regression of what they miss."""

import math

import torch
from torch import Tensor

from idapl.methods.frozen.head.choices import choose
from idapl.methods.frozen.head.features import Fit, ResidualScorer, row_factors, standardise
from idapl.methods.frozen.head.scores import (
    SLOPE,
    allowance,
    held_out_scores,
    prior,
    ridge_targets,
)
from idapl.methods.parts.balance import class_weights
from idapl.methods.parts.calibration import fit_logits
from idapl.methods.parts.look_alikes import with_look_alikes
from idapl.methods.parts.ridge import fit_ridge
from idapl.methods.parts.scorers import constant

_LEAST_TEMPERATURE = 0.5  # scores that did worse than chance are doubted, but never reversed
_MOST_TO_CALIBRATE = 4096


def fit_classifier(rows: Tensor, logits: Tensor, labels: Tensor, groups: Tensor) -> Fit:
    """From the images' `rows`, which it scales in place, and the names' zero-shot `logits`.

    `naming` is the factor of the names' part, and then each name's mean logit.
    """
    weights = class_weights(labels)
    levels = weights @ logits / len(labels)  # so that no name wins by matching every image
    logits = logits - levels
    centre, factor = standardise(rows, weights)
    groups = with_look_alikes(rows.flatten(1), labels, groups)
    choice = choose(rows, logits, labels, groups)

    shares, targets = row_factors(rows.shape[1], choice.inner_share), ridge_targets(logits, labels)
    ridge = fit_ridge(rows.mul_(shares).flatten(1), targets, weights, groups, choice.ridge)
    scores, judged, trust = held_out_scores(ridge.held_out, logits, labels, groups)
    weight, bias = (a - trust * b for a, b in (ridge.weight.chunk(2, 1), ridge.bias.chunk(2)))
    temperature = _temperature(scores[judged], labels[judged], weights[judged])
    return Fit(
        centre,
        factor * shares,
        weight=temperature * weight.T.contiguous() * (factor * shares).flatten(),
        bias=temperature * (bias + allowance(labels.bincount())),
        naming=torch.cat([torch.tensor([temperature * trust]), levels]),
        held_out=temperature * scores,
        groups=groups,
    )


def _temperature(scores: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The factor that makes logits of held-out `scores`."""
    if len(labels) > _MOST_TO_CALIBRATE:
        drawn = torch.randperm(len(labels))[:_MOST_TO_CALIBRATE]
        scores, labels, weights = scores[drawn], labels[drawn], weights[drawn]
    usual = torch.tensor([4 + 4 * math.log(scores.shape[1])])  # more rivals take a wider lead
    found = fit_logits(scores[:, :, None], labels, weights, usual, leeway=0.35 * usual)
    return max(found.item(), _LEAST_TEMPERATURE)


class ClassScorer(ResidualScorer):
    """Logits of the `listed` ones among the trained classes."""

    def __init__(
        self,
        centre: Tensor,
        weight: Tensor,
        bias: Tensor,
        exemplars: Tensor,
        radius: Tensor,
        texts: Tensor,
        naming: Tensor,
        listed: list[int],
    ) -> None:
        super().__init__(centre, weight, bias, exemplars, radius)
        self.texts = constant(texts)  # (classes, features), times the backbone's logit scale
        self.naming, self.listed = constant(naming), listed

    def forward(self, inputs: Tensor) -> Tensor:
        logits = inputs[:, 0, : self.texts.shape[1]] @ self.texts.T - self.naming[1:]
        by_name = self.naming[0] * (prior(logits) + SLOPE * logits)
        return (super().forward(inputs) + by_name)[:, self.listed]
