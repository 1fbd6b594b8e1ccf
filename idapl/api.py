"""The Python interface. The command line is a thin layer over it."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from idapl.classifier import Classifier, PathLike
from idapl.data.benchmarks.cards import find_card
from idapl.data.captions.files import CAPTION_SUFFIXES
from idapl.data.sources import data_argument, load_images
from idapl.engine import runs
from idapl.engine.configuration import configure, configure_recipe, recipe
from idapl.engine.models.ensemble import fit_ensemble
from idapl.engine.models.model import Model
from idapl.engine.models.saving import MODEL_FILE, load_model, portable_settings, save_model
from idapl.engine.run_folder import RESULTS_FILE, locked
from idapl.errors import IdaplError
from idapl.methods.registry import method_named
from idapl.support.files import read_json
from idapl.support.logs import Console, logging_to

DEFAULT_METHOD = "IDAPLPlus"


def train(
    data: PathLike,
    out: PathLike,
    *,
    method: str | None = None,
    shots: int | None = None,
    seed: int | None = None,
    backbone: PathLike | None = None,
    descriptions: PathLike | None = None,
    classes: PathLike | None = None,
    synonyms: PathLike | None = None,
    config: PathLike | None = None,
    root: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Classifier:
    """Trains on a folder, a CSV file, a benchmark or a file of captions, and tests the result.

    Repeating the call resumes an unfinished run and returns a finished one as it is. `shots`
    defaults to all of your own images, and to 16 of a single-label benchmark's. `settings` takes
    any dotted key, such as `{"OPTIM.MAX_EPOCH": 20}`.
    """
    name = data_argument(data, root)
    card, is_captions = find_card(name), Path(name).suffix.casefold() in CAPTION_SUFFIXES
    if not card and Path(out).resolve().is_relative_to(Path(name).resolve()):
        raise IdaplError(f"{out} lies inside the data, where it would pass for a class.")
    method = method or ("TaIDPT" if is_captions else DEFAULT_METHOD)
    captioned = card and card.captions and "captions" in method_named(method).recipes
    train_on = "captions" if is_captions or (captioned and shots is None) else "images"
    train_on = (settings or {}).get("DATASET.TRAIN_ON", train_on)
    if shots is None and card and not card.multi_label:
        shots = 16
    if shots == 0:
        raise IdaplError("Shots must be 1 or more, or -1 for all. ZeroshotCLIP needs none.")
    options = {
        "DATASET.CAPTIONS" if is_captions else "DATASET.NAME": name,
        "OUTPUT_DIR": out,
        "DATASET.NUM_SHOTS": shots,
        "SEED": seed,
        "MODEL.BACKBONE.NAME": backbone,
        "DATASET.DESCRIPTIONS": descriptions,
        "DATASET.CLASSES": classes,
        "DATASET.SYNONYMS": synonyms,
        "DATASET.ROOT": root,
    }
    given = {key: value for key, value in options.items() if value is not None}
    with logging_to(Console(), logging.INFO) if verbose else contextlib.nullcontext():
        base = recipe(method, config, train_on)
        if config and Path(config).is_file():  # a user's file need only say what differs
            base = recipe(method, None, train_on) | base
        cfg = configure_recipe(base, {**given, **(settings or {})})
        model, results = runs.train(cfg)
    return Classifier(model, Path(out), results)


def load(
    run: PathLike, *, backbone: PathLike | None = None, settings: Mapping[str, Any] | None = None
) -> Classifier:
    """Opens a run's folder or its model file. `backbone` says where its CLIP weights are now."""
    moved = {} if backbone is None else {"MODEL.BACKBONE.NAME": backbone}
    model = load_model(Path(run), {**moved, **(settings or {})})
    folder = Path(run) if Path(run).is_dir() else Path(run).parent
    has_results = Path(run).is_dir() and (folder / RESULTS_FILE).is_file()
    return Classifier(model, folder, read_json(folder / RESULTS_FILE) if has_results else {})


def ensemble(
    first: PathLike,
    second: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    weight: float = 0.6,
    root: PathLike | None = None,
) -> Classifier:
    """Joins two multi-label runs as weight × first + (1 − weight) × second.

    Score ranges and thresholds are fitted on the training images of `data`.
    """
    one, other = load_model(Path(first)), load_model(Path(second))
    if not (isinstance(one, Model) and isinstance(other, Model)):
        raise IdaplError("An ensemble cannot be part of another.")
    where = {"DATASET.NAME": data_argument(data, root), "DATASET.ROOT": root or ""}
    dataset = load_images(configure(portable_settings(one), where), True, one.classes)
    joined = fit_ensemble(one, other, weight, dataset)
    with locked(Path(out)):
        file = Path(out) / MODEL_FILE
        if file.exists() and load_model(file).fingerprint() != joined.fingerprint():
            raise IdaplError(f"{out} holds a different model. Choose another output folder.")
        save_model(joined, file)
    return Classifier(joined, Path(out), {})
