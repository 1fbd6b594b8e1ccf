"""Puts an image's pooled feature and its inner layers' summaries on one scale."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.restorable import Restorable
from idapl.methods.parts.familiarity import beyond, remoteness
from idapl.methods.parts.scorers import constant


class Fit(NamedTuple):
    """What training finds."""

    centre: Tensor  # (rows, width)
    factor: Tensor  # (rows, width); the regression saw (rows - centre) × factor
    weight: Tensor  # (classes, rows × width), for rows - centre
    bias: Tensor  # (classes,)
    naming: Tensor  # the numbers by which the names' scores join in
    held_out: Tensor  # (examples, classes), logits
    groups: Tensor  # (examples,), with near-copies in feature space joined


class Scaling(NamedTuple):
    """(rows - centre) × factor, each (rows, width)."""

    centre: Tensor
    factor: Tensor


def standardise(rows: Tensor, weights: Tensor) -> Scaling:
    """In place: centres `rows`, and gives each a variance of 1 that its entries share out."""
    shares = weights / weights.sum()
    centre = torch.tensordot(shares, rows, dims=1)
    rows -= centre
    variance = torch.stack([shares @ row.square() for row in rows.unbind(1)])
    # Only partly evened out, because few images tell an entry's variance poorly.
    factor = (variance + variance.mean(1, keepdim=True) + 1e-12).rsqrt()
    factor /= (variance * factor.square()).sum(1, keepdim=True).sqrt().clamp(min=1)
    rows *= factor
    return Scaling(centre, factor)


def row_factors(count: int, inner_share: float) -> Tensor:
    """What gives the inner layers that share of the variance of `count` rows: (rows, 1)."""
    if count == 1:
        return torch.ones(1, 1)
    inner = [math.sqrt(inner_share / (count - 1))] * (count - 1)
    return torch.tensor([math.sqrt(1 - inner_share), *inner])[:, None]


def grams(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The images' inner products at an inner share of 0, and at one of 1."""
    pooled, inner = rows[:, 0] @ rows[:, 0].T, rows[:, 1:].flatten(1)
    return pooled, inner @ inner.T / (rows.shape[1] - 1) if inner.numel() else pooled


class ResidualScorer(Restorable):
    """A linear function of the rows, to which a subclass adds what the names say."""

    def __init__(
        self, centre: Tensor, weight: Tensor, bias: Tensor, exemplars: Tensor, radius: Tensor
    ) -> None:
        super().__init__()
        self.centre = constant(centre)  # (rows, width)
        self.weight, self.bias = constant(weight), constant(bias)  # (classes, rows × width)
        self.exemplars, self.radius = constant(exemplars), constant(radius)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs[:, : len(self.centre)]
        return F.linear((rows - self.centre).flatten(1), self.weight, self.bias)

    def unfamiliar(self, inputs: Tensor) -> Tensor:
        """Whether each input is further from all training images than they are from each other."""
        return beyond(self._pooled(inputs), self.exemplars, self.radius)

    def unfamiliar_score(self, inputs: Tensor) -> Tensor:
        """How far each input is from the nearest training image."""
        return remoteness(self._pooled(inputs), self.exemplars)

    def _pooled(self, inputs: Tensor) -> Tensor:
        return inputs[:, 0, : self.exemplars.shape[1]]
