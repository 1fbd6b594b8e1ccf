"""Adapt CLIP to your images: `train`, `load`, and the `Classifier` that they return."""

import importlib
from typing import TYPE_CHECKING, Any

from idapl.errors import IdaplError

if TYPE_CHECKING:
    from idapl.api import ensemble, load, rename, train, zero_shot
    from idapl.classifier import Classifier
    from idapl.config.setting import Setting
    from idapl.engine.evaluation.results import Results
    from idapl.engine.predicting.prediction import Prediction
    from idapl.estimator import ImageClassifier
    from idapl.methods.method import Examples, Method
    from idapl.methods.prompts.context import Context, ContextMethod
    from idapl.methods.registry import register_method

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "Context",
    "ContextMethod",
    "Examples",
    "IdaplError",
    "ImageClassifier",
    "Method",
    "Prediction",
    "Results",
    "Setting",
    "ensemble",
    "load",
    "register_method",
    "rename",
    "train",
    "zero_shot",
]

_HOMES = {
    "api": ("ensemble", "load", "rename", "train", "zero_shot"),
    "estimator": ("ImageClassifier",),
    "classifier": ("Classifier",),
    "config.setting": ("Setting",),
    "engine.evaluation.results": ("Results",),
    "engine.predicting.prediction": ("Prediction",),
    "methods.method": ("Examples", "Method"),
    "methods.prompts.context": ("Context", "ContextMethod"),
    "methods.registry": ("register_method",),
}


def __getattr__(name: str) -> Any:
    """Torch is imported on first use, so that `idapl --help` answers at once."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"idapl.{home}"), name)
    raise AttributeError(f"module 'idapl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
