"""Writes a report for the terminal, Markdown, CSV and LaTeX."""

import csv
import io
import re
from typing import Any

from tabulate import tabulate

from idapl.experiments.reports import wording
from idapl.experiments.reports.published import published_scores
from idapl.experiments.reports.tables import Report, Row, Table
from idapl.support.escaping import printable, spreadsheet_text

_LATEX_SIGNS = {
    "±": r"$\pm$",
    "|": r"\textbar{}",
    wording.UNOFFICIAL: r"$^\dagger$",
    wording.COLLAPSED: r"$^\ddagger$",
}
_CSV_COLUMNS = (
    *("protocol", "dataset", "method", "column", "metric", "mean", "deviation", "seeds"),
    *("missing_seeds", "official_split", "published", "views", "parameters", "train_seconds"),
    *("peak_memory_mib", "encode_seconds", "encode_and_train_seconds", "collapsed_seeds", "note"),
)


def render(report: Report, form: str) -> str:
    """`form` is terminal, markdown, latex or csv."""
    if form == "csv":
        return _csv(report)
    write_table, write_note = {
        "terminal": (_terminal, printable),
        "markdown": (_markdown, _markdown_text),
        "latex": (_latex, _latex_comment),
    }[form]
    blocks = []
    for table in report.tables:
        grid = [[printable(cell) for cell in row] for row in wording.grid(table)]
        notes = [printable(note) for note in wording.notes(table)]
        blocks.append(write_table(printable(wording.title(table)), grid, notes))
    blocks += [write_note(note) for note in report.notes]
    return "\n\n".join(blocks)


def _terminal(title: str, grid: list[list[str]], notes: list[str]) -> str:
    return "\n".join([title, tabulate(grid, "firstrow", disable_numparse=True), *notes])


def _markdown(title: str, grid: list[list[str]], notes: list[str]) -> str:
    cells = [[_markdown_text(cell) for cell in row] for row in grid]
    body = tabulate(cells, "firstrow", "github", disable_numparse=True)
    return "\n\n".join([f"**{_markdown_text(title)}**", body, *map(_markdown_text, notes)])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&])", r"\\\1", printable(text))


def _latex(title: str, grid: list[list[str]], notes: list[str]) -> str:
    body = tabulate(grid, "firstrow", "latex_booktabs", disable_numparse=True)
    for sign, command in _LATEX_SIGNS.items():
        body = body.replace(sign, command)
    return "\n".join([*map(_latex_comment, [title, *notes]), body])


def _latex_comment(text: str) -> str:
    return f"% {printable(text)}"


def _csv(report: Report) -> str:
    """One line for each row and column, with plain numbers; then one for each result left out."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for table in report.tables:
        for row in table.rows:
            writer.writerows(_csv_line(table, row, c) for c in table.columns_with_harmonic())
    writer.writerows({"note": spreadsheet_text(note)} for note in report.notes)
    return text.getvalue().rstrip("\n")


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
