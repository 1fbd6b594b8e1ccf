"""Names tensors by their content."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor


def tensor_digests(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """The SHA-256 of each tensor's bytes."""
    return {
        key: hashlib.sha256(
            tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
        ).hexdigest()
        for key, tensor in tensors.items()
    }
