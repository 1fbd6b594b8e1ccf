"""Writes a report for the terminal, Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from tabulate import tabulate

from idapl.experiments.reports import latex, wording
from idapl.experiments.reports.comparison import difference
from idapl.experiments.reports.layout import Layout, sheets
from idapl.experiments.reports.published import published_scores
from idapl.experiments.reports.sheets import Cell, Group, Sheet
from idapl.experiments.reports.tables import Report, Row, Table
from idapl.support.escaping import printable, spreadsheet_text

_WIDTH = 110  # characters, beyond which a table's data sets go on below
_CSV_COLUMNS = (
    *("protocol", "dataset", "method", "column", "metric", "mean", "deviation", "seeds"),
    *("missing_seeds", "official_split", "published", "views", "parameters", "train_seconds"),
    *("peak_memory_mib", "encode_seconds", "encode_and_train_seconds", "collapsed_seeds", "note"),
)
_CSV_COMPARISON = ("baseline", "difference", "low", "high", "paired_seeds")


def render(report: Report, form: str, layout: Layout | None = None) -> str:
    """`form` is terminal, markdown, latex or csv."""
    layout = (layout or Layout()).checked(report)
    if form == "csv":
        return _csv(report, layout)
    write_sheet, write_note = {
        "terminal": (_terminal, printable),
        "markdown": (_markdown, _markdown_text),
        "latex": (latex.typeset, latex.comment),
    }[form]
    return "\n\n".join([*map(write_sheet, sheets(report, layout)), *map(write_note, report.notes)])


def _terminal(sheet: Sheet) -> str:
    marks = sheet.footnotes()

    def write(cell: Cell) -> str:
        text = printable(cell.text) + ("*" if cell.bold else "")
        return f"{text} [{_marks(cell, marks)}]" if cell.notes else text

    blocks = [_grid(sheet, groups, write, "\n", "simple") for groups in sheet.blocks(_WIDTH)]
    notes = [f"* {sheet.bold_means.capitalize()}."] if sheet.has_bold else []
    notes += [f"[{mark}] {note}" for note, mark in marks.items()] + sheet.notes
    return "\n".join(
        filter(None, [printable(sheet.title), "\n\n".join(blocks), *map(printable, notes)])
    )


def _markdown(sheet: Sheet) -> str:
    marks = sheet.footnotes()

    def write(cell: Cell) -> str:
        text = f"**{_markdown_text(cell.text)}**" if cell.bold else _markdown_text(cell.text)
        return f"{text}<sup>{_marks(cell, marks)}</sup>" if cell.notes else text

    blocks = [_grid(sheet, groups, write, " ", "github") for groups in sheet.blocks(_WIDTH)]
    notes = [f"Bold: {sheet.bold_means}."] if sheet.has_bold else []
    notes += [f"<sup>{mark}</sup> {_markdown_text(note)}" for note, mark in marks.items()]
    notes += map(_markdown_text, sheet.notes)
    return "\n\n".join([f"**{_markdown_text(sheet.title)}**", *blocks, *notes])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&])", r"\\\1", printable(text))


def _marks(cell: Cell, marks: dict[str, str]) -> str:
    return ",".join(sorted(marks[note] for note in cell.notes))


def _grid(
    sheet: Sheet, groups: list[Group], write: Callable[[Cell], str], joint: str, style: str
) -> str:
    """No heading can span columns here, so a group's name is joined to its first one's."""
    headings = [f"{joint if groups[0].name and not sheet.is_flat else ''}Method"]
    columns = [sheet.labels]
    for name, own in groups:
        for number, (heading, cells) in enumerate(own.items()):
            words = [name] if sheet.is_flat else [heading]
            if name and not sheet.is_flat:
                words.insert(0, "" if number else name)
            headings.append(joint.join(write(Cell(word)) for word in words))
            columns.append(cells)
    rows = [[write(cell) for cell in row] for row in zip(*columns, strict=True)]
    return tabulate(rows, [h.strip(" ") for h in headings], style, disable_numparse=True)


def _csv(report: Report, layout: Layout) -> str:
    """One line for each row and column, with plain numbers; then one for each result left out."""
    text = io.StringIO()
    headings = _CSV_COLUMNS + (_CSV_COMPARISON if layout.baseline else ())
    writer = csv.DictWriter(text, headings, lineterminator="\n")
    writer.writeheader()
    for table in report.tables:
        baseline = layout.baseline_in(table)
        for row in table.rows:
            for column in layout.scores(table):
                line = _csv_line(table, row, column)
                if baseline and row is not baseline:
                    line |= _csv_difference(row, baseline, column)
                writer.writerow(line)
    writer.writerows({"note": spreadsheet_text(note)} for note in report.notes)
    return text.getvalue().rstrip("\n")


def _csv_difference(row: Row, baseline: Row, column: str) -> dict[str, Any]:
    found = difference(row, baseline, column)
    low, high = found.interval or (None, None)
    numbers = {"difference": found.points, "low": low, "high": high}
    return {key: f"{value:z.3f}" for key, value in numbers.items() if value is not None} | {
        "baseline": spreadsheet_text(wording.row_label(baseline)),
        "paired_seeds": " ".join(map(str, found.seeds)),
        "note": found.why_not,
    }


def _csv_line(table: Table, row: Row, column: str) -> dict[str, Any]:
    scores = row.by_seed(column)
    missing = " ".join(str(seed) for seed in row.seeds if seed not in scores)
    return {
        "protocol": spreadsheet_text(table.protocol),
        "dataset": spreadsheet_text(table.dataset),
        "method": spreadsheet_text(wording.row_label(row)),
        "column": spreadsheet_text(column),
        "metric": table.metric,
        "mean": f"{row.mean(column):.3f}" if scores else "",
        "deviation": f"{row.deviation(column):.3f}" if scores else "",
        "seeds": " ".join(f"{seed}={score:.3f}" for seed, score in sorted(scores.items())),
        "missing_seeds": missing if row.seeds else "all",
        "official_split": not row.unofficial,
        "published": published_scores(table, row).get(column),
        "views": row.conditions.views if row.conditions else None,
        "parameters": row.cost("parameters"),
        "train_seconds": row.cost("training_seconds"),
        "peak_memory_mib": row.cost("peak_memory_mib"),
        "encode_seconds": row.cost("encoding_seconds"),
        "encode_and_train_seconds": row.cost("total_seconds"),
        "collapsed_seeds": " ".join(map(str, row.collapsed_seeds(column))),
    }
