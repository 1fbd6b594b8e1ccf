"""The data set that a configuration asks for, from whichever kind of source."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.config.defaults import SHARED
from idapl.config.tree import Config
from idapl.data.benchmarks.cards import cards, find_card
from idapl.data.benchmarks.downloads import ensure_file
from idapl.data.benchmarks.splits import load_benchmark
from idapl.data.captions.files import read_classes, read_synonyms
from idapl.data.captions.labelling import with_captions
from idapl.data.dataset import Dataset
from idapl.data.descriptions import Readable, described
from idapl.data.own.assembly import MULTI_LABEL_HINT, load_own
from idapl.data.own.entries import Options
from idapl.data.sampling import few_shot, subsample_classes
from idapl.errors import IdaplError, unknown
from idapl.support.arguments import PathLike, as_path
from idapl.support.escaping import printable
from idapl.support.files import data_root

_OWN_DATA_KEYS = ("IMAGES", "COLUMNS", "SKIP_UNREADABLE")


def data_argument(data: PathLike, root: PathLike | None) -> str:
    """What a user gave as DATA: a benchmark's name, or else an absolute path."""
    path = as_path(data, "data")
    card = find_card(data) if isinstance(data, str) else None
    if not card:
        return data if isinstance(data, str) and not path.exists() else str(path.absolute())
    if path.is_dir() and data_root(root).resolve() != Path.cwd():
        other = card.name if card.name != data else card.id
        raise IdaplError(
            f"{data} is both a folder here and a benchmark. Write ./{data} for the folder, or "
            f"{other} for the benchmark."
        )
    return card.name


def load_images(
    cfg: Config,
    multi_label: bool | None,
    known: Sequence[Category] = (),
    with_train: bool = False,
    expected: Sequence[Category] = (),
) -> Dataset:
    """DATASET.NAME is a benchmark, a folder or a table.

    A user's labels must be among the `known` classes, if any are given. `expected` classes only
    settle doubts, such as which level of folders holds the classes. Training images that a
    benchmark keeps apart are downloaded only `with_train`.
    """
    name = cfg.DATASET.NAME
    if card := find_card(name):
        _refuse_changes(cfg, _OWN_DATA_KEYS, f"{card.name} is a benchmark")
        root = data_root(cfg.DATASET.ROOT)
        dataset = load_benchmark(card, root, with_train)
    elif name and Path(name).exists():
        dataset = load_own(Path(name), multi_label, known, _options(cfg, expected))
    elif "/" in name or Path(name).suffix or Path(name).is_symlink():
        raise IdaplError(f"{name}: no such folder or file.")
    else:
        raise unknown("folder, file or data set", name, cards())
    if multi_label is False and dataset.multi_label:
        raise IdaplError(
            f"{dataset.name} has several labels an image, and the method gives one. "
            f"{MULTI_LABEL_HINT}"
        )
    return dataclasses.replace(dataset, multi_label=bool(multi_label) or dataset.multi_label)


def load_for_training(cfg: Config, multi_label: bool | None, readable: Readable = str) -> Dataset:
    """The shots or captions to train on, and the images to test on."""
    node, known = cfg.DATASET, _listed_classes(cfg)
    if node.NAME or not (node.CAPTIONS or (known and multi_label)):
        dataset = load_images(cfg, multi_label, known, with_train=node.TRAIN_ON == "images")
    elif known:
        _refuse_changes(cfg, _OWN_DATA_KEYS, "no images are given")
        name = printable(Path(node.CAPTIONS or node.CLASSES).stem)
        dataset = Dataset(name, known, multi_label=True, as_displayed=True)
    else:
        raise IdaplError("Training on captions needs a file of class names: give --classes FILE.")
    if node.HOLD_OUT and not dataset.held_out:
        _refuse_changes(cfg, ["HOLD_OUT"], f"nothing is held out of {dataset.name}")
    if node.TRAIN_ON == "captions":
        return selected(_captioned(dataset, cfg, readable), cfg)
    return selected(few_shot(dataset, node.NUM_SHOTS, cfg.SEED), cfg)


def selected(dataset: Dataset, cfg: Config) -> Dataset:
    """Every TEST.EVERY-th test image of the whole list, and then the classes asked for."""
    return subsample_classes(thinned(dataset, cfg), cfg.DATASET.SUBSAMPLE_CLASSES)


def thinned(dataset: Dataset, cfg: Config) -> Dataset:
    """With every TEST.EVERY-th image of the part that is scored."""
    part = cfg.TEST.SPLIT
    return dataclasses.replace(dataset, **{part: getattr(dataset, part)[:: cfg.TEST.EVERY]})


def with_descriptions(dataset: Dataset, cfg: Config, readable: Readable = str) -> Dataset:
    """From the user's file, else from the benchmark's own."""
    if cfg.DATASET.DESCRIPTIONS:
        return described(dataset, Path(cfg.DATASET.DESCRIPTIONS), readable=readable)
    card = find_card(cfg.DATASET.NAME)
    if card and card.descriptions:
        file = ensure_file(card.descriptions, data_root(cfg.DATASET.ROOT))
        return described(dataset, file, complete=True, readable=readable)
    return dataset


def _listed_classes(cfg: Config) -> list[Category]:
    return read_classes(Path(cfg.DATASET.CLASSES)) if cfg.DATASET.CLASSES else []


def _options(cfg: Config, expected: Sequence[Category]) -> Options:
    node = cfg.DATASET
    if len(node.COLUMNS) not in (0, 2) or len({*map(normalised, node.COLUMNS)}) == 1:
        raise IdaplError("DATASET.COLUMNS takes two headings: the path's and the label's.")
    return Options(
        images=Path(node.IMAGES) if node.IMAGES else None,
        columns=tuple(node.COLUMNS),
        class_keys=frozenset(normalised(text) for c in expected for text in (c.name, c.key)),
        skip_unreadable=node.SKIP_UNREADABLE,
        hold_out=0 if cfg.TEST.NO_TEST else node.HOLD_OUT,
        shots=node.NUM_SHOTS if node.SHOTS_FIRST else -1,
        val_may_test=cfg.TEST.FINAL_MODEL != "best_val",
    )


def _refuse_changes(cfg: Config, keys: Sequence[str], reason: str) -> None:
    for key in keys:
        if cfg.DATASET[key] and cfg.DATASET[key] != SHARED[f"DATASET.{key}"].default:
            raise IdaplError(f"DATASET.{key} would have no effect, because {reason}.")


def _captioned(dataset: Dataset, cfg: Config, readable: Readable) -> Dataset:
    """With the user's captions and synonyms, else with the benchmark's own."""
    node, card = cfg.DATASET, find_card(cfg.DATASET.NAME)
    synonyms: list[list[str]] = [[] for _ in dataset.classes]
    if node.SYNONYMS:
        synonyms = read_synonyms(Path(node.SYNONYMS), dataset.classes)
    elif card and card.synonyms:
        lines = read_synonyms(ensure_file(card.synonyms, data_root(node.ROOT)))
        if len(lines) == len(dataset.classes):  # its own dictionary: first terms are the names
            pairs = zip(dataset.classes, lines, strict=True)
            classes = [dataclasses.replace(category, name=terms[0]) for category, terms in pairs]
            dataset, synonyms = dataclasses.replace(dataset, classes=classes), lines
        else:  # VOC borrows the lines of COCO's that hold its names
            synonyms = [_line_of(category, lines) for category in dataset.classes]
    if node.CAPTIONS:
        return with_captions(dataset, Path(node.CAPTIONS), synonyms, readable=readable)
    if not (card and card.captions):
        raise IdaplError(f"{dataset.name} comes with no captions. Set DATASET.CAPTIONS to a file.")
    file = ensure_file(card.captions, data_root(node.ROOT))
    # COCO's 2017 training captions describe most of its 2014 test images. Those are left out.
    tested = {int(sample.path.stem[-12:]) for sample in dataset.test if card.captions_of_own_images}
    return with_captions(dataset, file, synonyms, card.captions_per_class, tested, readable)


def _line_of(category: Category, lines: list[list[str]]) -> list[str]:
    def squeezed(term: str) -> str:
        return normalised(term).replace(" ", "")

    return next((ts for ts in lines if squeezed(category.name) in map(squeezed, ts)), [])
