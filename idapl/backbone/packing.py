"""Lays token sequences out in rows, without padding and with their common prefix once a row.

    texts   <s> a photo of a dog . </s>     <s> a photo of a sea lion . </s>
    row     <s> a photo of a | dog . </s> | sea lion . </s>

A token attends to the prefix and to the earlier tokens of its own text, at its own position. The
text tower is causal, so each text gets exactly the features that it would get alone.
"""

import heapq
import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor, nn

ROW_TOKENS = 96  # attention is quadratic in a row's length; the prefix is repeated in each row
PASS_TOKENS = 2048  # tokens that go through the tower at once
_PREFIX, _PADDING = -1, -2  # owners of the tokens that belong to no single text

Tokens = Sequence[int]


def slot(index: int) -> int:
    """The token that stands for learned vector `index`. Words are the tokens from 0 up."""
    return -1 - index


class Rows(nn.Module):
    """The rows of one pass. Each buffer is (rows, length), but for `ends`."""

    tokens: Tensor
    positions: Tensor
    owners: Tensor
    ends: Tensor  # where each text's end token lies in the flattened rows

    def __init__(self, texts: Sequence[Tokens], shared: int, rows: list[list[int]]) -> None:
        super().__init__()
        length = shared + max(sum(len(texts[i]) - shared for i in row) for row in rows)
        cells, ends = [], []
        for number, row in enumerate(rows):
            filled = [(texts[0][at], at, _PREFIX) for at in range(shared)]
            for i in row:
                filled += [(texts[i][at], at, i) for at in range(shared, len(texts[i]))]
                ends.append(number * length + len(filled) - 1)
            cells.append(filled + [(0, 0, _PADDING)] * (length - len(filled)))
        columns = torch.tensor(cells).unbind(-1)
        for name, column in zip(("tokens", "positions", "owners"), columns, strict=True):
            self.register_buffer(name, column.contiguous(), persistent=False)
        self.register_buffer("ends", torch.tensor(ends), persistent=False)

    def mask(self) -> Tensor:
        """(rows, length, length): whether the query in each row may attend to the key."""
        query, key = self.owners[:, :, None], self.owners[:, None, :]
        return ((query == key) | (key == _PREFIX)).tril()


class Packed(nn.Module):
    """Texts ready for the text tower, in passes of bounded size."""

    order: Tensor  # where each text lies among the outputs of all the passes

    def __init__(self, texts: Sequence[Tokens], share_prefix: bool = True) -> None:
        super().__init__()
        # Every text keeps at least its end token to itself.
        common = os.path.commonprefix([list(text[:-1]) for text in texts])
        shared = len(common) if share_prefix else 0
        own = [len(text) - shared for text in texts]
        rows = _balance(own, math.ceil(sum(own) / max(ROW_TOKENS, 4 * shared)))
        self.size = sum(own) + shared * len(rows)
        step = math.ceil(len(rows) / math.ceil(self.size / PASS_TOKENS))
        self.passes = nn.ModuleList(
            Rows(texts, shared, rows[start : start + step]) for start in range(0, len(rows), step)
        )
        order = torch.tensor([i for row in rows for i in row]).argsort()
        self.register_buffer("order", order, persistent=False)


def _balance(lengths: list[int], count: int) -> list[list[int]]:
    """Deals the longest texts first, each to the emptiest row, so that rows end almost level."""
    rows: list[list[int]] = [[] for _ in range(min(count, len(lengths)))]
    loads = [(0, number) for number in range(len(rows))]
    for i in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        load, number = loads[0]
        rows[number].append(i)
        heapq.heapreplace(loads, (load + lengths[i], number))
    return rows
