"""What one pass of an image tower tells beyond its pooled feature: windows and inner layers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

Watch = Callable[[int, Tensor], None]  # is shown (images, cells, width) after each depth from 1

WINDOWS_A_SIDE = 7
_DEPTH_SHARES = (0.3, 0.55, 0.75)  # of a tower's blocks or stages


class Survey(NamedTuple):
    """None of it is normalised."""

    pooled: Tensor  # (images, features)
    windows: Tensor | None  # (images, windows, features), in the space of `pooled`
    summaries: list[Tensor]  # of inner layers, each (images, that layer's width)


def unwatched(depth: int, cells: Tensor) -> None:
    """The `Watch` of a pass that needs no inner layer."""


class Watcher:
    """A `Watch` that sums up a few inner layers of a tower that has `count`.

    Each gives two summaries: how much its cells vary, and the mean of the central ones.
    """

    def __init__(self, count: int) -> None:
        self.depths = sorted({math.ceil(share * count) for share in _DEPTH_SHARES} - {0})
        self.summaries: list[Tensor] = []

    def __call__(self, depth: int, cells: Tensor) -> None:
        if depth not in self.depths:
            return
        cells = F.layer_norm(cells.float(), cells.shape[-1:])
        side = math.isqrt(cells.shape[1])
        middle = slice(side // 4, side - side // 4)
        spread = (cells - cells.mean(1, keepdim=True)).square().mean(1).sqrt()
        centre = cells.unflatten(1, (side, side))[:, middle, middle].mean((1, 2))
        self.summaries += [spread, centre]


def window_masks(cells: Tensor) -> Tensor:
    """Which of (images, cells, width) lie in each square of a grid: (windows, cells)."""
    side = math.isqrt(cells.shape[1])
    size = math.ceil(side / WINDOWS_A_SIDE)
    starts = [round(n * (side - size) / (WINDOWS_A_SIDE - 1)) for n in range(WINDOWS_A_SIDE)]
    spans = [[start <= at < start + size for at in range(side)] for start in starts]
    inside = torch.tensor(spans, device=cells.device)
    return (inside[:, None, :, None] & inside[None, :, None, :]).flatten(2).flatten(0, 1)


def window_means(cells: Tensor) -> Tensor:
    """The mean direction of each window's cells: (images, windows, features)."""
    masks = window_masks(cells).float()
    return masks / masks.sum(1, keepdim=True) @ F.normalize(cells, dim=-1)
