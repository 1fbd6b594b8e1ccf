"""The class names in a table's label cells. A doubtful cell is a question, never a new class."""

import ast
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from idapl.categories import normalised
from idapl.errors import IdaplError

_PLURALS = ("labels", "tags", "classes", "categories")
_NO_VALUE = re.compile(r"na|#?n/a|nan|null|-?inf|-|\?|#[a-z/0]+[!?]")  # the last is #DIV/0! and kin
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?(?i:e[-+]\d\d)?")
_IF_MEANT = "list the classes in a file, one a line, and give it with --classes"


def label_lists(
    path: Path, heading: str, cells: Mapping[str, int], class_keys: Container[str]
) -> tuple[dict[str, tuple[str, ...]], bool]:
    """The names in each cell, and whether the column is one of lists.

    `cells` gives each distinct cell's first line. A name in `class_keys` is taken as it stands.
    """
    plural = normalised(heading).endswith(_PLURALS)
    separator = _separator(cells) if plural else None
    numbered = all(whole_number(cell) for cell in cells if cell)
    lists = {}
    for cell in cells:
        pieces = [cell]
        if normalised(cell) not in class_keys:
            text = whole_number(cell) if numbered else cell
            pieces = _bracketed(text, text.split(separator) if separator else [text])
        names = {normalised(piece): piece.strip() for piece in pieces if normalised(piece)}
        lists[cell] = tuple(names.values())
    first_lines: dict[str, int] = {}
    for cell in sorted(cells, key=cells.__getitem__):
        for name in lists[cell]:
            first_lines.setdefault(name, cells[cell])
    doubtful = {name: n for name, n in first_lines.items() if normalised(name) not in class_keys}
    keys = {normalised(name) for name in first_lines}
    _check_joined(path, doubtful, keys, undivided=plural and not separator)
    _check_values(path, doubtful, first_lines)
    return lists, plural or any(len(names) > 1 for names in lists.values())


def whole_number(cell: str) -> str:
    """Gives "1" for 1, 1.0 and 1E+00, as programs write it, and "" for any other kind of cell."""
    if cell.isdecimal():
        return cell
    return str(int(float(cell))) if _NUMBER.fullmatch(cell) and float(cell).is_integer() else ""


def _separator(cells: Iterable[str]) -> str | None:
    """A comma can be part of a name, so it divides only if some piece also stands alone."""
    for separator in ";|":
        if any(separator in cell for cell in cells):
            return separator
    keys = {normalised(cell) for cell in cells}
    return "," if any(_joins(key, ",", keys) for key in keys) else None


def _joins(name: str, separator: str, keys: Container[str]) -> bool:
    pieces = [normalised(piece) for piece in name.split(separator)]
    return len(pieces) > 1 and any(piece and piece in keys for piece in pieces)


def _bracketed(cell: str, otherwise: list[str]) -> list[str]:
    """The items of a list as JSON or pandas writes it."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return otherwise
    try:
        return [str(item) for item in ast.literal_eval(cell)]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return otherwise


def _check_joined(path: Path, names: Mapping[str, int], keys: set[str], undivided: bool) -> None:
    """`undivided` is a column of lists in which no separator was found."""
    words = {word for name in names for word in name.casefold().split()}
    spaced = undivided and len(words) < len({normalised(name) for name in names})
    for name, line in names.items():
        suspects = [separator for separator in ";|," if _joins(name, separator, keys)]
        if undivided and "," in name:
            suspects.append(",")
        if spaced and " " in name:
            suspects.append(" ")
        if suspects:
            raise IdaplError(
                f"{path}, line {line}: {name!r} could be one class, or several with "
                f"{suspects[0]!r} between them. For several, head the column 'labels' and put ';' "
                f"between them. For one, {_IF_MEANT}."
            )


def _check_values(path: Path, names: Mapping[str, int], everything: Iterable[str]) -> None:
    """Spreadsheets and pandas write a missing value as a word, and one number in several ways."""
    numbers: dict[float, str] = {}
    for name in filter(_NUMBER.fullmatch, everything):
        twin = numbers.setdefault(float(name), name)
        if twin != name and name in names:
            raise IdaplError(
                f"{path}, line {names[name]}: the labels {twin!r} and {name!r} are the same "
                f"number. Write them alike or, if they are two classes, {_IF_MEANT}."
            )
    for name, line in names.items():
        if _NO_VALUE.fullmatch(name.casefold()):
            raise IdaplError(
                f"{path}, line {line}: {name!r} could be a class, or mean that there is no label. "
                f"Leave such cells empty or, if it is a class, {_IF_MEANT}."
            )
