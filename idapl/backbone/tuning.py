"""Tuned towers: a method's own deltas, over frozen tensors that stay shared and unchanged.

A tuned tower is a twin of the frozen one. It has the same layers, but for those that add a delta.
"""

import copy
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.restorable import Restorable
from idapl.support.files import digest
from idapl.support.tensors import tensor_digests

M = TypeVar("M", bound=nn.Module)


class LowRank(nn.Module):
    """Adds up × down / √rank to the query, key and value weights of each block of one tower."""

    def __init__(self, down: Tensor, up: Tensor, dropout: float = 0.0) -> None:
        super().__init__()
        self.down = nn.Parameter(down)  # (blocks, 3, rank, width)
        self.up = nn.Parameter(up)  # (blocks, 3, width, rank)
        self.dropout = dropout

    @classmethod
    def untrained(cls, tower: Any, rank: int, dropout: float) -> Self:
        """Deltas that change nothing yet. `down` starts as the weight of a linear layer does."""
        blocks, width = len(tower.blocks), tower.width
        down = torch.empty(blocks, 3, rank, width).uniform_(-(width**-0.5), width**-0.5)
        return cls(down, torch.zeros(blocks, 3, width, rank), dropout)

    def fixed(self) -> Self:
        """A copy as they are now, which neither learns nor drops anything."""
        down, up = self.down.detach().clone(), self.up.detach().clone()
        return type(self)(down, up).requires_grad_(False)

    def forward(self, x: Tensor, depth: int) -> Tensor:
        """What to add to that block's (..., 3 × width) product with x (..., width)."""
        down, up = self.down[depth], self.up[depth]
        tokens = x.flatten(0, -2).expand(3, -1, -1)  # query, key and value each get their own mask
        narrow = F.dropout(tokens, self.dropout, self.training) @ down.mT * down.shape[1] ** -0.5
        # One product puts the three side by side, as the frozen layer has them.
        wide = F.linear(torch.cat(narrow.unbind(), dim=1), torch.block_diag(*up))
        return wide.unflatten(0, x.shape[:-1])


def tuned(tower: M, deltas: LowRank) -> M:
    """A twin of `tower` that follows `deltas`. The backbone must offer `TUNED_TOWERS`."""
    blocks = [
        twin(block, qkv=_TunedLinear(block.qkv, deltas, depth))
        for depth, block in enumerate(tower.get_submodule("blocks").children())
    ]
    return twin(tower, blocks=nn.ModuleList(blocks), learns=deltas.up.requires_grad)


class Tuned(Encoder, Restorable):
    """Normalised features under image deltas that have been learned and no longer change."""

    def __init__(self, clip: Clip, down: Tensor, up: Tensor) -> None:
        super().__init__(clip)
        deltas = LowRank(down, up).fixed()
        self.down, self.up = deltas.down, deltas.up
        self.tower = tuned(self.tower, deltas)
        self.kind = f"low rank {tuple(up.shape)} {digest(tensor_digests(deltas.state_dict()))}"

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower(pixels), dim=-1)


class _TunedLinear(nn.Module):
    def __init__(self, frozen: Any, deltas: LowRank, depth: int) -> None:
        super().__init__()
        self.frozen, self.deltas, self.depth = frozen, deltas, depth

    def forward(self, x: Tensor) -> Tensor:
        product = self.frozen(x)
        return product + self.deltas(x, self.depth).to(product.dtype)


def twin(module: M, **changes: Any) -> M:
    """The module with some attributes replaced. It shares the rest, and copies no tensor."""
    other = copy.copy(module)
    other._modules = dict(module._modules)
    for name, value in changes.items():
        setattr(other, name, value)
    return other
