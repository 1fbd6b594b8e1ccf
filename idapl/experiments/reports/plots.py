"""Plots of sweeps, and the confusion matrix."""

import re
import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from idapl.engine.run_folder import PLOT_SIGNATURE
from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.tables import ZERO_SHOT, Report, Row, Table
from idapl.experiments.reports.wording import row_label, shared_remarks, views

_MOST_NAMED = 120  # classes whose names fit along an axis
_MOST_COUNTED = 30  # classes whose cells have room for their counts


def plot_tables(report: Report, folder: Path) -> list[Path]:
    """Draws the tables of the protocols that have a plot, and returns the files."""
    paths = []
    for table in report.tables:
        rows = [row for row in table.rows if row.runs and row.label != ZERO_SHOT]
        if any(row.runs[0].point for row in rows):
            figure = _curves(table, rows)
        elif rows and table.protocol in PROTOCOLS and PROTOCOLS[table.protocol].bars:
            figure = _bars(table, rows)
        else:
            continue
        heading = f"{table.protocol}: {table.dataset}"
        if any(row.unofficial for row in rows):
            heading += " (not the official split)"
        title = "; ".join([heading, *shared_remarks(table)])
        figure.suptitle(textwrap.fill(title, 70), parse_math=False)
        name = re.sub(r"[^\w-]", "_", f"{table.protocol}-{table.dataset}")
        paths.append(folder / f"{name}.png")
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(paths[-1])
    return paths


def plot_confusion(results: dict[str, Any], path: Path) -> None:
    """Of every class or, where there are too many to name, of the most confused ones."""
    names = [row["class"] for row in results["per_class"]]
    cells = results["confusion"]  # true class, predicted class and count, where that is not 0
    shown = list(range(len(names))) if len(names) <= _MOST_NAMED else _most_confused(cells)
    counts, shares = _matrices(cells, shown)

    side = min(4 + 0.2 * len(shown), 18)
    figure = _figure(side + 1, side)
    if len(shown) < len(names):
        if any(truth != predicted for truth, predicted, _ in cells):
            figure.suptitle(f"The {len(shown)} most confused of {len(names):,} classes")
        else:
            figure.suptitle(f"{len(shown)} of {len(names):,} classes; none is confused")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class")
    axes.set(xlabel="predicted", ylabel="true")
    labels = [_shortened(names[label]) for label in shown]
    axes.set_xticks(range(len(shown)), labels, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(shown)), labels, fontsize=8, parse_math=False)
    if len(shown) <= _MOST_COUNTED:
        for y, x in np.argwhere(counts):
            colour = "white" if shares[y, x] > 0.6 else "black"
            axes.text(x, y, counts[y, x], ha="center", va="center", fontsize=8, color=colour)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table has the names in full
        figure.savefig(path, metadata={"Software": PLOT_SIGNATURE})


def _most_confused(cells: list[list[int]]) -> list[int]:
    """Both classes of the commonest mistakes, side by side."""
    mistakes = [cell for cell in cells if cell[0] != cell[1]]
    chosen: list[int] = []
    for truth, predicted, _ in sorted(mistakes or cells, key=lambda cell: -cell[2]):
        with_pair = list(dict.fromkeys([*chosen, truth, predicted]))
        if len(with_pair) > _MOST_COUNTED:
            break
        chosen = with_pair
    return chosen


def _matrices(cells: list[list[int]], shown: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Counts among the shown classes, and their shares of all the true class's images."""
    places = {label: place for place, label in enumerate(shown)}
    counts, images = np.zeros((len(shown), len(shown)), dtype=int), np.zeros((len(shown), 1))
    for truth, predicted, count in cells:
        if truth in places:
            images[places[truth]] += count
            if predicted in places:
                counts[places[truth], places[predicted]] = count
    return counts, counts / np.maximum(1, images)


def _shortened(name: str) -> str:
    return name if len(name) <= 30 else f"{name[:29]}…"


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def _told_apart(names: list[str], rows: list[Row]) -> list[str]:
    """A plot has no Views column, so a name says the views where nothing else differs."""
    views_by_name: dict[str, set[str]] = {}
    for name, row in zip(names, rows, strict=True):
        views_by_name.setdefault(name, set()).add(views(row))
    return [
        f"{name}, {views(row)} views" if len(views_by_name[name]) > 1 else name
        for name, row in zip(names, rows, strict=True)
    ]


def _curves(table: Table, rows: list[Row]) -> Any:
    """A panel for each swept setting and column; a line for each method and set of settings."""
    names = []
    for row in rows:
        label = row_label(row, shared_remarks(table))
        names.append(label.replace(row.label, row.runs[0].series or row.label))
    names = _told_apart(names, rows)
    lines: dict[str, dict[str, list[tuple[float, Row]]]] = {}
    for series, row in zip(names, rows, strict=True):
        if point := row.runs[0].point:
            axis, place = point
            lines.setdefault(axis, {}).setdefault(series, []).append((place, row))
    colours = {series: f"C{number}" for number, series in enumerate(dict.fromkeys(names))}
    figure = _figure(1.5 + 3.2 * len(table.columns), 0.8 + 2.5 * len(lines))
    grid = figure.subplots(len(lines), len(table.columns), squeeze=False)
    for panels, (axis, by_series) in zip(grid, lines.items(), strict=True):
        for panel, column in zip(panels, table.columns, strict=True):
            for series, points in by_series.items():
                _draw_line(panel, points, column, label=series, color=colours[series])
            _draw_zero_shot(panel.axhline, table, column)
            panel.set(xlabel=axis, ylabel=f"{column} {table.metric} (%)")
    _legend(figure)
    return figure


def _draw_line(panel: Any, points: list[tuple[float, Row]], column: str, **style: str) -> None:
    places, means, deviations = [], [], []
    for place, row in sorted(points, key=lambda point: point[0]):
        if row.by_seed(column):
            places.append(place)
            means.append(row.mean(column))
            deviations.append(row.deviation(column))
    if places:
        panel.errorbar(places, means, deviations, marker="o", capsize=3, **style)


def _bars(table: Table, rows: list[Row]) -> Any:
    figure = _figure(3 + 2.5 * len(table.columns), 1.5 + 0.45 * len(rows))
    panels = figure.subplots(1, len(table.columns), squeeze=False, sharey=True)[0]
    for panel, column in zip(panels, table.columns, strict=True):
        for place, row in enumerate(rows):
            if scores := list(row.by_seed(column).values()):
                panel.barh(place, row.mean(column), color="C0", alpha=0.6)
                panel.plot(scores, [place] * len(scores), "k.", label="one seed")
        _draw_zero_shot(panel.axvline, table, column)
        panel.set(xlabel=f"{column} {table.metric} (%)", xlim=(0, 100))
    names = _told_apart([row_label(row, shared_remarks(table)) for row in rows], rows)
    wrapped = [textwrap.fill(name, 40) for name in names]
    panels[0].set_yticks(range(len(rows)), wrapped, parse_math=False)
    panels[0].invert_yaxis()
    _legend(figure)
    return figure


def _legend(figure: Any) -> None:
    """One for the whole figure, with each label once."""
    entries = {}
    for panel in figure.axes:
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            entries[label] = handle
    labels = [textwrap.fill(label, 45) for label in entries]
    figure.legend(entries.values(), labels, loc="outside lower center", ncols=2, fontsize=9)


def _draw_zero_shot(draw: Any, table: Table, column: str) -> None:
    for row in table.rows:
        if row.label == ZERO_SHOT and row.by_seed(column):
            label = row_label(row, shared_remarks(table))
            draw(row.mean(column), color="grey", linestyle="--", label=label)
