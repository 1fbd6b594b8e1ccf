"""Draws one table: its sweeps, its rows as bars, or the curves of its trainings."""

import math
import textwrap
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from idapl.experiments.reports.tables import ZERO_SHOT, Row, Table
from idapl.experiments.reports.wording import row_label, row_names, shared_remarks, told_apart

_ACROSS = 3  # panels of curves
_WIDE_RANGE = 50  # values that differ by this factor get a logarithmic axis


def new_figure(width: float, height: float) -> Any:
    """In inches."""
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def sweeps(table: Table, rows: list[Row]) -> Any:
    """A panel for each swept setting and column; a line for each method and set of settings."""
    axes = dict.fromkeys(axis for row in rows for axis in row.runs[0].places)
    lines = {axis: _lines(table, rows, axis) for axis in axes}
    styles = _styles(name for named in lines.values() for name in named)
    figure = new_figure(max(6.5, 1.5 + 3.2 * len(table.columns)), 0.8 + 2.5 * len(axes))
    grid = figure.subplots(len(axes), len(table.columns), squeeze=False)
    for across, (axis, named) in zip(grid, lines.items(), strict=True):
        places = [row.runs[0].places[axis] for row in rows if axis in row.runs[0].places]
        for panel, column in zip(across, table.columns, strict=True):
            positions = _marked_axis(panel, list(dict.fromkeys(places)))
            for name, own in named.items():
                _draw_line(panel, own, axis, positions, column, label=name, **styles[name])
            _draw_zero_shot(panel.axhline, table, column)
            panel.set(xlabel=axis, ylabel=f"{column} {table.metric} (%)")
    _legend(figure)
    return figure


def bars(table: Table, rows: list[Row]) -> Any:
    """A bar for each row's mean, with a dot for each seed."""
    figure = new_figure(3 + 2.5 * len(table.columns), 1.5 + 0.45 * len(rows))
    across = figure.subplots(1, len(table.columns), squeeze=False, sharey=True)[0]
    for panel, column in zip(across, table.columns, strict=True):
        for place, row in enumerate(rows):
            if scores := list(row.by_seed(column).values()):
                panel.barh(place, row.mean(column), color="C0", alpha=0.6)
                panel.plot(scores, [place] * len(scores), "k.", label="one seed")
        _draw_zero_shot(panel.axvline, table, column)
        panel.set(xlabel=f"{column} {table.metric} (%)", xlim=(0, 100))
    names = dict(zip(table.rows, row_names(table), strict=True))
    wrapped = [textwrap.fill(names[row], 40) for row in rows]
    across[0].set_yticks(range(len(rows)), wrapped, parse_math=False)
    across[0].invert_yaxis()
    _legend(figure)
    return figure


def curves(table: Table) -> Any:
    """A panel for each term of the loss and for validation: the seeds' mean, and their range."""
    drawn: dict[str, dict[str, list[dict[int, float]]]] = {}
    for name, row in zip(row_names(table), table.rows, strict=True):
        for run in {run.seed: run for run in row.runs}.values():  # its columns share a training
            for what, points in run.curves.items():
                drawn.setdefault(what, {}).setdefault(name, []).append(points)
    styles = _styles(name for named in drawn.values() for name in named)
    across, down = min(_ACROSS, len(drawn)), math.ceil(len(drawn) / _ACROSS)
    figure = new_figure(max(6.5, 1.5 + 3.2 * across), 0.8 + 2.5 * down)
    for number, what in enumerate(sorted(drawn, key=lambda what: not what.endswith("loss")), 1):
        panel = figure.add_subplot(down, across, number)
        for name, seeds in drawn[what].items():
            _draw_curve(panel, seeds, label=name, **styles[name])
        values = [v for seeds in drawn[what].values() for each in seeds for v in each.values()]
        panel.set(xlabel="epoch", yscale=_scale(values) if what.endswith("loss") else "linear")
        panel.set_ylabel(what, parse_math=False)
        panel.locator_params("x", integer=True, min_n_ticks=1)
    _legend(figure)
    return figure


def _lines(table: Table, rows: list[Row], axis: str) -> dict[str, list[Row]]:
    """The rows that differ on this axis alone, and each one that nothing swept applies to."""
    shared, names = shared_remarks(table), []
    rows = [row for row in rows if axis in row.runs[0].places or not row.runs[0].places]
    for row in rows:
        run = row.runs[0]
        others = [f"{name} {place}" for name, place in run.places.items() if name != axis]
        series = ", ".join([run.series or row.label, *others])
        names.append(series + row_label(row, shared).removeprefix(row.label))
    lines: dict[str, list[Row]] = {}
    for name, row in zip(told_apart(names, rows), rows, strict=True):
        lines.setdefault(name, []).append(row)
    return lines


def _marked_axis(panel: Any, places: list[Any]) -> dict[Any, float]:
    """Where each place lies: a number at its value, and texts one after another."""
    if not any(isinstance(place, str) for place in places):
        panel.set_xscale(_scale(places))
        return {place: place for place in places}
    labels = [textwrap.fill(str(place), max(8, 40 // len(places))) for place in places]
    panel.set_xticks(range(len(places)), labels, parse_math=False, fontsize=8)
    panel.set_xlim(-0.5, len(places) - 0.5)
    return {place: number for number, place in enumerate(places)}


def _scale(values: list[float]) -> str:
    return "log" if values and 0 < _WIDE_RANGE * min(values) <= max(values) else "linear"


def _styles(names: Iterable[str]) -> dict[str, dict[str, str]]:
    return {
        name: {"color": f"C{number % 10}", "linestyle": ("-", ":", "-.")[number // 10 % 3]}
        for number, name in enumerate(dict.fromkeys(names))
    }


def _draw_line(
    panel: Any, rows: list[Row], axis: str, positions: dict[Any, float], column: str, **style: str
) -> None:
    points = []
    for row in (row for row in rows if row.by_seed(column)):
        if places := row.runs[0].places:
            points.append((positions[places[axis]], row.mean(column), row.deviation(column)))
        else:
            panel.axhline(row.mean(column), **style)
    if points:
        panel.errorbar(*zip(*sorted(points), strict=True), marker="o", capsize=3, **style)


def _draw_curve(panel: Any, seeds: list[dict[int, float]], **style: str) -> None:
    epochs = sorted({epoch for points in seeds for epoch in points})
    values = [[points[epoch] for points in seeds if epoch in points] for epoch in epochs]
    panel.plot(epochs, [*map(fmean, values)], marker="." if len(epochs) < 20 else "", **style)
    low, high = [*map(min, values)], [*map(max, values)]
    panel.fill_between(epochs, low, high, color=style["color"], alpha=0.15, linewidth=0)


def _draw_zero_shot(draw: Any, table: Table, column: str) -> None:
    for row in table.rows:
        if row.label == ZERO_SHOT and row.by_seed(column):
            label = row_label(row, shared_remarks(table))
            draw(row.mean(column), color="grey", linestyle="--", label=label)


def _legend(figure: Any) -> None:
    """One for the whole figure, with each label once. The figure grows to hold it."""
    entries = {}
    for panel in figure.axes:
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            entries[label] = handle
    labels = [textwrap.fill(label, 40) for label in entries]
    across = int(figure.get_figwidth() // 3.2)
    legend = figure.legend(
        entries.values(), labels, loc="outside lower center", ncols=across, fontsize=9
    )
    for text in legend.texts:
        text.set_parse_math(False)
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.2 * lines / across)
