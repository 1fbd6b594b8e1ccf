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


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """`to`, without waiting for the work that a GPU still has to do."""
    return tensor.to(device, non_blocking=device.type == "cuda")
