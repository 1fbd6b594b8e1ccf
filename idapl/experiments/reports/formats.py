"""Writes tables for the terminal, Markdown, CSV and LaTeX."""

import csv
import functools
import io
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from tabulate import tabulate

from idapl.experiments.reports.tables import ZERO_SHOT, Row, Table, deviation
from idapl.support.escaping import printable, spreadsheet_text

_UNOFFICIAL = "Not the official split, so not comparable with published figures."


def render(tables: Sequence[Table], form: str) -> str:
    if form == "csv":
        return _csv(tables)
    write = {"terminal": _terminal, "markdown": _markdown, "latex": _latex}[form]
    blocks = []
    for table in tables:
        heading = f"{table.protocol}: {table.dataset}, {table.metric} (%)"
        title = "; ".join([heading, *shared_remarks(table)])
        rows = [_cells(table, row) for row in table.rows]
        used = [key for key in (rows[0] if rows else {}) if any(row[key] for row in rows)]
        grid = [used, *([printable(row[key]) for key in used] for row in rows)]
        notes = _notes(table) if rows else ["All runs are missing."]
        blocks.append(write(printable(title), grid, notes))
    return "\n\n".join(blocks)


def _terminal(title: str, grid: list[list[str]], notes: list[str]) -> str:
    return "\n".join([title, tabulate(grid, "firstrow", disable_numparse=True), *notes])


def _markdown(title: str, grid: list[list[str]], notes: list[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*|<>\[\]&])", r"\\\1", text)

    cells = [[escaped(cell) for cell in row] for row in grid]
    body = tabulate(cells, "firstrow", "github", disable_numparse=True)
    return "\n\n".join([f"**{escaped(title)}**", body, *map(escaped, notes)])


def _latex(title: str, grid: list[list[str]], notes: list[str]) -> str:
    body = tabulate(grid, "firstrow", "latex_booktabs", disable_numparse=True)
    body = body.replace("±", r"$\pm$").replace("†", r"$^\dagger$").replace("|", r"\textbar{}")
    return "\n".join([*(f"% {line}" for line in (title, *notes)), body])


def _csv(tables: Sequence[Table]) -> str:
    """One line for each row and column, with plain numbers."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        [
            "protocol",
            "dataset",
            "method",
            "column",
            "metric",
            "mean",
            "deviation",
            "seeds",
            "missing_seeds",
            "official_split",
            "published",
            "views",
            "parameters",
            "train_seconds",
            "peak_memory_mib",
        ]
    )
    for table, row in [(each, row) for each in tables for row in each.rows]:
        for column, scores in _with_harmonic(table, row).items():
            mean = _harmonic(row) if column == "H" else row.mean(column)
            names = table.protocol, table.dataset, row_label(row), column, table.metric
            writer.writerow(
                [
                    *map(spreadsheet_text, names),
                    *(("", "") if mean is None else (f"{mean:.3f}", f"{deviation(scores):.3f}")),
                    " ".join(f"{seed}={score:.3f}" for seed, score in sorted(scores.items())),
                    " ".join(str(seed) for seed in row.seeds if seed not in scores)
                    if row.seeds
                    else "all",
                    not row.unofficial,
                    _published(table, row).get(column),
                    *(
                        _training(row, key)
                        for key in ("views", "parameters", "seconds", "peak_memory_mib")
                    ),
                ]
            )
    return text.getvalue().rstrip("\n")


def _cells(table: Table, row: Row) -> dict[str, str]:
    cells, by_column = {"Method": row_label(row, shared_remarks(table))}, _with_harmonic(table, row)
    views = _training(row, "views")
    cells["Views"] = "" if views is None else f"{views:g}" if views else "fresh"
    for column, scores in by_column.items():
        mean = _harmonic(row) if column == "H" else row.mean(column)
        text = "missing" if mean is None else f"{mean:.1f}"
        text += f" ± {deviation(scores):.1f}" if len(scores) > 1 else ""
        text += (
            f" ({len(scores)} of {len(row.seeds)} seeds)"
            if 0 < len(scores) < len(row.seeds)
            else ""
        )
        cells[column] = text + " †" * (column in row.unofficial)
    published = _published(table, row)
    cells["Published"] = " / ".join(
        f"{published[c]:.1f}" if published[c] else "?" for c in table.columns if c in published
    )
    cells["Seeds"] = "; ".join(
        f"{seed}: " + "/".join(_figure(row.scores.get(c, {}).get(seed)) for c in table.columns)
        for seed in row.seeds
        if seed or row.label != ZERO_SHOT
    )
    for title, key in (
        ("Parameters", "parameters"),
        ("Train s", "seconds"),
        ("Peak MiB", "peak_memory_mib"),
    ):
        cells[title] = "" if (value := _training(row, key)) is None else f"{value:,.0f}"
    return cells


def _figure(score: float | None) -> str:
    return "missing" if score is None else f"{score:.1f}"


def _with_harmonic(table: Table, row: Row) -> dict[str, dict[int, float]]:
    columns = {}
    for column in table.columns:
        columns[column] = scores = row.scores.get(column, {})
        if column == "novel" and "base" in columns:
            both = scores.keys() & columns["base"].keys()
            columns["H"] = {
                s: statistics.harmonic_mean([columns["base"][s], scores[s]]) for s in both
            }
    return columns


def _harmonic(row: Row) -> float | None:
    """Of the two means, as the papers compute it, over the seeds that have both."""
    base, novel = row.scores.get("base", {}), row.scores.get("novel", {})
    if not (seeds := base.keys() & novel.keys()):
        return None
    return statistics.harmonic_mean([statistics.fmean(p[s] for s in seeds) for p in (base, novel)])


def _remarks(row: Row) -> list[str]:
    remarks = [
        f"{'backbone' if 'BACKBONE' in key else key.rpartition('.')[2]} {value}"
        for key, value in row.settings.items()
        if key != "DATALOADER.VIEWS" or not row.runs
    ]
    if row.conditions:
        split, every, precision, *_ = row.conditions
        remarks += [split] * (split != "test") + [f"1 image in {every}"] * (every > 1)
        remarks += [precision] * (precision != "fp32")
    return remarks


def shared_remarks(table: Table) -> list[str]:
    """What is true of every row, and so belongs in the title."""
    remarks = [_remarks(row) for row in table.rows if row.conditions]
    return [remark for remark in next(iter(remarks), []) if all(remark in r for r in remarks)]


def row_label(row: Row, without: Sequence[str] = ()) -> str:
    remarks = [remark for remark in _remarks(row) if remark not in without]
    return f"{row.label} ({', '.join(remarks)})" if remarks else row.label


def _training(row: Row, key: str) -> float | None:
    """The mean over the row's trainings."""
    records = {run["identity"]["model"]: run["training"] for run in row.runs}.values()
    values = [r[key] for r in records if r.get("examples") and r.get(key) is not None]
    return statistics.fmean(values) if values and row.label != ZERO_SHOT else None


@functools.cache
def _papers() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))


def _published(table: Table, row: Row) -> dict[str, float | None]:
    paper = _papers().get(table.protocol, {})
    entry = paper.get("rows", {}).get("ZeroshotCLIP" if row.label == ZERO_SHOT else row.label, {})
    settings = {key: value for key, value in row.settings.items() if key != "DATALOADER.VIEWS"}
    comparable = row.conditions[:1] == ("test",) and settings == entry.get("when", {})
    if not comparable or table.dataset not in entry:
        return {}
    figures = zip(paper["columns"], entry[table.dataset], strict=True)
    return {column: figure for column, figure in figures if column not in row.unofficial}


def _notes(table: Table) -> list[str]:
    runs = [run for row in table.rows if row.label != ZERO_SHOT for run in row.runs]
    notes = [f"† {_UNOFFICIAL}"] * any(row.unofficial for row in table.rows)
    resources: dict[str, set[str]] = {}
    for run in runs:
        used = run["training"].get("extra_resources", []) + run["evaluation"]["extra_resources"]
        if used:
            resources.setdefault(run["training"]["method"], set()).update(used)
    if resources:
        listed = (f"{method}: {', '.join(sorted(used))}" for method, used in resources.items())
        notes.append(f"Extra resources. {'; '.join(listed)}.")
    methods = {run["training"]["method"] for run in runs}
    counts = [
        f"{name} {count}" for name, count in _papers()["parameters"].items() if name in methods
    ]
    if counts and table.protocol == "base2new":
        notes.append(
            f"Published parameter counts, for all 102 Flowers102 names: {'; '.join(counts)}."
        )
    return notes
