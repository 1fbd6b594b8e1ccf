"""Plots of sweeps, and the confusion matrix."""

import re
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.formats import row_label, shared_remarks
from idapl.experiments.reports.tables import ZERO_SHOT, Row, Table, deviation


def plot_tables(tables: Sequence[Table], folder: Path) -> list[Path]:
    paths = []
    for table in tables:
        rows = [row for row in table.rows if row.runs and row.label != ZERO_SHOT]
        if any(row.runs[0]["protocol"].get("point") for row in rows):
            figure = _curves(table, rows)
        elif rows and table.protocol in PROTOCOLS and PROTOCOLS[table.protocol].bars:
            figure = _bars(table, rows)
        else:
            continue
        unofficial = " (not the official split)" * any(row.unofficial for row in rows)
        title = "; ".join(
            [f"{table.protocol}: {table.dataset}{unofficial}", *shared_remarks(table)]
        )
        figure.suptitle(textwrap.fill(title, 70), parse_math=False)
        folder.mkdir(parents=True, exist_ok=True)
        paths.append(
            folder / (re.sub(r"[^\w-]", "_", f"{table.protocol}-{table.dataset}") + ".png")
        )
        figure.savefig(paths[-1])
    return paths


def plot_confusion(results: dict[str, Any], path: Path) -> None:
    names = [row["class"] for row in results["per_class"]]
    counts = np.zeros((len(names), len(names)), dtype=int)
    for truth, predicted, count in results["confusion"]:
        counts[truth, predicted] = count
    side = min(4 + 0.2 * len(names), 18)
    figure = _figure(side + 1, side)
    axes = figure.subplots()
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class"
    )
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) <= 120:  # beyond that, class numbers
        short = [name if len(name) <= 30 else f"{name[:29]}…" for name in names]
        axes.set_xticks(range(len(names)), short, rotation=90, fontsize=8, parse_math=False)
        axes.set_yticks(range(len(names)), short, fontsize=8, parse_math=False)
    for truth, predicted, count in results["confusion"] if len(names) <= 30 else ():
        colour = "white" if shares[truth, predicted] > 0.6 else "black"
        axes.text(predicted, truth, count, ha="center", va="center", fontsize=8, color=colour)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table has the names in full
        figure.savefig(path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def _curves(table: Table, rows: list[Row]) -> Any:
    """A panel for each swept setting and column; a line for each method and set of settings."""
    lines: dict[str, dict[str, list[tuple[float, Row]]]] = {}
    for row in rows:
        about = row.runs[0]["protocol"]
        (axis, value), series = (
            about["point"],
            row_label(row, shared_remarks(table)).replace(row.label, about["series"]),
        )
        lines.setdefault(axis, {}).setdefault(series, []).append((value, row))
    colours = list(dict.fromkeys(series for by_series in lines.values() for series in by_series))
    figure = _figure(1.5 + 3.2 * len(table.columns), 0.8 + 2.5 * len(lines))
    grid = figure.subplots(len(lines), len(table.columns), squeeze=False)
    for panels, (axis, by_series) in zip(grid, lines.items(), strict=True):
        for panel, column in zip(panels, table.columns, strict=True):
            for series, points in by_series.items():
                shown = [
                    (x, r.mean(column), deviation(r.scores[column]))
                    for x, r in points
                    if column in r.scores
                ]
                if shown:
                    style = {"color": f"C{colours.index(series)}", "marker": "o", "capsize": 3}
                    panel.errorbar(*zip(*sorted(shown), strict=True), label=series, **style)
            _draw_zero_shot(panel.axhline, table, column)
            panel.set(xlabel=axis, ylabel=f"{column} {table.metric} (%)")
    _legend(figure)
    return figure


def _bars(table: Table, rows: list[Row]) -> Any:
    figure = _figure(3 + 2.5 * len(table.columns), 1.5 + 0.45 * len(rows))
    panels = figure.subplots(1, len(table.columns), squeeze=False, sharey=True)[0]
    for panel, column in zip(panels, table.columns, strict=True):
        for place, row in enumerate(rows):
            if scores := list(row.scores.get(column, {}).values()):
                panel.barh(place, row.mean(column), color="C0", alpha=0.6)
                panel.plot(scores, [place] * len(scores), "k.", label=None if place else "one seed")
        _draw_zero_shot(panel.axvline, table, column)
        panel.set(xlabel=f"{column} {table.metric} (%)", xlim=(0, 100))
    panels[0].set_yticks(range(len(rows)), [row.label for row in rows], parse_math=False)
    panels[0].invert_yaxis()
    _legend(figure)
    return figure


def _legend(figure: Any) -> None:
    pairs = (zip(*panel.get_legend_handles_labels(), strict=True) for panel in figure.axes)
    entries = {textwrap.shorten(label, 60): handle for pair in pairs for handle, label in pair}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=2, fontsize=9)


def _draw_zero_shot(line: Any, table: Table, column: str) -> None:
    for row in table.rows:
        if row.label == ZERO_SHOT and column in row.scores:
            line(
                row.mean(column),
                color="grey",
                linestyle="--",
                label=row_label(row, shared_remarks(table)),
            )
