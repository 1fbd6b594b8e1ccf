"""Whether a model's probabilities come true as often as they say."""

from typing import NamedTuple

import torch
from torch import Tensor


class Band(NamedTuple):
    """The answers whose probability lies in one range. All but `answers` are percentages."""

    low: int
    high: int
    answers: int
    claimed: float  # their mean probability
    right: float


class Calibration:
    """Counts answers by their probability, to the nearest percent below."""

    def __init__(self) -> None:
        self.sums = torch.zeros(100, 3, dtype=torch.float64)  # answers, probabilities, right ones

    def add(self, probabilities: Tensor, right: Tensor) -> None:
        """Two tensors of one shape."""
        claims = probabilities.flatten().double()
        rows = torch.stack([torch.ones_like(claims), claims, right.flatten().double()], dim=1)
        self.sums.index_add_(0, (100 * claims).long().clamp(max=99), rows)

    def band(self, low: int, high: int = 100) -> Band:
        """From `low` percent up to `high`."""
        answers, claimed, right = self.sums[low:high].sum(0).tolist()
        scale = 100 / max(answers, 1)
        return Band(low, high, int(answers), scale * claimed, scale * right)

    def tenths(self, start: int = 0) -> list[Band]:
        """Bands ten points wide, without the empty ones."""
        return [band for low in range(start, 100, 10) if (band := self.band(low, low + 10)).answers]


def calibration_error(bands: list[Band]) -> float:
    """The mean gap between what was claimed and what came true, in points."""
    gaps = sum(band.answers * abs(band.claimed - band.right) for band in bands)
    return gaps / sum(band.answers for band in bands)
