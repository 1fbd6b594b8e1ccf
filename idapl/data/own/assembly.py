"""From a folder or a CSV file to a data set."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import content_digests
from idapl.data.own.entries import Entry
from idapl.data.own.folders import read_folder
from idapl.data.own.tables import read_table
from idapl.errors import IdaplError

HELD_OUT = 0.2


def load_own(path: Path, multi_label: bool | None, known: Sequence[Category] = ()) -> Dataset:
    """`multi_label` None follows the data. With `known`, any other label is an error."""
    skipped: list[Path] = []
    if path.is_dir():
        (rows, skipped), several = read_folder(path), False
    else:
        rows, several = read_table(path)
    if multi_label is None:
        multi_label = several and any(len(row.names) != 1 for row in rows)
    classes = list(known) or _classes(rows)
    labels = {normalised(t): n for n, c in enumerate(classes) for t in (c.name, c.key)}
    for row in rows:
        if not multi_label and len(row.names) != 1:
            raise IdaplError(f"{row.origin}: this method needs exactly one label an image.")
        if not several and not row.names:
            raise IdaplError(f"{row.origin}: the label is empty.")
        if strays := [name for name in row.names if normalised(name) not in labels]:
            raise IdaplError(f"{row.origin}: {strays[0]!r} is not one of the classes.")

    # Decoding reports a bad image before any training. Going by the pixels makes the order, and
    # so the result, the same whatever the files are called and however they were saved.
    digests = content_digests([row.path for row in rows], as_displayed=True)
    images: dict[str, dict[str, Sample]] = {"test": {}, "val": {}, "train": {}}
    for row, digest in zip(rows, digests, strict=True):
        sample = Sample(row.path, tuple(sorted({labels[normalised(n)] for n in row.names})))
        twin = images[row.part].setdefault(digest, sample)
        if multi_label:  # a table may give each of an image's labels a row of its own
            images[row.part][digest] = twin._replace(labels=tuple(sorted({*twin[1], *sample[1]})))
        elif twin.labels != sample.labels:
            raise IdaplError(
                f"{row.origin}: {row.path} is the same image as {twin.path}, in another class."
            )
    for digest in images["test"]:  # a test image must not be trained on, nor choose an epoch
        images["train"].pop(digest, None)
        images["val"].pop(digest, None)

    test, val, train = ([part[key] for key in sorted(part)] for part in images.values())
    name = path.resolve().stem
    dataset = Dataset(name, classes, train, val, test, multi_label=multi_label, as_displayed=True)
    if repeats := len(rows) - len(train) - len(val) - len(test):
        dataset = dataset.noting(f"{repeats} repeated images count once.")
    if skipped:
        dataset = dataset.noting(
            f"Passed over {len(skipped)} files that are no images of a class, such as {skipped[0]}."
        )
    return dataset if test else _hold_out(dataset)


def _classes(rows: list[Entry]) -> list[Category]:
    spellings = sorted({name for row in rows for name in row.names}, reverse=True)
    by_key = {category.key: category for category in map(Category.named, spellings)}
    return [by_key[key] for key in sorted(by_key)]


def _hold_out(dataset: Dataset) -> Dataset:
    """A fifth of each class, the same for every seed. A class's only image stays for training."""
    groups: dict[tuple[int, ...], list[Sample]] = {}
    for sample in dataset.train:
        groups.setdefault(() if dataset.multi_label else sample.labels, []).append(sample)
    test = {
        sample
        for group in groups.values()
        for sample in group[: min(math.ceil(len(group) * HELD_OUT), len(group) - 1)]
    }
    return dataclasses.replace(
        dataset,
        train=[sample for sample in dataset.train if sample not in test],
        test=[sample for sample in dataset.train if sample in test],
        held_out=True,
    )
