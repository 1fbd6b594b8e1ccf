"""Lays texts out in rows. For a causal tower, these hold no padding and the common prefix once.

    texts   <s> a photo of a dog . </s>     <s> a photo of a sea lion . </s>
    row     <s> a photo of a | dog . </s> | sea lion . </s>

A token attends to the prefix and to the earlier tokens of its own text, at its own position, so
each text gets exactly the features that it would get alone. In a tower that is not causal, every
state depends on the whole text and its padding, so each text has a row to itself.
"""

import heapq
import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from idapl.backbone.layout import Cell

ROW_TOKENS = 96  # attention is quadratic in a row's length; the prefix is repeated in each row
PASS_TOKENS = 2048  # tokens that go through the tower at once
_PREFIX, _FILLER = -1, -2  # owners of the cells that belong to no single text

Cells = Sequence[Cell]


def slot(index: int) -> int:
    """The token that stands for learned vector `index`. Words are the tokens from 0 up."""
    return -1 - index


class Rows(nn.Module):
    """The rows of one pass. Each buffer is (rows, length), but for `ends`."""

    tokens: Tensor
    positions: Tensor
    visible: Tensor
    pooled: Tensor
    owners: Tensor
    ends: Tensor  # where the pooled cells lie in the flattened rows

    def __init__(
        self, texts: Sequence[Cells], shared: int, rows: list[list[int]], causal: bool
    ) -> None:
        super().__init__()
        length = shared + max(sum(len(texts[i]) - shared for i in row) for row in rows)
        filler, cells = (*Cell(0, 0, visible=True, pooled=False), _FILLER), []
        for row in rows:
            filled = [(*cell, _PREFIX) for cell in texts[0][:shared]]
            filled += [(*cell, i) for i in row for cell in texts[i][shared:]]
            cells.append(filled + [filler] * (length - len(filled)))
        tokens, positions, visible, pooled, owners = torch.tensor(cells).unbind(-1)
        buffers = {
            "tokens": tokens,
            "positions": positions,
            "visible": visible.bool(),
            "pooled": pooled.bool(),
            "owners": owners,
            "ends": pooled.flatten().nonzero()[:, 0],
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.contiguous(), persistent=False)
        self.causal = causal
        self.masked = causal or not visible.all() or bool((owners == _FILLER).any())

    def mask(self) -> Tensor:
        """(rows, length, length): whether the query in each row may attend to the key."""
        query, key = self.owners[:, :, None], self.owners[:, None, :]
        allowed = ((query == key) | (key == _PREFIX)) & self.visible[:, None, :]
        return allowed.tril() if self.causal else allowed


class Packed(nn.Module):
    """Texts ready for the text tower, in passes of bounded size."""

    order: Tensor  # where each text lies among the outputs of all the passes

    def __init__(self, texts: Sequence[Cells], causal: bool, share_prefix: bool = True) -> None:
        super().__init__()
        shared = _common_prefix(texts) if causal and share_prefix else 0
        own = [len(text) - shared for text in texts]
        if causal:
            rows = _balance(own, math.ceil(sum(own) / max(ROW_TOKENS, 4 * shared)))
        else:
            rows = [[i] for i in range(len(texts))]
        self.size = sum(own) + shared * len(rows)
        step = math.ceil(len(rows) / math.ceil(self.size / PASS_TOKENS))
        self.passes = nn.ModuleList(
            Rows(texts, shared, rows[start : start + step], causal)
            for start in range(0, len(rows), step)
        )
        order = torch.tensor([i for row in rows for i in row]).argsort()
        self.register_buffer("order", order, persistent=False)


def _common_prefix(texts: Sequence[Cells]) -> int:
    """Its length. Every text keeps its pooled cell to itself."""
    common = os.path.commonprefix([list(text) for text in texts])
    return next((at for at, cell in enumerate(common) if cell.pooled), len(common))


def _balance(lengths: list[int], count: int) -> list[list[int]]:
    """Deals the longest texts first, each to the emptiest row, so that rows end almost level."""
    rows: list[list[int]] = [[] for _ in range(min(count, len(lengths)))]
    loads = [(0, number) for number in range(len(rows))]
    for i in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        load, number = loads[0]
        rows[number].append(i)
        heapq.heapreplace(loads, (load + lengths[i], number))
    return rows
