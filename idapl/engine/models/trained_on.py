"""How a model remembers its training images: by the start of each one's digest, in order."""

from collections.abc import Iterable

import torch
from torch import Tensor

_BYTES = 8


def shortened(digest: str) -> str:
    """The part of an image's digest that a model keeps."""
    return digest[: 2 * _BYTES]


def packed(starts: Iterable[str]) -> Tensor:
    """As bytes, for the model's file."""
    return torch.frombuffer(bytearray.fromhex("".join(starts)), dtype=torch.uint8)


def unpacked(tensor: Tensor) -> dict[str, int]:
    """From each start to its example's place in the training."""
    starts = tensor.numpy().tobytes().hex(" ", _BYTES).split()
    return {start: place for place, start in enumerate(starts)}
