"""Files of captions, class names and synonyms."""

import json
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.errors import IdaplError
from idapl.support.files import read_json, read_text

CAPTION_SUFFIXES = {".txt", ".json", ".jsonl"}


def read_captions(path: Path, without_images: Container[int] = ()) -> list[str]:
    """COCO's JSON, Localized Narratives' JSONL, or plain text with one caption a line."""
    suffix = path.suffix.casefold()
    if suffix == ".json":
        content = read_json(path)
        entries = content.get("annotations") if isinstance(content, dict) else None
        if not isinstance(entries, list):
            raise IdaplError(f'{path}: expected COCO\'s format, with a list of "annotations".')
        texts = (_caption(e, f"{path}, annotation {n}") for n, e in enumerate(entries, start=1))
        pairs = zip(texts, entries, strict=True)
        return [text for text, entry in pairs if entry.get("image_id") not in without_images]
    if suffix != ".jsonl":
        return [line for _, line in _lines(path)]
    captions = []
    for origin, line in _lines(path):
        try:
            captions.append(_caption(json.loads(line), origin))
        except json.JSONDecodeError as error:
            raise IdaplError(f"{origin}: not valid JSON ({error.msg}).") from None
    return captions


def read_classes(path: Path) -> list[Category]:
    classes: dict[str, Category] = {}
    for origin, line in _lines(path):
        category = Category.named(line)
        if classes.setdefault(category.key, category) is not category:
            raise IdaplError(f"{origin}: {line!r} is listed twice.")
    if not classes:
        raise IdaplError(f"{path}: expected one class name a line.")
    return list(classes.values())


def read_synonyms(path: Path, classes: Sequence[Category] | None = None) -> list[list[str]]:
    """One line a class, in class order: `bicycle, bike` or `{'bicycle','bike'}`."""
    terms, origins = [], []
    for origin, line in _lines(path):
        if line.startswith("{") != line.endswith("}"):
            raise IdaplError(f"{origin}: unmatched brace.")
        parts = (part.strip(" \t'\"‘’“”") for part in re.split("[,;\t]", line.strip("{}")))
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
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()
