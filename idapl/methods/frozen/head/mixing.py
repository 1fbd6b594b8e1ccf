"""Scores classes that had no training images, alone or beside the trained ones."""

import torch
from torch import Tensor, nn

from idapl.methods.frozen.head.classifying import ClassScorer
from idapl.methods.parts.domain import domain_offset, narrowness, score_deviations
from idapl.methods.parts.gate import GatedScorer
from idapl.methods.parts.gaussian import ClassStatistics
from idapl.methods.parts.scorers import LinearScorer


def corrected(texts: Tensor, trained: Tensor, statistics: ClassStatistics) -> tuple[Tensor, Tensor]:
    """A weight and a bias for `texts`, centred and scaled as far as the domain is narrow."""
    centre, strength = trained.mean(0), narrowness(statistics)
    usual = score_deviations(statistics, trained - centre).mean()
    weight = texts - centre
    weight = weight * (usual / score_deviations(statistics, weight))[:, None] ** (strength / 2)
    return weight, -strength * weight @ domain_offset(statistics, trained)


class ByName(LinearScorer):
    """Scores the pooled row alone."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features[:, 0, : self.weight.shape[1]])


class MixedScorer(nn.Module):
    """The names share the probability between trained and new classes, as a gate."""

    def __init__(self, trained: ClassScorer, by_name: ByName, is_seen: Tensor) -> None:
        super().__init__()
        self.trained = trained
        self.gated = GatedScorer(by_name, _Within(trained, by_name, is_seen), is_seen)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.gated(inputs)

    def unfamiliar(self, inputs: Tensor) -> Tensor:
        """As for the trained classes alone: it speaks of the training images, not of the list."""
        return self.trained.unfamiliar(inputs)


class _Within(nn.Module):
    is_seen: Tensor
    places: Tensor  # of each seen class among the columns of `trained`

    def __init__(self, trained: ClassScorer, by_name: ByName, is_seen: Tensor) -> None:
        super().__init__()
        self.trained, self.by_name = trained, by_name
        self.register_buffer("is_seen", is_seen)
        self.register_buffer("places", (is_seen.cumsum(0) - 1).clamp(min=0))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.where(self.is_seen, self.trained(inputs)[:, self.places], self.by_name(inputs))
