"""What a table says to a reader: its title, its rows' labels, its cells and its notes."""

from collections.abc import Sequence

from idapl.experiments.reports.published import published_parameters, published_scores
from idapl.experiments.reports.tables import COLLAPSE_POINTS, ZERO_SHOT, Row, Table

UNOFFICIAL, COLLAPSED = "†", "‡"
_COSTS = {
    "Parameters": "parameters",
    "Encode s": "encoding_seconds",
    "Train s": "training_seconds",
    "Encode + train s": "total_seconds",
    "Peak MiB": "peak_memory_mib",
}


def title(table: Table) -> str:
    """The protocol, data set and metric, and what is true of every row."""
    heading = f"{table.protocol}: {table.dataset}, {table.metric} (%)"
    return "; ".join([heading, *shared_remarks(table)])


def shared_remarks(table: Table) -> list[str]:
    """What is true of every row, and so belongs in the title."""
    by_row = [_remarks(row) for row in table.rows if row.conditions]
    if not by_row:
        return []
    return [remark for remark in by_row[0] if all(remark in remarks for remarks in by_row)]


def row_label(row: Row, without: Sequence[str] = ()) -> str:
    """Its name and, in brackets, what is unusual about it."""
    remarks = [remark for remark in _remarks(row) if remark not in without]
    return f"{row.label} ({', '.join(remarks)})" if remarks else row.label


def _remarks(row: Row) -> list[str]:
    remarks = []
    for key, value in row.settings.items():
        name = "backbone" if "BACKBONE" in key else key.rpartition(".")[2]
        remarks.append(f"{name} {value}")
    if conditions := row.conditions:
        if conditions.split != "test":
            remarks.append(conditions.split)
        if conditions.every > 1:
            remarks.append(f"1 image in {conditions.every}")
        if conditions.precision and conditions.precision != "fp32":
            remarks.append(conditions.precision)
    return remarks


def views(row: Row) -> str:
    """How many stored views of an image it trained on, or "fresh"."""
    if row.conditions is None or row.conditions.views is None:
        return ""
    return str(row.conditions.views or "fresh")


def grid(table: Table) -> list[list[str]]:
    """The headings and then each row, without the columns that no row fills."""
    rows = [_cells(table, row) for row in table.rows]
    if not rows:
        return [[]]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [headings, *([row[heading] for heading in headings] for row in rows)]


def _cells(table: Table, row: Row) -> dict[str, str]:
    cells = {"Method": row_label(row, shared_remarks(table)), "Views": views(row)}
    for column in table.columns_with_harmonic():
        cells[column] = _mean(row, column)
    published = published_scores(table, row)
    figures = [published[column] for column in table.columns if column in published]
    cells["Published"] = " / ".join("?" if f is None else f"{f:.1f}" for f in figures)
    seeds = [] if row.label == ZERO_SHOT else row.seeds
    cells["Seeds"] = "; ".join(_seed(table, row, seed) for seed in seeds)
    for heading, key in _COSTS.items():
        cost = row.cost(key)
        cells[heading] = "" if cost is None else f"{cost:,.0f}"
    return cells


def _mean(row: Row, column: str) -> str:
    count, mean = len(row.by_seed(column)), row.mean(column)
    words = ["missing" if mean is None else f"{mean:.1f}"]
    if count > 1:
        words.append(f"± {row.deviation(column):.1f}")
    if 0 < count < len(row.seeds):
        words.append(f"({count} of {len(row.seeds)} seeds)")
    if column in row.unofficial:
        words.append(UNOFFICIAL)
    if row.collapsed_seeds(column):
        words.append(COLLAPSED)
    return " ".join(words)


def _seed(table: Table, row: Row, seed: int) -> str:
    figures = []
    for column in table.columns:
        score = row.by_seed(column).get(seed)
        mark = COLLAPSED if seed in row.collapsed_seeds(column) else ""
        figures.append("missing" if score is None else f"{score:.1f}{mark}")
    return f"{seed}: {'/'.join(figures)}"


def notes(table: Table) -> list[str]:
    """What the marks mean, and what a reader should know before comparing the rows."""
    if not table.rows:
        return ["All runs are missing."]
    runs = [run for row in table.rows if row.label != ZERO_SHOT for run in row.runs]
    lines = []
    if any(row.unofficial for row in table.rows):
        lines.append(
            f"{UNOFFICIAL} Not the official split, so not comparable with published figures."
        )
    if any(row.collapsed_seeds(column) for row in table.rows for column in table.columns):
        lines.append(
            f"{COLLAPSED} Collapsed: a run scored under half of zero-shot CLIP on the same images, "
            f"or more than {COLLAPSE_POINTS} points below it. The mean includes that run."
        )
    if any("total_seconds" in run.costs and not run.in_checkout for run in runs):
        lines.append(
            'Runs under "Encode + train s" were saved by version 0.1, which timed the two together '
            "and took the peak memory of the whole process."
        )
    resources: dict[str, set[str]] = {}
    for run in runs:
        if run.extra_resources:
            resources.setdefault(run.method, set()).update(run.extra_resources)
    if resources:
        listed = (f"{method}: {', '.join(sorted(used))}" for method, used in resources.items())
        lines.append(f"Extra resources. {'; '.join(listed)}.")
    counts = published_parameters({run.method for run in runs})
    if counts and table.protocol == "base2new":
        listed = (f"{method} {count}" for method, count in counts.items())
        lines.append(
            f"Published parameter counts, for all 102 Flowers102 names: {'; '.join(listed)}."
        )
    return lines
