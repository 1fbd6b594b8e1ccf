"""Corrects text features for a narrow domain, where some match every image and some vary more."""

import torch
from torch import Tensor

from idapl.methods.parts.gaussian import ClassStatistics

BROAD = 0.7  # a domain whose class means are no more alike than this gets no correction


def corrected(
    texts: Tensor,
    trained: Tensor,
    statistics: ClassStatistics,
    centring: bool = True,
    scaling: bool = True,
) -> tuple[Tensor, Tensor]:
    """A weight and a bias for `texts`, centred and scaled as far as the domain is narrow."""
    centre, strength = trained.mean(0), narrowness(statistics)
    weight = texts - centre
    if scaling:
        usual = score_deviations(statistics, trained - centre).mean()
        weight = weight * (usual / score_deviations(statistics, weight))[:, None] ** (strength / 2)
    offset = strength * domain_offset(statistics, trained) if centring else torch.zeros_like(centre)
    return weight, -weight @ offset


def narrowness(statistics: ClassStatistics) -> Tensor:
    """From 0 for everyday objects to 1 where the classes' mean images are all the same."""
    means = statistics.means
    likeness = means.mean(0).square().sum() / means.square().sum(1).mean()
    return ((likeness - BROAD) / (1 - BROAD)).clamp(min=0)


def domain_offset(statistics: ClassStatistics, trained: Tensor) -> Tensor:
    """What all images share and no class's text explains, (features,).

    It is the intercept of the least-squares line from the `trained` classes' texts to their means.
    """
    centre, text_centre = statistics.means.mean(0), trained.mean(0)
    spread, apart = statistics.means - centre, trained - text_centre
    slope = (spread * apart).sum() / apart.square().sum().clamp(min=1e-12)
    return centre - slope * text_centre


def score_deviations(statistics: ClassStatistics, weights: Tensor) -> Tensor:
    """How much each row's score varies over the training images, (rows,)."""
    spread = statistics.means - statistics.means.mean(0)
    total = statistics.covariance + spread.T @ spread / len(spread)
    return ((weights @ total) * weights).sum(1).clamp(min=1e-12).sqrt()
