"""A tree of settings, written to by dotted key with its types and limits checked."""

import ast
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode as Config

from idapl.errors import IdaplError
from idapl.support.files import read_text

__all__ = ["Config", "Setting", "as_pairs", "flatten", "nest", "read_yaml"]


@dataclass(frozen=True)
class Setting:
    default: Any
    choices: tuple[str, ...] = ()
    least: float = -math.inf
    most: float = math.inf

    def parse(self, key: str, given: Any) -> Any:
        """`given` as a value of the default's type, from YAML, Python or the command line."""
        value = _literal(given) if not isinstance(self.default, str) else given
        if isinstance(self.default, tuple | list) and isinstance(value, tuple | list):
            element = Setting(next(iter(self.default), ""), self.choices, self.least, self.most)
            return tuple(element.parse(key, item) for item in value)
        if isinstance(self.default, float) and type(value) is int:
            value = float(value)
        elif isinstance(self.default, str) and isinstance(value, Path):
            value = str(value)
        if type(value) is not type(self.default):
            kind = _KINDS.get(type(self.default), "a list")
            raise IdaplError(f"{key} must be {kind}, such as {self.default!r}, not {given!r}.")
        if self.choices and value not in self.choices:
            raise IdaplError(f"{key} must be one of {', '.join(self.choices)}, not {given!r}.")
        if isinstance(value, int | float) and not self.least <= value <= self.most:
            raise IdaplError(f"{key} must be from {self.least} to {self.most}, not {given!r}.")
        return value


_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a text"}


def _literal(value: Any) -> Any:
    """YAML leaves `(224, 224)` and `1e-5` as text, and so does a shell."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.title() if value.lower() in ("true", "false") else value)
    except (ValueError, SyntaxError):
        return value


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest(flat: Mapping[str, Any], into: Config | None = None) -> Config:
    """Keys that `into` has already are left as they are."""
    root = Config() if into is None else into
    for key, value in flat.items():
        *parents, leaf = key.split(".")
        node = functools.reduce(lambda node, name: node.setdefault(name, Config()), parents, root)
        node.setdefault(leaf, value)
    return root


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        tree = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise IdaplError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        raise IdaplError(f"{path}: expected lines of KEY: VALUE.")
    return flatten(tree)


def as_pairs(words: Sequence[str]) -> dict[str, str]:
    """The KEY VALUE pairs that end a command line."""
    if len(words) % 2:
        raise IdaplError(f"Settings come as KEY VALUE pairs, but got: {' '.join(words)}")
    return dict(zip(words[::2], words[1::2], strict=True))
