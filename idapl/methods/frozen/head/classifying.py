"""One class an image: the names' probabilities, and a ridge regression of what they miss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.methods.frozen.head import choices
from idapl.methods.frozen.head.features import ResidualScorer, row_factors, standardise
from idapl.methods.parts.balance import class_weights, evenly_drawn
from idapl.methods.parts.calibration import fit_logits
from idapl.methods.parts.look_alikes import with_look_alikes
from idapl.methods.parts.ridge import fit_ridge
from idapl.methods.parts.scorers import constant

# The factors of the scores and of a class's rarity, before any image is seen.
USUAL, LEEWAY = (10.0, 0.0), (4.0, 2.0)
_LEAST_TEMPERATURE = 0.5  # scores that did worse than chance are doubted, but never reversed
_MOST_TO_CALIBRATE = 4096


class Fit(NamedTuple):
    """What training finds. The first four are saved."""

    centre: Tensor  # (rows, width)
    weight: Tensor  # (classes, rows × width)
    bias: Tensor  # (classes,)
    naming: Tensor  # the factors and offsets by which the names' scores join in
    held_out: Tensor  # (examples, classes), logits
    groups: Tensor  # (examples,), with near-copies in feature space joined


def fit_classifier(rows: Tensor, logits: Tensor, labels: Tensor, groups: Tensor) -> Fit:
    """From the images' `rows`, which it overwrites, and the names' zero-shot `logits`.

    `naming` is the sharpness, the weight of the names' probabilities, and each class's level.
    """
    weights, truth = class_weights(labels), F.one_hot(labels).float()
    levels = weights @ logits / len(labels)  # so that no name wins by matching every image
    logits = logits - levels
    centre, factor = standardise(rows, weights)
    groups = with_look_alikes(rows.flatten(1), labels, groups)
    choice = choices.choose(rows, logits, labels, groups)

    shares = row_factors(rows.shape[1], choice.inner_share)
    prior = (choice.sharpness * logits).softmax(1)
    targets = torch.cat([truth, prior], dim=1)  # a fit is linear in them, so they mix afterwards
    ridge = fit_ridge(rows.mul_(shares).flatten(1), targets, weights, groups, choice.ridge)
    learned, known = ridge.held_out.chunk(2, dim=1)
    trust = choices.prior_weight(truth - learned, prior - known, weights)
    weight, bias = (a - trust * b for a, b in (ridge.weight.chunk(2, 1), ridge.bias.chunk(2)))

    rarities = choices.rarities(labels, groups)
    held_out_rarities, judged = choices.held_out_rarities(labels, groups)
    scores = learned + trust * (prior - known) + choices.RARITY * held_out_rarities
    temperature, favour = _calibrate(scores[judged], rarities, labels[judged], weights[judged])
    return Fit(
        centre,
        weight=temperature * weight.T.contiguous() * (factor * shares).flatten(),
        bias=temperature * (bias + choices.RARITY * rarities) + favour * rarities,
        naming=torch.cat([torch.tensor([choice.sharpness, temperature * trust]), levels]),
        held_out=temperature * scores + favour * rarities,
        groups=groups,
    )


def _calibrate(scores: Tensor, rarities: Tensor, labels: Tensor, weights: Tensor) -> list[float]:
    """The factors of `scores` and of `rarities`."""
    if len(labels) > _MOST_TO_CALIBRATE:
        drawn = evenly_drawn(labels, _MOST_TO_CALIBRATE)
        scores, labels, weights = scores[drawn], labels[drawn], class_weights(labels[drawn])
    terms = torch.stack([scores, rarities.expand_as(scores)], dim=-1)
    factors = fit_logits(terms, labels, weights, torch.tensor(USUAL), torch.tensor(LEEWAY))
    temperature, favour = factors.tolist()
    return [max(temperature, _LEAST_TEMPERATURE), favour]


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
        sharpness, trust, levels = self.naming[0], self.naming[1], self.naming[2:]
        logits = inputs[:, 0, : self.texts.shape[1]] @ self.texts.T - levels
        return (super().forward(inputs) + trust * (sharpness * logits).softmax(1))[:, self.listed]
