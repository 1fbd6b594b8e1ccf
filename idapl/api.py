"""The Python interface. The command line is a thin layer over it."""

import contextlib
import logging
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from idapl.classifier import Classifier
from idapl.config.tree import flatten
from idapl.data.captions.files import CAPTION_SUFFIXES
from idapl.data.sources import data_argument, load_images
from idapl.engine import runs
from idapl.engine.evaluation.results import Results
from idapl.engine.models.ensemble import fit_ensemble
from idapl.engine.models.model import Model
from idapl.engine.models.saving import MODEL_FILE, load_model, save_model
from idapl.engine.placement import require_apart
from idapl.engine.run_folder import TRAINING_FILES, locked, read_results, require_ours
from idapl.engine.settings.choosing import training_request
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.testing import OF_THE_TEST, split_for_testing
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path, expect, system_errors_explained
from idapl.support.logs import Console, logging_to


@system_errors_explained()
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
    overwrite: bool = False,
    verbose: bool = True,
) -> Classifier:
    """Trains on a folder, a table, a benchmark or a file of captions, and tests the result.

    A file of class names alone gives a model that tags images without any training.

    Repeating the call resumes an unfinished run and returns a finished one as it is. Another run
    in `out` is an error or, with `overwrite`, is replaced once the new one is complete. `shots`
    defaults to all of your own images, and to 16 of a single-label benchmark's. `settings` takes
    any dotted key, such as `{"OPTIM.MAX_EPOCH": 20}`.
    """
    expect(method, str | None, "method", "a method's name")
    expect(settings, Mapping | None, "settings", "a dictionary")
    name = data_argument(data, root)
    is_captions = Path(name).suffix.casefold() in CAPTION_SUFFIXES
    arguments = {
        "DATASET.CAPTIONS" if is_captions else "DATASET.NAME": name,
        "OUTPUT_DIR": as_path(out, "out"),
        "TRAINER.NAME": method,
        "DATASET.NUM_SHOTS": shots,
        "SEED": seed,
        "MODEL.BACKBONE.NAME": backbone,
        "DATASET.DESCRIPTIONS": descriptions,
        "DATASET.CLASSES": classes,
        "DATASET.SYNONYMS": synonyms,
        "DATASET.ROOT": root,
    }
    given = parsed({key: value for key, value in arguments.items() if value is not None})
    for key, value in parsed(settings or {}).items():
        if given.setdefault(key, value) != value:
            raise IdaplError(f"{key} is given twice: as {given[key]!r} and as {value!r}.")
    with logging_to(Console(), logging.INFO) if verbose else contextlib.nullcontext():
        request = training_request(given, config, overwrite)
        cfg = request.config()
        notes = request.notes(cfg)
        model, results = runs.train(cfg, notes=notes, overwrite=overwrite, reporting=True)
    return Classifier(model, Path(cfg.OUTPUT_DIR), results)


@system_errors_explained()
def load(
    run: PathLike, *, backbone: PathLike | None = None, settings: Mapping[str, Any] | None = None
) -> Classifier:
    """Opens a run's folder or its model file.

    `backbone` says where its CLIP weights are now. `settings` may change the device, the precision
    and the method's scoring settings.
    """
    expect(settings, Mapping | None, "settings", "a dictionary")
    path, changes = as_path(run, "run"), dict(settings or {})
    if misplaced := changes.keys() & OF_THE_TEST:
        raise IdaplError(f"{min(misplaced)} is about one evaluation. Give it to `evaluate`.")
    if backbone is not None:
        changes["MODEL.BACKBONE.NAME"] = backbone
    model = load_model(path, changes)
    if not path.is_dir():
        return Classifier(model, path.parent, Results())
    results = read_results(path)
    return Classifier(model, path, Results(results, folder=str(path)) if results else Results())


@system_errors_explained()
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
    expect(weight, numbers.Real, "weight", "a number")
    folder = as_path(out, "out")
    one, other = load_model(as_path(first, "first")), load_model(as_path(second, "second"))
    if not (isinstance(one, Model) and isinstance(other, Model)):
        raise IdaplError("An ensemble cannot be part of another.")
    where = {"DATASET.NAME": data_argument(data, root), "DATASET.ROOT": root or ""}
    cfg = configure(flatten(one.cfg), split_for_testing(where | {"OUTPUT_DIR": folder})[1])
    dataset = load_images(cfg, True, one.classes, with_train=True)
    require_apart(cfg, dataset)
    require_ours(folder, TRAINING_FILES)
    joined = fit_ensemble(one, other, float(weight), dataset)
    with locked(folder):
        file = folder / MODEL_FILE
        if file.exists() and load_model(file).fingerprint() != joined.fingerprint():
            raise IdaplError(f"{out} holds a different model. Choose another output folder.")
        save_model(joined, file)
    return Classifier(joined, folder, Results())
