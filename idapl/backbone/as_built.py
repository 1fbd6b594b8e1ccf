"""The ground of the modules that run as open_clip, timm or transformers builds them."""

from typing import Any

import torch
from torch import Tensor, nn


class AsBuilt(nn.Module):
    """Keeps a module's weights in fp32, and runs its products in `dtype`."""

    precision: Tensor  # empty; as a buffer it follows `to` and `float`

    def __init__(self, source: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.source: Any = source
        self.register_buffer("precision", torch.empty(0, dtype=dtype), persistent=False)

    def in_precision(self) -> torch.autocast:
        """The context in which to call `source`."""
        device, dtype = self.precision.device, self.precision.dtype
        if dtype == torch.float32:
            return torch.autocast(device.type, enabled=False)
        return torch.autocast(device.type, dtype, cache_enabled=False)  # CUDA graphs bar the cache
