"""Sentences that describe each class, and replacement names, from files keyed by class."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from idapl.categories import Category, checked_name, normalised
from idapl.data import limits
from idapl.data.dataset import Dataset
from idapl.errors import IdaplError
from idapl.support.files import read_json
from idapl.support.torch_archives import read_archive
from idapl.support.wording import counted, listed

CODE_NAMES = "codes"  # in place of a file of names: call the classes 00, 01, ...

Readable = Callable[[str], str]  # gives the leading part of a text that the text tower reads


def described(
    dataset: Dataset, path: Path, complete: bool = False, readable: Readable = str
) -> Dataset:
    """The classes with their descriptions from a file.

    `complete` is for a benchmark's own file, which may hold other classes but must miss none.
    """
    entries = _read(path)
    classes = [
        dataclasses.replace(category, descriptions=_lookup(entries, category))
        for category in dataset.classes
    ]
    missing = [category.name for category in classes if not category.descriptions]
    if missing and (complete or len(missing) == len(classes)):
        raise IdaplError(f"{path} has no description of {listed(missing)}.")
    dataset = dataclasses.replace(dataset, classes=classes)
    if missing:
        dataset = dataset.noting(f"{path} has no description of {listed(missing)}.")
    texts = ((c.name, text) for c in classes for text in c.descriptions)
    if cut := [name for name, text in texts if len(readable(text)) < len(text)]:
        dataset = dataset.noting(
            f"{path}: the text tower reads only the beginning of "
            f"{counted(len(cut), 'description')}, of {listed(dict.fromkeys(cut))}. "
            "Split long ones into sentences."
        )
    return dataset if complete else _noting_strays(dataset, path, entries)


def renamed(dataset: Dataset, source: str) -> Dataset:
    """The same classes, under the names in a JSON file or under code names."""
    if source == CODE_NAMES:
        names = [f"{number:02}" for number in range(len(dataset.classes))]
    else:
        entries = _read(Path(source))
        if several := [key for key, texts in entries.items() if len(texts) != 1]:
            raise IdaplError(f"{source}: give exactly one name for {listed(several)}.")
        if not any(_lookup(entries, category) for category in dataset.classes):
            raise IdaplError(f"{source} names none of the classes of {dataset.name}.")
        dataset = _noting_strays(dataset, Path(source), entries)
        names = [(_lookup(entries, c) or (c.name,))[0] for c in dataset.classes]
        names = [checked_name(name) for name in names]
        _require_distinct(dataset, names, source)
    classes = [dataclasses.replace(c, name=n) for c, n in zip(dataset.classes, names, strict=True)]
    return dataclasses.replace(dataset, classes=classes)


def _require_distinct(dataset: Dataset, names: list[str], source: str) -> None:
    """Of two classes with one name, one is never predicted. ImageNet's missiles came that way."""
    owners: dict[str, Category] = {}
    for category, name in zip(dataset.classes, names, strict=True):
        owner = owners.setdefault(normalised(name), category)
        if normalised(owner.name) != normalised(category.name):
            raise IdaplError(
                f"{source}: {owner.name!r} and {category.name!r} would both be called {name!r}. "
                "Give each class a name of its own."
            )


class _Pairs(list):
    """A JSON object whose repeated keys have not overwritten each other."""


def _read(path: Path) -> dict[str, tuple[str, ...]]:
    pairs: Any
    if path.suffix == ".pt":
        pairs = read_archive(path).items()
    elif not isinstance(
        pairs := read_json(path, limits.LIST_BYTES, object_pairs_hook=_Pairs), _Pairs
    ):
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
    return dataset.noting(f"{path}: no class matches {listed(strays)}.") if strays else dataset
