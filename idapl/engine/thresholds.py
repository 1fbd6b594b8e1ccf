"""Turns multi-label scores into decisions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from idapl.categories import Category

MIN_POSITIVES = 10  # a class with fewer takes the threshold that is best for all classes together


def fit_thresholds(scores: Tensor, targets: Tensor) -> Tensor:
    """For each class, the cut with the best F1 on these examples. Targets of -1 are unknown."""
    shared = _best_cut(scores.flatten(), targets.flatten())
    return torch.stack(
        [
            _best_cut(column, truth) if (truth == 1).sum() >= MIN_POSITIVES else shared
            for column, truth in zip(scores.T, targets.T, strict=True)
        ]
    )


def thresholds_for(
    classes: Sequence[Category], trained: Sequence[Category], thresholds: Tensor
) -> Tensor:
    """An unseen class gets the median of the trained classes' thresholds."""
    own = {c.identity: threshold for c, threshold in zip(trained, thresholds, strict=True)}
    return torch.stack([own.get(category.identity, thresholds.median()) for category in classes])


def _best_cut(scores: Tensor, targets: Tensor) -> Tensor:
    scores, order = scores[targets >= 0].sort(descending=True)
    hits = (targets[targets >= 0][order] == 1).cumsum(0)
    best = int((hits / (torch.arange(1, len(hits) + 1) + hits[-1])).argmax())  # F1 / 2
    return scores[best : best + 2].mean() - 1e-6
