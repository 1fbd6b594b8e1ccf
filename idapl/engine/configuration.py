"""Builds a run's configuration, and reads the backbone and the preprocessing off it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from idapl.backbone.clip import Clip, load_clip
from idapl.backbone.names import absolute_name
from idapl.config.defaults import INCIDENTAL, SHARED
from idapl.config.tree import Config, flatten, nest, read_yaml
from idapl.data.benchmarks.cards import find_card
from idapl.data.images import Preprocessing
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import METHODS, method_named
from idapl.support.files import shipped

SETTINGS = SHARED | {key: s for method in METHODS.values() for key, s in method.settings.items()}
_LENGTHS = {"INPUT.SIZE": 2, "INPUT.RRCROP_SCALE": 2, "INPUT.PIXEL_MEAN": 3, "INPUT.PIXEL_STD": 3}
_PER_RUN = {"SEED", "DATASET.NUM_SHOTS", "DATASET.SUBSAMPLE_CLASSES"}

Settings = Mapping[str, Any]  # by dotted key


def configure(*layers: Settings) -> Config:
    """Later layers override earlier ones. Of the TRAINER nodes, only the method's own are kept."""
    flat = {key: setting.default for key, setting in SETTINGS.items()}
    for layer in layers:
        for key, value in layer.items():
            if key not in SETTINGS:
                raise unknown("setting", key, SETTINGS)
            flat[key] = SETTINGS[key].parse(key, value)
    for key, length in _LENGTHS.items():
        if len(flat[key]) != length:
            raise IdaplError(f"{key} must hold {length} numbers, not {flat[key]}.")
    method = method_named(flat["TRAINER.NAME"])
    if flat["DATASET.TRAIN_ON"] not in method.recipes:
        raise IdaplError(f"{method.__name__} does not train on {flat['DATASET.TRAIN_ON']}.")
    if not flat["MODEL.BACKBONE.NAME"]:
        raise IdaplError("Name a backbone, for example --backbone ViT-B/16.")
    if flat["SEED"] < 0:  # a run that cannot be repeated could not be resumed either
        flat["SEED"] = 1
    if card := find_card(flat["DATASET.NAME"]):
        flat["DATASET.NAME"] = card.name
    flat["MODEL.BACKBONE.NAME"] = absolute_name(flat["MODEL.BACKBONE.NAME"])
    cfg = nest({key: flat[key] for key in SHARED | method.settings})
    cfg.freeze()
    return cfg


def recipe_files(method: str) -> dict[str, Path]:
    return {
        path.stem: path for path in sorted(shipped("configs").glob(f"trainers/{method}/*.yaml"))
    }


def recipe_ending(method: str, suffix: str) -> str | None:
    """The method's recipe for a special protocol, such as `_cross_datasets`, if it has one."""
    return next((name for name in recipe_files(method) if suffix and name.endswith(suffix)), None)


def recipe(method: str, name: str | Path | None = None, train_on: str = "images") -> dict[str, Any]:
    """A YAML file, or one of the method's own by name; by default its published recipe."""
    recipes = method_named(method).recipes
    if train_on not in recipes:
        raise IdaplError(f"{method} does not train on {train_on}.")
    files = recipe_files(method)
    name = str(name or recipes[train_on])
    if name not in files and not Path(name).is_file():
        raise unknown(f"file or recipe of {method}", name, files)
    return read_yaml(files.get(name) or Path(name)) | {"TRAINER.NAME": method}


def with_card(base: Settings, overrides: Settings) -> Settings:
    """A recipe for captions, with what the data set's card changes in it."""
    cfg = configure(base, overrides)
    card = find_card(cfg.DATASET.NAME) if cfg.DATASET.TRAIN_ON == "captions" else None
    return {**base, **card.settings} if card else base


def configure_recipe(base: Settings, overrides: Settings) -> Config:
    """A recipe adapted to the data set's card and to a change of backbone, then overridden."""
    base = with_card(base, overrides)
    cfg = configure(base, overrides)
    if base.get("MODEL.BACKBONE.NAME") == cfg.MODEL.BACKBONE.NAME:
        return cfg
    clip = backbone(cfg)
    fitted: dict[str, Any] = {
        "INPUT.PIXEL_MEAN": clip.description.mean,
        "INPUT.PIXEL_STD": clip.description.std,
    }
    if SHARED["INPUT.SIZE"].default == cfg.INPUT.SIZE:  # not where the recipe asks for another
        fitted["INPUT.SIZE"] = (clip.description.image_size,) * 2
    return configure(base, fitted, overrides)


def changes_from_recipe(cfg: Config) -> dict[str, Any]:
    """How `cfg` departs from its method's default recipe, but for seed, shots and class half."""
    published = flatten(configure(recipe(cfg.TRAINER.NAME, train_on=cfg.DATASET.TRAIN_ON)))
    ignored = INCIDENTAL - {"MODEL.BACKBONE.NAME"} | _PER_RUN
    # A benchmark's own text, replaced by the user's. The file's name is enough to tell a reader.
    files = ("DESCRIPTIONS", "CAPTIONS", "SYNONYMS") if find_card(cfg.DATASET.NAME) else ()
    replaced = {f"DATASET.{key}": Path(cfg.DATASET[key]).name for key in files if cfg.DATASET[key]}
    return replaced | {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in flatten(cfg).items()
        if key not in ignored and not key.endswith(".PREC") and value != published[key]
    }


def backbone(cfg: Config) -> Clip:
    device = "cuda" if cfg.USE_CUDA and torch.cuda.is_available() else "cpu"
    precision = cfg.MODEL.PRECISION
    if precision == "auto":
        full = any(key.endswith(".PREC") and value == "fp32" for key, value in flatten(cfg).items())
        precision = "fp32" if full or device == "cpu" else "fp16"
    return load_clip(cfg.MODEL.BACKBONE.NAME, device, precision)


def preprocessing(cfg: Config, clip: Clip, training: bool = False) -> Preprocessing:
    node, size = cfg.INPUT, cfg.INPUT.SIZE[0]
    # Dense methods may ask for a finer grid; towers of our own can resize their positions for it.
    resizable = method_named(cfg.TRAINER.NAME).multi_label is not False and size % 32 == 0
    fits = size == clip.description.image_size or (resizable and clip.description.resizable)
    if (size, size) != node.SIZE or not fits:
        own = clip.description.image_size
        raise IdaplError(f'{clip.name} needs INPUT.SIZE "({own}, {own})".')
    normalize = "normalize" in node.TRANSFORMS
    cropped = training and "random_resized_crop" in node.TRANSFORMS
    return Preprocessing(
        size=size,
        interpolation=node.INTERPOLATION,
        mean=node.PIXEL_MEAN if normalize else (0.0,) * 3,
        std=node.PIXEL_STD if normalize else (1.0,) * 3,
        stretch=not cropped if training else node.STRETCH,  # as Dassl does without a crop
        crop_area=node.RRCROP_SCALE if cropped else None,
        flip=training and "random_flip" in node.TRANSFORMS,
    )
