"""A report's plots as files, and the confusion matrix."""

import re
import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports import panels
from idapl.experiments.reports.tables import ZERO_SHOT, Report, Table
from idapl.experiments.reports.wording import shared_remarks

_MOST_NAMED = 120  # classes whose names fit along an axis
_MOST_COUNTED = 30  # classes whose cells have room for their counts


def plot_tables(report: Report, folder: Path) -> list[Path]:
    """Draws the sweeps, the protocols that have a plot and the curves, and returns the files."""
    paths = []
    for table in report.tables:
        rows = [row for row in table.rows if row.runs and row.label != ZERO_SHOT]
        if any(row.runs[0].places for row in rows):
            paths.append(_saved(panels.sweeps(table, rows), table, folder))
        elif rows and table.protocol in PROTOCOLS and PROTOCOLS[table.protocol].bars:
            paths.append(_saved(panels.bars(table, rows), table, folder))
        if any(run.curves for row in rows for run in row.runs):
            paths.append(_saved(panels.curves(table), table, folder, "-curves"))
    return paths


def _saved(figure: Any, table: Table, folder: Path, suffix: str = "") -> Path:
    heading = f"{table.protocol}: {table.dataset}"
    if any(row.unofficial for row in table.rows):
        heading += " (not the official split)"
    title = "; ".join([heading, *shared_remarks(table)])
    figure.suptitle(textwrap.fill(title, int(9 * figure.get_figwidth())), parse_math=False)
    name = re.sub(r"[^\w-]", "_", f"{table.protocol}-{table.dataset}")
    path = folder / f"{name}{suffix}.png"
    folder.mkdir(parents=True, exist_ok=True)
    _save(figure, path)
    return path


def _save(figure: Any, path: Path, **options: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table has the names in full
        figure.savefig(path, **options)


def plot_confusion(results: dict[str, Any], path: Path) -> None:
    """Of every class or, where there are too many to name, of the most confused ones."""
    from idapl.engine.run_folder import PLOT_SIGNATURE  # imports torch, which a report can spare

    names = [row["class"] for row in results["per_class"]]
    cells = results["confusion"]  # true class, predicted class and count, where that is not 0
    shown = list(range(len(names))) if len(names) <= _MOST_NAMED else _most_confused(cells)
    counts, shares = _matrices(cells, shown)

    side = min(4 + 0.2 * len(shown), 18)
    figure = panels.new_figure(side + 1, side)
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
    _save(figure, path, metadata={"Software": PLOT_SIGNATURE})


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
