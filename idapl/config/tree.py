"""Settings as yacs's tree, as a YAML file and as words on a command line."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode as Config

from idapl.errors import IdaplError
from idapl.support.files import read_text

__all__ = ["Config", "as_pairs", "flatten", "nest", "read_yaml"]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The tree's leaves, by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest(flat: Mapping[str, Any], into: Config | None = None) -> Config:
    """The tree of these dotted keys. Those that `into` has already are left as they are."""
    root = Config() if into is None else into
    for key, value in flat.items():
        *parents, leaf = key.split(".")
        node = functools.reduce(lambda node, name: node.setdefault(name, Config()), parents, root)
        node.setdefault(leaf, value)
    return root


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's settings, by dotted key."""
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
