"""A table of images: which of its columns give the path, the labels and the part."""

from collections import Counter
from pathlib import Path, PurePath

from idapl.categories import normalised
from idapl.data.own.entries import PART_NAMES, Entry, Options, Reading
from idapl.data.own.labels import label_lists, whole_number
from idapl.data.own.locating import Locator
from idapl.data.own.rows import Grid, Record, read_grid
from idapl.errors import IdaplError
from idapl.support.wording import counted, listed

# Headings without their spaces, in ranks: a column is taken from the first rank that has one.
_PATHS = (
    {"path", "file", "filename", "filepath", "imagepath"},
    {"image", "images", "img", "imgpath", "imagefile", "imagename", "filepaths", "fname", "photo"},
    {"imageid", "imgid"},
    {"id"},
)
_LABELS = (
    {"label", "labels", "class"},
    {"classname", "labelname", "classes", "category", "categories", "tags", "choice", "target"},
)
_SPLITS = {"subset", "set", "dataset", "partition", "part", "phase", "usage"}
_TICKS = {"1": True, "true": True, "0": False, "false": False}
_UNLABELLED = "Unlabeled"  # Roboflow's column for the images that nobody has labelled
_CHOOSE = "Name the columns of the path and the label with --columns PATH LABEL."


def has_labels(path: Path, options: Options) -> bool:
    """Whether a table that lies in a folder of images says what their classes are."""
    if _is_roboflows(path) or options.columns:
        return True
    return _fit(read_grid(path, _fit).headings) > 1


def read_table(path: Path, options: Options, reading: Reading, part: str | None = None) -> None:
    """Adds the table's entries to `reading`. `part` is that of the folder it was found in."""
    grid = read_grid(path, lambda cells: _fit(cells, options.columns))
    image, label = _columns(path, grid.headings, options.columns)
    rows = list(grid.rows)
    if not rows:
        raise IdaplError(f"{path}: no rows under the header.")
    _check_quotes(path, grid, rows, image, label)
    split = None if part else _split_column(path, grid.headings, rows, (image, label))
    if label is None:
        ticked = _ticked_columns(path, grid.headings, rows, (image, split))
        names = [_ticked_names(grid.headings, row, ticked) for row in rows]
        used, tagged = {image, split, *ticked}, True
        reading.has_negatives |= () in names and _UNLABELLED not in grid.headings
    else:
        cells = {row.cells[label]: row.line for row in reversed(rows)}
        lists, tagged = label_lists(path, grid.headings[label], cells, options.class_keys)
        names, used = [lists[row.cells[label]] for row in rows], {image, split, label}
        reading.has_negatives |= "[]" in cells

    locator, blank = Locator(path.parent, options.images), []
    for row, labels in zip(rows, names, strict=True):
        origin = f"{path}, line {row.line}"
        if not labels and not tagged:
            blank.append(row.line)
            continue
        its_part = part or "train" if split is None else _part(row.cells[split], origin)
        if file := locator.find(row.cells[image], origin):
            reading.entries.append(Entry(file, labels, its_part, origin))
        else:
            reading.missing.append(f"{origin}: {locator.not_found(row.cells[image])}")
    if blank:
        count = counted(len(blank), "row")
        reading.notes.append(f"{path}: left out {count} without a label, from line {blank[0]}.")
    if unread := [heading for n, heading in enumerate(grid.headings) if heading and n not in used]:
        reading.notes.append(f"{path}: passed over the columns {listed(unread)}.")


def path_columns(headings: list[str], columns: tuple[str, ...] = ()) -> list[str]:
    """The headings that `read_table` could take for the path's."""
    return [headings[n] for n in _matches(headings, _wanted(columns)[0])]


def _is_roboflows(path: Path) -> bool:
    return path.name.casefold() == "_classes.csv"


def _squeezed(heading: str) -> str:
    return normalised(heading).replace(" ", "").replace("-", "")


def _matches(headings: list[str], ranks: tuple[set[str], ...]) -> list[int]:
    keys = [_squeezed(heading) for heading in headings]
    found = ([n for n, key in enumerate(keys) if key in rank] for rank in ranks)
    return next((columns for columns in found if columns), [])


def _wanted(columns: tuple[str, ...]) -> list[tuple[set[str], ...]]:
    return [({_squeezed(heading)},) for heading in columns] or [_PATHS, _LABELS]


def _fit(cells: list[str], columns: tuple[str, ...] = ()) -> int:
    """2 for a header with a path and a label, 1 for one that may have a column for each class."""
    paths, labels = (_matches(cells, ranks) for ranks in _wanted(columns))
    if paths and labels:
        return 2
    return 1 if paths and len(cells) > 2 else 0


def _columns(path: Path, headings: list[str], columns: tuple[str, ...]) -> tuple[int, int | None]:
    """Of the path and of the label. Without the latter, each class must have a column."""
    paths, labels = (_matches(headings, ranks) for ranks in _wanted(columns))
    if _is_roboflows(path) and not columns:  # its classes may be called anything
        paths, labels = paths[:1], []
    if not paths or (columns and not labels):
        raise _no_header(path, headings, columns)
    for role, found in (("path", paths), ("label", labels)):
        if len(found) > 1:
            names = listed([headings[n] for n in found])
            raise IdaplError(f"{path}: two columns could be the {role}: {names}. {_CHOOSE}")
    return paths[0], labels[0] if labels else None


def _no_header(path: Path, headings: list[str], columns: tuple[str, ...] = ()) -> IdaplError:
    wanted = " and ".join(map(repr, columns or ("path", "label")))
    return IdaplError(
        f"{path}: no header row with the columns {wanted}. Its headings are "
        f"{listed([heading[:40] for heading in headings], 20)}. {_CHOOSE}"
    )


def _check_quotes(
    path: Path, grid: Grid, rows: list[Record], image: int, label: int | None
) -> None:
    """Two stray quotes make one cell of the rows between them. A note may have several lines."""
    for line, cells in rows:
        if not any("\n" in cell for cell in cells):
            continue
        suffix = PurePath(cells[image]).suffix.casefold()
        lines = grid.separator.join(cells).split("\n") if grid.separator else []
        like_rows = [
            pieces
            for pieces in (text.split(grid.separator) for text in lines)
            if len(pieces) >= len(cells) and pieces[image].strip().casefold().endswith(suffix)
        ]
        if len(like_rows) > 1 or any(n is not None and "\n" in cells[n] for n in (image, label)):
            raise IdaplError(f"{path}, line {line}: a cell spans lines. Check its quotes.")


def _split_column(
    path: Path, headings: list[str], rows: list[Record], taken: tuple[int | None, ...]
) -> int | None:
    """The column headed "split", or else one that is filled with train, val and test."""

    def holds_parts(column: int) -> bool:
        parts = Counter(PART_NAMES.get(row.cells[column].casefold()) for row in rows)
        others = parts.pop(None, 0)
        if _squeezed(headings[column]) in _SPLITS:
            return bool(parts)
        return len(parts) > 1 and parts.total() > others

    free = [n for n in range(len(headings)) if n not in taken]
    found = [n for n in free if _squeezed(headings[n]) == "split"] or [*filter(holds_parts, free)]
    if len(found) > 1:
        names = listed([headings[n] for n in found])
        raise IdaplError(f"{path}: two columns could be the split: {names}. Head one 'split'.")
    return found[0] if found else None


def _part(cell: str, origin: str) -> str:
    if cell.casefold() not in PART_NAMES:
        raise IdaplError(f"{origin}: the split must be train, val or test, not {cell!r}.")
    return PART_NAMES[cell.casefold()]


def _ticked_columns(
    path: Path, headings: list[str], rows: list[Record], taken: tuple[int | None, ...]
) -> list[int]:
    """Without a label column, every other column must be a class, filled with 0 and 1."""
    free = [n for n, heading in enumerate(headings) if heading and n not in taken]
    columns = [n for n in free if _squeezed(headings[n]) != "id"]
    if len(columns) < 2 and not _is_roboflows(path):
        raise _no_header(path, headings)
    for row in rows:
        if odd := [n for n in columns if _tick(row.cells[n]) is None]:
            raise IdaplError(
                f"{_no_header(path, headings)} (Nor is there a column of 0 and 1 for each class: "
                f"on line {row.line}, {headings[odd[0]]!r} is {row.cells[odd[0]][:40]!r}.)"
            )
    return [n for n in columns if headings[n] != _UNLABELLED]


def _ticked_names(headings: list[str], row: Record, columns: list[int]) -> tuple[str, ...]:
    return tuple(headings[n] for n in columns if _tick(row.cells[n]))


def _tick(cell: str) -> bool | None:
    return _TICKS.get(cell if cell in _TICKS else whole_number(cell) or cell.casefold())
