"""Files of captions, class names and synonyms."""

import csv
import re
import statistics
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.data import limits
from idapl.errors import IdaplError
from idapl.support.files import json_lines, read_json, text_lines

_WORDS_OF_A_NAME = 3  # captions are longer
CAPTION_SUFFIXES = {".txt", ".json", ".jsonl"}
CLASS_SUFFIXES = {".txt", ".csv", ".tsv", ".json"}
_NAME_HEADINGS = {"name", "names", "class", "classes", "class name", "label", "labels", "category"}
_BULLET = re.compile(r"(\d+[.):]?|[-*•])\s+|\d+[,;:]")


def read_captions(path: Path, without_images: Container[int] = ()) -> list[str]:
    """COCO's JSON, Localized Narratives' JSONL, or plain text with one caption a line."""
    suffix = path.suffix.casefold()
    if suffix == ".json":
        content = read_json(path, limits.TABLE_BYTES)
        entries = content.get("annotations") if isinstance(content, dict) else None
        if not isinstance(entries, list):
            raise IdaplError(f'{path}: expected COCO\'s format, with a list of "annotations".')
        limits.require_within(limits.ITEMS, len(entries), "captions", path)
        texts = (_caption(e, f"{path}, annotation {n}") for n, e in enumerate(entries, start=1))
        pairs = zip(texts, entries, strict=True)
        return [text for text, entry in pairs if entry.get("image_id") not in without_images]
    if suffix == ".jsonl":
        values = json_lines(path, limits.TABLE_BYTES, limits.ITEMS)
        return [_caption(value, f"{path}, line {number}") for number, value in values]
    return [line for _, line in text_lines(path, limits.TABLE_BYTES, limits.ITEMS)]


def read_classes(path: Path) -> list[Category]:
    """One name a line, a table's column of names, or a JSON list."""
    read = {".json": _json_names, ".csv": _table_names, ".tsv": _table_names}
    classes: dict[str, Category] = {}
    for origin, name in read.get(path.suffix.casefold(), _lines)(path):
        category = Category.named(name)
        if classes.setdefault(category.key, category) is not category:
            raise IdaplError(f"{origin}: {name!r} is listed twice.")
        limits.require_within(limits.CLASSES, len(classes), "classes", path)
    names = [category.name for category in classes.values()]
    if not names or (len(names) == 1 and re.search("[,;\t]", names[0])):
        raise IdaplError(f"{path}: expected one class name a line.")
    if _is_numbered(names):
        raise IdaplError(f"{path}: write the names without numbers or bullets, as in {names[0]!r}.")
    return list(classes.values())


def holds_only_names(path: Path, classes: Path | None) -> bool:
    """Whether a file that could hold captions lists the `classes` or, without them, short names."""
    if path.suffix.casefold() != ".txt":
        return path == classes
    if path.is_file() and path.stat().st_size > limits.LIST_BYTES:
        return False
    lines = read_captions(path)
    if classes:
        return {*map(normalised, lines)} == {category.key for category in read_classes(classes)}
    lengths = [len(line.split()) for line in lines]
    return bool(lines) and statistics.median(lengths) <= _WORDS_OF_A_NAME


def read_synonyms(path: Path, classes: Sequence[Category] | None = None) -> list[list[str]]:
    """One line a class, in class order: `bicycle, bike` or `{'bicycle','bike'}`."""
    terms, origins = [], []
    for origin, line in _lines(path):
        if line.startswith("{") != line.endswith("}"):
            raise IdaplError(f"{origin}: unmatched brace.")
        parts = (part.strip(" \t'\"‘’“”") for part in re.split("[,;|\t]", line.strip("{}")))
        if row := [part for part in parts if part]:
            terms.append(row)
            origins.append(origin)
    if classes is not None and len(terms) != len(classes):
        raise IdaplError(
            f"{path}: {len(terms)} lines for {len(classes)} classes. Write one line a class, in "
            "class order; for a class without synonyms, repeat its name."
        )
    keys = {category.key for category in classes or ()}
    for category, row, origin in zip(classes or (), terms, origins, strict=False):
        named = keys & set(map(normalised, row))
        if named and category.key not in named:
            raise IdaplError(f"{origin}: this line is for {category.name!r}, not {min(named)!r}.")
    return terms


def _caption(entry: object, origin: str) -> str:
    if not isinstance(entry, dict) or not isinstance(entry.get("caption"), str):
        raise IdaplError(f'{origin}: no "caption" text.')
    return entry["caption"].strip()


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in text_lines(path, limits.LIST_BYTES, 10 * limits.CLASSES):
        yield f"{path}, line {number}", line


def _is_numbered(names: list[str]) -> bool:
    """As "0 cat, 1 dog" or "- cat, - dog" are, and "1 euro, 2 euros, 5 euros" is not."""
    marks = [match[0].strip(".):,; \t") for match in map(_BULLET.match, names) if match]
    counts = ([str(n) for n in range(first, first + len(names))] for first in (0, 1))
    return len(marks) == len(names) > 1 and (marks in counts or not marks[0].isdigit())


def _json_names(path: Path) -> Iterator[tuple[str, str]]:
    names = read_json(path, limits.LIST_BYTES)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise IdaplError(f'{path}: expected a list of names, such as ["cat", "dog"].')
    return ((f"{path}, name {number}", name) for number, name in enumerate(names, start=1))


def _table_names(path: Path) -> Iterator[tuple[str, str]]:
    """The column headed "name" or the like. A table without a header must be one column or row."""
    lines = list(_lines(path))
    separator = max(",;\t", key=lines[0][1].count) if lines else ","
    rows = []
    for origin, line in lines:
        try:
            [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error as error:
            raise IdaplError(f"{origin}: {error}. Check its quotes.") from None
        if any(cells):
            rows.append((origin, [cell.strip() for cell in cells]))
    header = rows[0][1] if rows else []
    headed = [n for n, cell in enumerate(header) if normalised(cell) in _NAME_HEADINGS]
    if len(headed) == 1:
        rows = [(origin, cells[headed[0] : headed[0] + 1]) for origin, cells in rows[1:]]
    for origin, cells in rows:
        names = [cell for cell in cells if cell]
        if len(names) > 1 and len(rows) > 1:
            raise IdaplError(f"{origin}: several columns. Head the one with the names 'name'.")
        yield from ((origin, name) for name in names)
