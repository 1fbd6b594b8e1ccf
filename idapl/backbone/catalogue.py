"""What open_clip knows of models, tokens and templates, without importing the package.

Importing it takes seconds: it brings in torchvision, timm, transformers and torch's compiler.
"""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from idapl.support.files import read_json

_ALIAS = "_idapl_open_clip"


def part(name: Literal["constants", "pretrained", "tokenizer", "zero_shot_metadata"]) -> Any:
    """One of its light modules, under a package of our own that runs no `__init__`."""
    package = ModuleType(_ALIAS)
    package.__path__ = [str(_folder())]
    sys.modules.setdefault(_ALIAS, package)
    return importlib.import_module(f"{_ALIAS}.{name}")


def templates() -> list[Callable[[str], str]]:
    """CLIP's 80 prompt templates."""
    return list(part("zero_shot_metadata").OPENAI_IMAGENET_TEMPLATES)


def models() -> list[str]:
    """The names of its architectures."""
    return sorted(_configurations())


def configuration(model: str) -> dict[str, Any]:
    """Of one of `models`."""
    return read_json(_configurations()[model])


@functools.cache
def _configurations() -> dict[str, Path]:
    return {file.stem: file for file in (_folder() / "model_configs").glob("*.json")}


@functools.cache
def _folder() -> Path:
    spec = importlib.util.find_spec("open_clip")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'open_clip'")
    return Path(spec.origin).parent
