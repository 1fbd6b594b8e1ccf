"""Adapt CLIP by prompt learning: `train`, `load`, and the `Classifier` that they return."""

import importlib
from typing import TYPE_CHECKING, Any

from idapl.errors import IdaplError

if TYPE_CHECKING:
    from idapl.api import ensemble, load, train
    from idapl.classifier import Classifier, Prediction

__version__ = "0.1.0"
__all__ = ["Classifier", "IdaplError", "Prediction", "ensemble", "load", "train"]

_HOMES = dict.fromkeys(("ensemble", "load", "train"), "api")
_HOMES |= dict.fromkeys(("Classifier", "Prediction"), "classifier")


def __getattr__(name: str) -> Any:
    """Torch is imported on first use, so that `idapl --help` answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'idapl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"idapl.{_HOMES[name]}"), name)
