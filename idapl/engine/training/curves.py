"""Each term of the loss, and the validation score, over the epochs of a run."""

import math
from collections.abc import Mapping
from statistics import fmean

# The curves travel in the model's header, which must stay small however long the run was.
MOST_POINTS = 100

# Under "losses" and "validation": for each term or metric, its value by epoch, counted from 1.
Curves = dict[str, dict[str, dict[int, float]]]


def extend(curves: Curves, kind: str, epoch: int, values: Mapping[str, float]) -> None:
    """Adds one epoch's point to each of these curves."""
    for name, value in values.items():
        curves.setdefault(kind, {}).setdefault(name, {})[epoch] = value


def for_the_record(curves: Curves) -> dict[str, dict[str, dict[str, float]]]:
    """As JSON, to four digits. In a long curve, a point is the mean since the point before."""
    return {
        kind: {name: _shortened(points) for name, points in named.items()}
        for kind, named in curves.items()
    }


def _shortened(points: dict[int, float]) -> dict[str, float]:
    epochs, width = list(points), math.ceil(len(points) / MOST_POINTS)
    spans = (epochs[start : start + width] for start in range(0, len(epochs), width))
    return {str(span[-1]): float(f"{fmean(points[e] for e in span):.4g}") for span in spans}
