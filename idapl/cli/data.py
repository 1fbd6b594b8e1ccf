"""`idapl data list`, `get` and `check`."""

import logging
from argparse import Namespace
from pathlib import Path

from tabulate import tabulate

from idapl.data.benchmarks.cards import Card, card_of, cards
from idapl.data.benchmarks.downloads import ensure_file, missing, missing_file
from idapl.data.benchmarks.voc_repair import repair
from idapl.errors import IdaplError
from idapl.support.files import data_root
from idapl.support.logs import Console, logging_to


def data(options: Namespace) -> int:
    """Returns the exit code: 1 if anything is missing."""
    root = data_root(options.root)
    if options.action == "list":
        print(tabulate([_row(card, root) for card in cards().values()], headers="keys"))
        return 0
    if not options.names:
        raise IdaplError(f"Name a data set: idapl data {options.action} NAME. See idapl data list.")
    with logging_to(Console(), logging.INFO):
        problems = [_check(card_of(name), root, options.action == "get") for name in options.names]
    return int(any(problems))


def _row(card: Card, root: Path) -> dict[str, object]:
    absent = [download for download in card.files if missing(download, root)]
    if not absent:
        state = "present"
    elif all(download.sources for download in absent):
        state = "to download"
    else:
        state = "needs your copy"
    return {
        "Name": card.id,
        "Classes": card.official["classes"],
        "Test images": card.official["test"],
        f"In {root}": state,
        "Credit": card.credit,
    }


def _check(card: Card, root: Path, download: bool) -> bool:
    """Prints what is wrong, and returns whether anything is."""
    from idapl.data.benchmarks.splits import load_benchmark  # imports torch

    extras = [extra for extra in (card.descriptions, card.synonyms, card.captions) if extra]
    if download:
        for file in repair(card, root):
            print(f"Repaired {file}")
        load_benchmark(card, root)
        for extra in extras:
            ensure_file(extra, root)
    absent = [path for file in card.files for path in missing(file, root)]
    if not absent:
        dataset = load_benchmark(card, root)
        parts = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
        sizes = ", ".join(f"{len(samples):,} {part}" for part, samples in parts.items())
        print(f"{card.name}: {len(dataset.classes)} classes; {sizes} images.")
        print(*dataset.notes or ["The split is the official one."], sep="\n")
        absent = [s.path for part in parts.values() for s in part if not s.path.is_file()]
    absent += [path for extra in extras for path in missing_file(extra, root)]
    for path in absent[:10]:
        print(f"Missing: {path}")
    if absent:
        print(f"{len(absent):,} missing in all. To download: idapl data get {card.id}")
    return bool(absent)
