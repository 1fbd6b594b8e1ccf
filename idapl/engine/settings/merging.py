"""Merges layers of settings into a checked configuration."""

from typing import Any

from idapl.backbone.names import absolute_name
from idapl.config.defaults import SHARED
from idapl.config.setting import Settings
from idapl.config.tree import Config, nest
from idapl.data.benchmarks.cards import find_card
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import all_settings, method_named

_LENGTHS = {"INPUT.SIZE": 2, "INPUT.RRCROP_SCALE": 2, "INPUT.PIXEL_MEAN": 3, "INPUT.PIXEL_STD": 3}


def parsed(layer: Settings) -> dict[str, Any]:
    """The layer with each value in its key's type and usual spelling."""
    known, values = all_settings(), {}
    for key, value in layer.items():
        if key not in known:
            raise unknown("setting", str(key), known)
        values[key] = known[key].parse(key, value)
        if key in _LENGTHS and len(values[key]) != _LENGTHS[key]:
            raise IdaplError(f"{key} must hold {_LENGTHS[key]} numbers, not {values[key]}.")
    if card := find_card(values.get("DATASET.NAME", "")):
        values["DATASET.NAME"] = card.name
    if name := values.get("MODEL.BACKBONE.NAME"):
        values["MODEL.BACKBONE.NAME"] = absolute_name(name)
    if values.get("SEED", 0) < 0:  # a run that cannot be repeated could not be resumed either
        values["SEED"] = 1
    return values


def configure(*layers: Settings) -> Config:
    """The values in effect, with later layers overriding earlier ones.

    Of the TRAINER nodes, only the method's own are kept.
    """
    merged = {"SEED": 1}
    for layer in layers:
        merged |= parsed(layer)
    if not merged.get("TRAINER.NAME"):
        raise IdaplError("Name a trainer, for example --trainer CoOpIDAPL.")
    if not merged.get("MODEL.BACKBONE.NAME"):
        raise IdaplError("Name a backbone, for example --backbone ViT-B/16.")
    method = method_named(str(merged["TRAINER.NAME"]))
    own = SHARED | method.declared_settings
    flat = {key: merged.get(key, setting.default) for key, setting in own.items()}
    if flat["DATASET.TRAIN_ON"] not in method.recipe_files:
        raise IdaplError(f"{method.__name__} does not train on {flat['DATASET.TRAIN_ON']}.")
    flat |= {key: ruling.value for key, ruling in method.overruled(flat).items()}
    cfg = nest(flat)
    cfg.freeze()
    return cfg
