"""The data set that a configuration asks for, from whichever kind of source."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.config.tree import Config
from idapl.data.benchmarks.cards import cards, find_card
from idapl.data.benchmarks.downloads import ensure_file, is_present
from idapl.data.benchmarks.splits import load_benchmark
from idapl.data.captions.files import read_classes, read_synonyms
from idapl.data.captions.labelling import with_captions
from idapl.data.dataset import Dataset
from idapl.data.descriptions import described
from idapl.data.own.assembly import load_own
from idapl.data.sampling import few_shot, subsample_classes
from idapl.errors import IdaplError, unknown
from idapl.support.files import data_root


def data_argument(data: str | Path, root: str | Path | None) -> str:
    """What a user gave as DATA: a benchmark's name, or else an absolute path."""
    card = find_card(data) if isinstance(data, str) else None
    if not card:
        return str(Path(data).absolute()) if isinstance(data, Path) or Path(data).exists() else data
    if Path(data).is_dir() and data_root(root).resolve() != Path.cwd():
        other = card.name if card.name != data else card.id
        raise IdaplError(
            f"{data} is both a folder here and a benchmark. Write ./{data} for the folder, or "
            f"{other} for the benchmark."
        )
    return card.name


def load_images(
    cfg: Config, multi_label: bool | None, known: Sequence[Category] = (), with_train: bool = False
) -> Dataset:
    """DATASET.NAME is a benchmark, a folder or a CSV file.

    Training images that a benchmark keeps apart are downloaded only `with_train`.
    """
    name = cfg.DATASET.NAME
    if card := find_card(name):
        root = data_root(cfg.DATASET.ROOT)
        dataset = load_benchmark(card, root, with_train or is_present(card, root))
    elif name and Path(name).exists():
        dataset = load_own(Path(name), multi_label, known)
    elif "/" in name or Path(name).suffix:
        raise IdaplError(f"{name}: no such folder or file.")
    else:
        raise unknown("folder, file or data set", name, cards())
    if multi_label is False and dataset.multi_label:
        raise IdaplError(f"{dataset.name} has several labels an image; this method gives one.")
    return dataclasses.replace(dataset, multi_label=bool(multi_label) or dataset.multi_label)


def load_for_training(cfg: Config, multi_label: bool | None) -> Dataset:
    node = cfg.DATASET
    known = read_classes(Path(node.CLASSES)) if node.CLASSES else []
    if node.NAME or node.TRAIN_ON == "images":
        dataset = load_images(cfg, multi_label, known, with_train=node.TRAIN_ON == "images")
    elif known:
        dataset = Dataset(Path(node.CAPTIONS).stem, known, multi_label=True, as_displayed=True)
    else:
        raise IdaplError("Training on captions needs a file of class names: give --classes FILE.")
    if node.TRAIN_ON == "captions":
        return selected(_captioned(dataset, cfg), cfg)
    return selected(few_shot(dataset, node.NUM_SHOTS, cfg.SEED), cfg)


def selected(dataset: Dataset, cfg: Config) -> Dataset:
    """Every TEST.EVERY-th test image of the whole list, and then the classes asked for."""
    thinned = {cfg.TEST.SPLIT: getattr(dataset, cfg.TEST.SPLIT)[:: cfg.TEST.EVERY]}
    dataset = dataclasses.replace(dataset, **thinned)
    return subsample_classes(dataset, cfg.DATASET.SUBSAMPLE_CLASSES)


def with_descriptions(dataset: Dataset, cfg: Config) -> Dataset:
    """From the user's file, else from the benchmark's own."""
    if cfg.DATASET.DESCRIPTIONS:
        return described(dataset, Path(cfg.DATASET.DESCRIPTIONS))
    card = find_card(cfg.DATASET.NAME)
    if card and card.descriptions:
        file = ensure_file(card.descriptions, data_root(cfg.DATASET.ROOT))
        return described(dataset, file, complete=True)
    return dataset


def _captioned(dataset: Dataset, cfg: Config) -> Dataset:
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
        return with_captions(dataset, Path(node.CAPTIONS), synonyms)
    if not (card and card.captions):
        raise IdaplError(f"{dataset.name} comes with no captions. Set DATASET.CAPTIONS to a file.")
    file = ensure_file(card.captions, data_root(node.ROOT))
    # COCO's 2017 training captions describe most of its 2014 test images. Those are left out.
    tested = {int(sample.path.stem[-12:]) for sample in dataset.test if card.captions_of_own_images}
    return with_captions(dataset, file, synonyms, card.captions_per_class, tested)


def _line_of(category: Category, lines: list[list[str]]) -> list[str]:
    def squeezed(term: str) -> str:
        return normalised(term).replace(" ", "")

    return next((ts for ts in lines if squeezed(category.name) in map(squeezed, ts)), [])
