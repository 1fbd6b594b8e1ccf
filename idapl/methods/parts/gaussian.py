"""A head of Gaussians that share one covariance, after GDA (Wang et al., 2024)."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.methods.method import Batch
from idapl.methods.parts.scorers import LinearScorer


class ClassStatistics(NamedTuple):
    """What the training images' features say about their classes."""

    shots: Tensor  # images a class: their geometric mean
    means: Tensor  # (classes, features)
    covariance: Tensor  # (features, features), within classes


def class_statistics(
    plain: Iterable[Batch], augmented: Iterable[Batch], classes: int, plain_share: float = 0.5
) -> ClassStatistics:
    """Partly from the plain view, as test images come, and partly from others, which vary."""
    counts, plain_means, plain_squares = _moments(plain, classes)
    _, means, squares = _moments(augmented, classes)
    means, squares = means.lerp(plain_means, plain_share), squares.lerp(plain_squares, plain_share)
    covariance = squares - means.T @ (means * counts / counts.sum())
    return ClassStatistics(counts.log().mean().exp().float(), means.float(), covariance.float())


def gaussian_head(statistics: ClassStatistics) -> LinearScorer:
    """Linear discriminants, with every class equally likely beforehand."""
    shots, means, covariance = statistics
    centre, variance = means.mean(0), covariance.diag().mean().clamp(min=1e-6)
    sphere = torch.eye(len(centre), device=centre.device) * variance
    # Few images give noisy means. From 128 at one shot to 1/2 at 16, this quietens the head.
    shrinkage = 128 / shots.clamp(max=16) ** 2
    weight = torch.linalg.solve(covariance + shrinkage * sphere, (means - centre).T).T
    return LinearScorer(weight, -(weight * (means + centre)).sum(1) / 2)


def _moments(batches: Iterable[Batch], classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Counts (classes, 1), class means, and the mean outer product of a feature with itself."""
    counts = sums = squares = torch.zeros(())
    for features, labels in batches:
        members, features = F.one_hot(labels, classes).T.double(), features.double()
        counts = counts + members.sum(1, keepdim=True)
        sums = sums + members @ features
        squares = squares + features.T @ features
    return counts, sums / counts, squares / counts.sum()
