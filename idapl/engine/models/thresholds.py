"""Turns multi-label scores into decisions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from idapl.backbone import catalogue
from idapl.categories import Category

MIN_POSITIVES = 10  # a class with fewer takes the threshold that is best for all classes together

# Captions score far higher than images, so a cut fitted on one is useless on the other. What
# carries over is how far a class stands above unrelated names, scored for the same input.
_UNRELATED = catalogue.part("zero_shot_metadata").IMAGENET_CLASSNAMES[::10]
YARDSTICK = [Category("yardstick", name, name) for name in _UNRELATED]
FALSE_ALARMS = 0.02  # the share of the captions' absent classes that pass the cut


def fit_thresholds(scores: Tensor, targets: Tensor) -> Tensor:
    """For each class, the cut with the best F1 on these examples. Targets of -1 are unknown."""
    shared = _best_cut(scores.flatten(), targets.flatten())
    return torch.stack(
        [
            _best_cut(column, truth) if (truth == 1).sum() >= MIN_POSITIVES else shared
            for column, truth in zip(scores.T, targets.T, strict=True)
        ]
    )


def fit_relative_thresholds(scores: Tensor, targets: Tensor) -> Tensor:
    """One cut, in deviations above the yardstick. `scores` ends with the yardstick's columns."""
    scores, level, unit = _against_yardstick(scores, targets.shape[1])
    absent = ((scores - level) / unit)[targets == 0]
    cut = absent.kthvalue(math.ceil((1 - FALSE_ALARMS) * len(absent))).values
    return cut.repeat(targets.shape[1])


def thresholds_for(
    classes: Sequence[Category], trained: Sequence[Category], stored: Tensor, scores: Tensor
) -> Tensor:
    """What each of `scores` must exceed."""
    return cuts_by_image(cuts_by_class(classes, trained, stored), scores)


def cuts_by_class(
    classes: Sequence[Category], trained: Sequence[Category], stored: Tensor
) -> Tensor:
    """The stored cut of each of `classes`. An unseen class gets the trained classes' median."""
    own = {c.identity: threshold for c, threshold in zip(trained, stored, strict=True)}
    return torch.stack([own.get(category.identity, stored.median()) for category in classes])


def cuts_by_image(cuts: Tensor, scores: Tensor) -> Tensor:
    """(images, classes). If `scores` has further columns, `cuts` are relative to that yardstick."""
    if scores.shape[1] == len(cuts):
        return cuts.expand_as(scores)
    _, level, unit = _against_yardstick(scores, len(cuts))
    return level + unit * cuts


def _against_yardstick(scores: Tensor, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    unit, level = torch.std_mean(scores[:, classes:], dim=1, keepdim=True)
    return scores[:, :classes], level, unit


def _best_cut(scores: Tensor, targets: Tensor) -> Tensor:
    scores, order = scores[targets >= 0].sort(descending=True)
    hits = (targets[targets >= 0][order] == 1).cumsum(0)
    best = int((hits / (torch.arange(1, len(hits) + 1) + hits[-1])).argmax())  # F1 / 2
    return scores[best : best + 2].mean() - 1e-6
