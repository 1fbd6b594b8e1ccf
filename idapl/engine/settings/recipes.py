"""A method's recipes: the YAML files that ship with it, and what its class changes in them."""

import functools
from pathlib import Path
from typing import Any

from idapl.backbone.names import without_directories
from idapl.config.defaults import USUAL_RECIPE
from idapl.config.setting import Settings
from idapl.config.tree import read_yaml
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import all_settings, method_named
from idapl.support.files import shipped

_shipped_yaml = functools.cache(read_yaml)  # a protocol asks for a recipe thousands of times


def recipe_files(method: str) -> dict[str, Path]:
    """The YAML files that ship under this name, by their stem."""
    folder = shipped("configs") / "trainers" / method
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def recipe_ending(method: str, suffix: str) -> str | None:
    """The method's recipe for a special protocol, such as `_cross_datasets`, if it has one."""
    return next((name for name in recipe_files(method) if suffix and name.endswith(suffix)), None)


def recipe(method: str, name: str | None = None, train_on: str = "images") -> dict[str, Any]:
    """One of the method's recipes by name; by default, its published one.

    A method without files of its own starts from those of its base class.
    """
    family = method_named(method).__mro__
    defaults = method_named(method).recipe_files
    if train_on not in defaults:
        raise IdaplError(f"{method} does not train on {train_on}.")
    files = next(filter(None, (recipe_files(base.__name__) for base in family)), {})
    if name and name not in files:
        raise unknown(f"file or recipe of {method}", name, files)
    if name:
        layers = class_recipe(method), _shipped_yaml(files[name])
    else:
        default = defaults[train_on]
        layers = _shipped_yaml(files[default]) if default else USUAL_RECIPE, class_recipe(method)
    return {"DATASET.TRAIN_ON": train_on, **layers[0], **layers[1], "TRAINER.NAME": method}


def class_recipe(method: str) -> dict[str, Any]:
    """The `recipe` of the method's class, over those of its bases."""
    changes: dict[str, Any] = {}
    for base in reversed(method_named(method).__mro__):
        changes |= vars(base).get("recipe", {})
    return changes


def without_folders(settings: Settings) -> dict[str, Any]:
    """The settings as they may be shared: a file's name tells enough, and its folder too much."""
    paths = {key for key, setting in all_settings().items() if setting.path}
    shared = {key: Path(value).name if key in paths else value for key, value in settings.items()}
    if name := shared.get("MODEL.BACKBONE.NAME"):
        shared["MODEL.BACKBONE.NAME"] = without_directories(name)
    return shared
