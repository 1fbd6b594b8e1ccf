"""The headings and rows of a CSV or JSONL file, as people and programs save them."""

import csv
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from idapl.categories import normalised
from idapl.data import limits
from idapl.errors import IdaplError
from idapl.support.files import json_lines, open_text

_TITLE_ROWS = 100  # how far down the header is looked for


class Record(NamedTuple):
    """Stripped cells, and the line on which they begin."""

    line: int
    cells: list[str]


class Grid(NamedTuple):
    """A header, and the rows under it with one cell for each heading."""

    headings: list[str]
    rows: Iterator[Record]
    separator: str = ""


def read_grid(path: Path, fit: Callable[[list[str]], int]) -> Grid:
    """The header is the row, under any separator, that `fit` rates highest."""
    if path.suffix.casefold() == ".jsonl":
        return _json_grid(path)
    with open_text(path, limits.TABLE_BYTES) as file:
        top = list(itertools.islice(file, _TITLE_ROWS))
    candidates = [
        (Record(number, _cells(line, separator)), separator)
        for number, line in enumerate(top, start=1)
        for separator in ",;\t|"
    ]
    if not any(any(row.cells) for row, _ in candidates):
        raise IdaplError(f"{path}: the table is empty.")
    header, separator = max(candidates, key=lambda candidate: fit(candidate[0].cells))
    if not fit(header.cells):  # the likeliest header, for the message that lists its headings
        header, separator = max(candidates, key=lambda c: sum(map(bool, c[0].cells)))
    while not header.cells[-1]:
        header.cells.pop()
    return Grid(header.cells, _rows(path, header, separator), separator)


def _cells(line: str, separator: str) -> list[str]:
    start = line[: csv.field_size_limit()]
    return [
        c.strip() for c in next(csv.reader([start], delimiter=separator, skipinitialspace=True))
    ]


def _rows(path: Path, header: Record, separator: str) -> Iterator[Record]:
    width, first = len(header.cells), normalised(header.cells[0])
    for line, cells in _records(path, header.line, separator):
        if not any(cells):
            continue
        if normalised(cells[0]) == first and _same(cells[:width], header.cells):
            continue  # the header again, where two files were joined
        if any(cells[width:]):
            raise IdaplError(
                f"{path}, line {line}: more cells than headings. Put quotes around a cell that "
                f"contains {separator!r}."
            )
        yield Record(line, cells[:width] + [""] * (width - len(cells)))


def _same(cells: list[str], headings: list[str]) -> bool:
    return [*map(normalised, cells)] == [*map(normalised, headings)]


def _records(path: Path, skipped: int, separator: str) -> Iterator[Record]:
    with open_text(path, limits.TABLE_BYTES, most_lines=limits.ITEMS + skipped) as file:
        # An empty line is added at the end. Only a quote left open keeps it from being a record.
        lines = itertools.chain(itertools.islice(file, skipped, None), ["\n"])
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        previous, line = Record(0, []), skipped + 1
        try:
            for cells in reader:
                yield previous
                previous = Record(line, [cell.strip() for cell in cells])
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise IdaplError(f"{path}, line {line}: {error}. Check its quotes.") from None
        if previous.cells:
            raise IdaplError(f"{path}, line {previous.line}: a quote is never closed.")


def _json_grid(path: Path) -> Grid:
    def objects() -> Iterator[tuple[int, dict]]:
        for line, value in json_lines(path, limits.TABLE_BYTES, limits.ITEMS):
            if not isinstance(value, dict):
                raise IdaplError(f'{path}, line {line}: expected an object with a "file_name".')
            yield line, value

    def cell(value: object) -> str:
        if value is None:
            return ""
        return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    keys = list(dict.fromkeys(key for _, value in objects() for key in value))
    return Grid(keys, (Record(n, [cell(value.get(key)) for key in keys]) for n, value in objects()))
