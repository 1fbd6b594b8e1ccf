"""The Python interface. The command line is a thin layer over it."""

import contextlib
import logging
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from idapl.backbone.names import without_directories
from idapl.backbone.sources import names_backbone
from idapl.categories import named_classes, resolve
from idapl.classifier import Classifier
from idapl.config.tree import flatten
from idapl.data.captions.files import CAPTION_SUFFIXES
from idapl.data.own.staging import Data, on_disk
from idapl.data.sources import data_argument, load_images
from idapl.engine import runs
from idapl.engine.evaluation.results import Results
from idapl.engine.models.ensemble import fit_ensemble
from idapl.engine.models.model import Model
from idapl.engine.models.renaming import rename_classes
from idapl.engine.models.saving import MODEL_FILE, load_model, save_model
from idapl.engine.placement import require_apart
from idapl.engine.run_folder import TRAINING_FILES, locked, read_results, require_ours
from idapl.engine.settings.choosing import training_request, zero_shot_request
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.testing import OF_THE_TEST, split_for_testing
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path, expect, system_errors_explained
from idapl.support.logs import Console, logging_to


@system_errors_explained()
def train(
    data: Data,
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

    `data` may also be a pair of images and their labels, or a DataFrame with a table's columns.
    A file of class names alone gives a model that tags images without any training.

    Repeating the call resumes an unfinished run and returns a finished one as it is. Another run
    in `out` is an error or, with `overwrite`, is replaced once the new one is complete. `shots`
    defaults to all of your own images, and to 16 of a single-label benchmark's. `settings` takes
    any dotted key, such as `{"OPTIM.MAX_EPOCH": 20}`.
    """
    expect(method, str | None, "method", "a method's name")
    expect(settings, Mapping | None, "settings", "a dictionary")
    if isinstance(out, Iterable) and not isinstance(out, str | bytes):
        raise IdaplError('out must be a path. For labels, write train((images, labels), "run").')
    arguments = {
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
    _add_settings(given, settings or {})
    shown = logging_to(Console(), logging.INFO) if verbose else contextlib.nullcontext()
    with on_disk(data, given) as source, shown:
        name = data_argument(source, root)
        is_captions = source is data and Path(name).suffix.casefold() in CAPTION_SUFFIXES
        _add_settings(given, {"DATASET.CAPTIONS" if is_captions else "DATASET.NAME": name})
        request = training_request(given, config, overwrite)
        cfg = request.config()
        notes = request.notes(cfg)
        model, results = runs.train(cfg, notes=notes, overwrite=overwrite, reporting=True)
    return Classifier(model, Path(cfg.OUTPUT_DIR), results)


def _add_settings(given: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in parsed(more).items():
        if given.setdefault(key, value) != value:
            raise IdaplError(f"{key} is given twice: as {given[key]!r} and as {value!r}.")


@system_errors_explained()
def zero_shot(
    classes: Sequence[str],
    backbone: PathLike | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
) -> Classifier:
    """A classifier from class names alone. The backbone is by default that of `train`."""
    expect(settings, Mapping | None, "settings", "a dictionary")
    categories = named_classes(classes)
    categories = resolve(categories, categories[:1])  # refuses a name that is listed twice
    if len(categories) < 2:
        raise IdaplError("Give two classes or more: every image gets the best of them.")
    given = parsed({} if backbone is None else {"MODEL.BACKBONE.NAME": backbone})
    _add_settings(given, settings or {})
    cfg = zero_shot_request(given).config()
    record = {"method": cfg.TRAINER.NAME, "backbone": without_directories(cfg.MODEL.BACKBONE.NAME)}
    model = Model(cfg, categories, record)
    model.check()
    return Classifier(model, None, Results())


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
    if names_backbone(os.fspath(run)):
        raise IdaplError(
            f"{run} is a backbone, not a run. `idapl predict` and `idapl export` take one with "
            "--classes, and so does idapl.zero_shot."
        )
    model = load_model(path, changes)
    if not path.is_dir():
        return Classifier(model, path.parent, Results())
    results = read_results(path)
    return Classifier(model, path, Results(results, folder=str(path)) if results else Results())


@system_errors_explained()
def rename(
    run: PathLike, names: Mapping[str, str], *, backbone: PathLike | None = None
) -> Classifier:
    """Renames classes in a saved model, from each key of `names` to its value. No score changes."""
    expect(names, Mapping, "names", "a dictionary from old names to new ones")
    for name in names.values():
        expect(name, str, "A new name", "text")
    rename_classes(as_path(run, "run"), names, backbone)
    return load(run, backbone=backbone)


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
