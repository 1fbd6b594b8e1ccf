"""Sentences that describe each class, and replacement names, from files keyed by class."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from idapl.categories import Category, normalised
from idapl.data.dataset import Dataset
from idapl.errors import IdaplError
from idapl.support.files import read_json
from idapl.support.torch_archives import read_archive

CODE_NAMES = "codes"  # in place of a file of names: call the classes 00, 01, ...


def described(dataset: Dataset, path: Path, complete: bool = False) -> Dataset:
    """`complete` is for a benchmark's own file: it may hold other classes, but must miss none."""
    entries = _read(path)
    classes = [
        dataclasses.replace(category, descriptions=_lookup(entries, category))
        for category in dataset.classes
    ]
    missing = [category.name for category in classes if not category.descriptions]
    if missing and (complete or len(missing) == len(classes)):
        raise IdaplError(f"{path} has no description of {_listed(missing)}.")
    dataset = dataclasses.replace(dataset, classes=classes)
    if missing:
        dataset = dataset.noting(f"{path} has no description of {_listed(missing)}.")
    return dataset if complete else _noting_strays(dataset, path, entries)


def renamed(dataset: Dataset, source: str) -> Dataset:
    """The same classes, under the names in a JSON file or under code names."""
    if source == CODE_NAMES:
        names = [f"{number:02}" for number in range(len(dataset.classes))]
    else:
        entries = _read(Path(source))
        if several := [key for key, texts in entries.items() if len(texts) != 1]:
            raise IdaplError(f"{source}: give exactly one name for {_listed(several)}.")
        if not any(_lookup(entries, category) for category in dataset.classes):
            raise IdaplError(f"{source} names none of the classes of {dataset.name}.")
        dataset = _noting_strays(dataset, Path(source), entries)
        names = [(_lookup(entries, c) or (c.name,))[0] for c in dataset.classes]
    classes = [dataclasses.replace(c, name=n) for c, n in zip(dataset.classes, names, strict=True)]
    return dataclasses.replace(dataset, classes=classes)


class _Pairs(list):
    """A JSON object whose repeated keys have not overwritten each other."""


def _read(path: Path) -> dict[str, tuple[str, ...]]:
    pairs: Any
    if path.suffix == ".pt":
        pairs = read_archive(path).items()
    elif not isinstance(pairs := read_json(path, object_pairs_hook=_Pairs), _Pairs):
        raise IdaplError(f'{path}: expected an object such as {{"cat": ["A cat has whiskers."]}}.')
    entries: dict[str, tuple[str, ...]] = {}
    for key, value in pairs:
        texts = [value] if isinstance(value, str) else value
        if type(texts) is not list or not all(isinstance(text, str) for text in texts):
            raise IdaplError(f"{path}: the value of {key!r} must be a text or a list of texts.")
        stripped = tuple(text.strip() for text in texts if text.strip())
        entries[normalised(key)] = entries.get(normalised(key), ()) + stripped
    return entries


def _lookup(entries: dict[str, tuple[str, ...]], category: Category) -> tuple[str, ...]:
    return entries.get(normalised(category.key)) or entries.get(normalised(category.name), ())


def _noting_strays(dataset: Dataset, path: Path, keys: Iterable[str]) -> Dataset:
    known = {
        normalised(text) for c in dataset.family or dataset.classes for text in (c.key, c.name)
    }
    strays = [key for key in keys if key not in known]
    return dataset.noting(f"{path}: no class matches {_listed(strays)}.") if strays else dataset


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(map(repr, names[:10])) + more
