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
        scores = self.within(features)
        return scores - self._totals(scores) + self._totals(self.gate(features))

    def _totals(self, scores: Tensor) -> Tensor:
        """For each class, the log-sum-exp over its own group."""
        seen, unseen = (
            scores.masked_fill(others, torch.finfo(scores.dtype).min).logsumexp(1, keepdim=True)
            for others in (~self.is_seen, self.is_seen)
        )
        return torch.where(self.is_seen, seen, unseen)
