"""Modules that a saved model can rebuild from tensors and numbers alone."""

import inspect
from typing import Any, ClassVar

from torch import nn


class Restorable(nn.Module):
    """It keeps each argument of its constructor, but for the backbone, under the same name."""

    kinds: ClassVar[dict[str, type["Restorable"]]] = {}  # ours only: a file imports nothing

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("idapl."):
            Restorable.kinds[cls.__name__] = cls

    def arguments(self) -> dict[str, Any]:
        """Those that would build it again."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if name != "clip"}
