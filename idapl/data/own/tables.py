"""A CSV file of paths and labels, as a spreadsheet saves it."""

import csv
import io
from pathlib import Path

from idapl.categories import normalised
from idapl.data.own.entries import PART_NAMES, Entry
from idapl.errors import IdaplError
from idapl.support.files import read_text

_HEADINGS = {
    **dict.fromkeys(("path", "file", "filename", "file name", "filepath", "image path"), "path"),
    **dict.fromkeys(("label", "labels", "class"), "label"),
    "split": "split",
}


def read_table(path: Path) -> tuple[list[Entry], bool]:
    """The images, and whether the column is `labels`, whose cells hold any number of names."""
    header, lines = _header_and_lines(path)
    columns = [_HEADINGS.get(heading) for heading in header]
    if twice := [column for column in columns if column and columns.count(column) > 1]:
        raise IdaplError(f"{path}: two columns could be the {twice[0]}. Rename one.")
    multi_label, rows = "labels" in header, []
    for number, cells in lines:
        origin = f"{path}, line {number}"
        if not any(cells) or [normalised(cell) for cell in cells] == header:
            continue
        if any(cells[max(i for i, heading in enumerate(header) if heading) + 1 :]):
            raise IdaplError(f"{origin}: more cells than headings. Quote a cell with separators.")
        row = dict(zip(columns, cells, strict=False))
        image, label = row.get("path", ""), row.get("label", "")
        part = PART_NAMES.get(row.get("split", "" if "split" in columns else "train").casefold())
        if not part:
            raise IdaplError(f"{origin}: the split must be train, val or test.")
        file = path.parent / image.replace("\\", "/")
        if not file.is_file():
            raise IdaplError(f"{origin}: there is no image {image!r} (looked for {file}).")
        names = label.split(";") if multi_label else [label]
        rows.append(
            Entry(file, tuple(name.strip() for name in names if name.strip()), part, origin)
        )
    if not rows:
        raise IdaplError(f"{path}: no rows under the header.")
    return rows, multi_label


def _header_and_lines(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The separator is the one under which some row is a header; rows above that are titles."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                header = [normalised(cell) for cell in cells]
                if {"path", "label"} <= {_HEADINGS.get(heading) for heading in header}:
                    reader_lines = [(reader.line_num, [c.strip() for c in row]) for row in reader]
                    return header, _single_lines(path, reader_lines, header)
        except csv.Error as error:
            raise IdaplError(f"{path}, line {reader.line_num}: {error}.") from None
    raise IdaplError(f"{path}: no header row with the columns path and label (or labels).")


def _single_lines(
    path: Path, lines: list[tuple[int, list[str]]], header: list[str]
) -> list[tuple[int, list[str]]]:
    """An unclosed quote would swallow the following rows into one label."""
    for number, cells in lines:
        if any("\n" in c and h in _HEADINGS for h, c in zip(header, cells, strict=False)):
            raise IdaplError(
                f"{path}, line {number}: a path or label spans lines. Check its quotes."
            )
    return lines
