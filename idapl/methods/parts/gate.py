"""Joins a scorer that knows only the seen classes with one that knows them all."""

import torch
from torch import Tensor, nn


class GatedScorer(nn.Module):
    """`gate` gives the seen and the unseen classes their totals, and `within` divides each.

    However confident `within` is of seen classes, it takes no probability from unseen ones.
    """

    is_seen: Tensor  # (classes,)

    def __init__(self, gate: nn.Module, within: nn.Module, is_seen: Tensor) -> None:
        super().__init__()
        self.gate, self.within = gate, within
        self.register_buffer("is_seen", is_seen)

    def forward(self, features: Tensor) -> Tensor:
        return gated(self.gate(features), self.within(features), self.is_seen)


def gated(gate: Tensor, within: Tensor, is_seen: Tensor) -> Tensor:
    """The scores of a `GatedScorer`, from those of its two parts."""
    return within - _totals(within, is_seen) + _totals(gate, is_seen)


def _totals(scores: Tensor, is_seen: Tensor) -> Tensor:
    """For each class, the log-sum-exp over its own group."""
    seen, unseen = (
        scores.masked_fill(others, torch.finfo(scores.dtype).min).logsumexp(1, keepdim=True)
        for others in (~is_seen, is_seen)
    )
    return torch.where(is_seen, seen, unseen)
