"""Writes labelled images from memory to a temporary table, so that they are read as any other."""

import contextlib
import itertools
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image
from torch import Tensor

from idapl.config.setting import Settings
from idapl.data import limits
from idapl.data.decoding import Source, decoded
from idapl.data.in_memory import ImageLike, as_source
from idapl.data.own.tables import path_columns
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike
from idapl.support.batching import chunks, in_threads

if TYPE_CHECKING:
    from pandas import DataFrame

Data: TypeAlias = "PathLike | tuple[Iterable[ImageLike], Iterable[Any]] | DataFrame"
Columns = dict[str, list[Any]]
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_PREFIX, _TABLE = "idapl-rows-", "data.jsonl"


@contextlib.contextmanager
def on_disk(data: Data, settings: Settings) -> Iterator[PathLike]:
    """A path as it is. A pair of images and labels, or a DataFrame, as a table for the block."""
    if isinstance(data, str | os.PathLike):
        yield data
        return
    if isinstance(data, tuple) and len(data) == 2:
        columns = _of_pair(*data)
    elif hasattr(data, "columns") and hasattr(data, "notna"):
        columns = _of_frame(data)
    else:
        raise IdaplError(
            "data must be a path, a pair (images, labels) or a pandas DataFrame, not "
            f"{type(data).__name__}."
        )
    with staging_folder() as folder:
        _write_table(_with_files(columns, folder, settings), folder / _TABLE)
        yield folder / _TABLE


@contextlib.contextmanager
def staging_folder() -> Iterator[Path]:
    """A temporary one. An error inside speaks of rows, and not of the files there."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name:
        try:
            yield Path(name)
        except IdaplError as error:
            raise IdaplError(in_rows(str(error))) from None


def shown(path: Path) -> Path:
    """An image's place, as its owner knows it: an absolute path, or else only its row."""
    return Path(path.name) if path.parent.name.startswith(_PREFIX) else path.absolute()


def in_rows(message: str) -> str:
    """Speaks of the caller's rows, counted from 0, in place of any temporary files."""
    folder = re.escape(str(Path(tempfile.gettempdir(), _PREFIX))) + r"\w+"
    table = rf"{folder}.{re.escape(_TABLE)}"
    if re.search(table, message):
        message = re.sub(r"\bline (\d+)", lambda line: f"row {int(line[1]) - 1}", message)
    message = re.sub(rf"{table}, row", "Row", message)
    message = re.sub(rf"{folder}.row-(\d+)(\.\w+)?", r"the image in row \1", message)
    return re.sub(rf" in {folder}", "", re.sub(table, "The data", message))


def as_files(images: Iterable[ImageLike], folder: Path) -> list[Path]:
    """Each image's own file, or else a lossless copy in `folder` that is named by its row."""

    def written(numbered: tuple[int, Source]) -> Path:
        row, source = numbered
        if isinstance(source, Path):
            return source.absolute()
        if isinstance(source, bytes):
            (file := folder / f"row-{row}").write_bytes(source)
            return file
        with decoded(source) as image:
            file = folder / f"row-{row}.{'png' if image.mode in _PNG_MODES else 'tif'}"
            image.save(file, exif=image.getexif(), compress_level=1)
        return file

    sources = ((row, _source_in(row, image)) for row, image in enumerate(images))
    return [file for batch in in_threads(written, chunks(sources, 16)) for file in batch]


def _source_in(row: int, image: ImageLike) -> Source:
    try:
        return as_source(image)
    except IdaplError as error:
        raise IdaplError(f"Row {row}: {error}") from None


def _of_pair(images: Any, labels: Any) -> Columns:
    for name, column in (("images", images), ("labels", labels)):
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise IdaplError(f"The {name} must be a list or an array, not {type(column).__name__}.")
    if getattr(labels, "ndim", 1) > 1:
        raise IdaplError(
            "Give one label, or one list of names, for each image. A table of 0 and 1 needs its "
            "class names: give a DataFrame with a column for the images and one for each class."
        )
    if not isinstance(images, Collection):  # a generator may reuse its buffer
        images = itertools.starmap(_source_in, enumerate(images))
    images, labels = [*images], [*labels]
    if len(images) != len(labels):
        raise IdaplError(f"There are {len(images):,} images, but {len(labels):,} labels.")
    several = any(isinstance(_plain(label), list) for label in labels)
    return {"image": images, "labels" if several else "label": labels}


def _of_frame(frame: Any) -> Columns:
    if not frame.columns.is_unique:
        raise IdaplError("Two of the DataFrame's columns have the same name.")
    return {str(heading): [*column] for heading, column in frame.items()}


def _with_files(columns: Columns, folder: Path, settings: Settings) -> Columns:
    """With absolute paths in the images' column, unless a setting says where they start."""
    count = max(map(len, columns.values()), default=0)
    if not count:
        raise IdaplError("The data has no rows.")
    limits.require_within(limits.ITEMS, count, "rows", Path("The data"))
    named = tuple(settings.get("DATASET.COLUMNS", ()))
    held = [heading for heading, column in columns.items() if any(map(_holds_image, column))]
    if len(held) == 1 and not named:  # it is the images' column, whatever the headings say
        rivals = {*held, *path_columns([*columns, "path"])}
        others = {heading: cells for heading, cells in columns.items() if heading not in rivals}
        columns = {"path": columns[held[0]], **others}
    for heading in path_columns([*columns], named)[:1]:
        if held or not settings.get("DATASET.IMAGES"):
            columns = columns | {heading: as_files(columns[heading], folder)}
    return columns


def _write_table(columns: Columns, table: Path) -> None:
    with table.open("w", encoding="utf-8") as file:
        for row in zip(*columns.values(), strict=True):
            print(json.dumps(dict(zip(columns, map(_plain, row), strict=True))), file=file)


def _holds_image(cell: Any) -> bool:
    if isinstance(cell, np.ndarray | Tensor):
        return cell.ndim > 1
    if isinstance(cell, Mapping):
        return "bytes" in cell
    return isinstance(cell, Image.Image | bytes | bytearray | memoryview) or hasattr(cell, "read")


def _plain(cell: Any) -> Any:
    """As JSON can hold it. A missing value, however pandas marks it, is an empty cell."""
    if isinstance(cell, np.ndarray | np.generic | Tensor):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return sorted(map(str, map(_plain, cell)))
    if cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT")):
        return None
    return str(cell)
