"""How a row differs from a baseline, seed by seed and image by image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from idapl.experiments.reports.intervals import Paired, radius
from idapl.experiments.reports.results import Run
from idapl.experiments.reports.tables import ZERO_SHOT, Row


@dataclass(frozen=True)
class Difference:
    """In points of the score. Where there is no interval, `why_not` says why."""

    points: float | None = None
    interval: tuple[float, float] | None = None
    seeds: tuple[int, ...] = ()  # those that both rows have
    why_not: str = ""

    @property
    def is_clear(self) -> bool:
        """Whether its interval leaves out 0."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def difference(row: Row, baseline: Row, column: str) -> Difference:
    """The row's mean less the baseline's, over the seeds that they share."""
    if not (row.by_seed(column) and baseline.by_seed(column)):
        return Difference(why_not="No difference: one of the two rows has no score.")
    # The zero-shot score that stands beside every result is the same for any seed.
    seeded = [set(each.by_seed(column)) for each in (row, baseline) if each.label != ZERO_SHOT]
    seeds = tuple(sorted(set.intersection(*seeded))) if seeded else ()
    if seeded and not seeds:
        return Difference(why_not="No difference: the two rows share no seed.")
    (mean, ours), (their_mean, theirs) = (_terms(each, column, seeds) for each in (row, baseline))
    if [runs[0].test_images for _, runs in ours] != [runs[0].test_images for _, runs in theirs]:
        return Difference(why_not="No difference: the two rows were tested on other images.")
    points = mean - their_mean
    if why_not := _why_no_interval([run for _, runs in ours + theirs for run in runs], seeds):
        return Difference(points, None, seeds, f"No interval: {why_not}.")
    half = radius(list(_paired(ours, theirs)))
    return Difference(points, (max(-100, points - half), min(100, points + half)), seeds)


_Terms = list[tuple[float, list[Run]]]  # for each set of test images, a slope and each seed's run


def _terms(row: Row, column: str, seeds: tuple[int, ...]) -> tuple[float, _Terms]:
    """A mean over these seeds, and how much it moves with each of the scores that it is made of."""
    seeds = (0,) if row.label == ZERO_SHOT else seeds
    slopes = {column: 1.0}
    if column == "H":  # nearly linear over the width of an interval
        base, novel = (row.mean(half, seeds) or 0.0 for half in ("base", "novel"))
        squared = (base + novel) ** 2 or 1.0
        slopes = {"base": 2 * novel**2 / squared, "novel": 2 * base**2 / squared}
    terms, parts = [], row.parts or [row]
    for part in parts:
        for name, slope in slopes.items():
            runs = {run.seed: run for run in part.runs if run.column == name}
            terms.append((slope / len(parts), [runs[seed] for seed in seeds]))
    return row.mean(column, seeds) or 0.0, terms


def _why_no_interval(runs: list[Run], seeds: tuple[int, ...]) -> str:
    if any(run.metric != "accuracy" for run in runs):
        return "mAP is not a mean over images, so they cannot be paired"
    if any(run.label == ZERO_SHOT for run in runs):
        return f"{ZERO_SHOT} is a score alone. For one, run the method ZeroshotCLIP"
    if len(seeds) < 2:
        return "it takes two seeds or more that both rows have"
    if any(run.outcomes is None for run in runs):
        return "an earlier version saved these results, without each image's outcome"
    sizes = {(run.test_images, len(run.outcomes.right)) for run in runs if run.outcomes}
    if len(sizes) > len({run.test_images for run in runs}):
        return "a result's outcomes are damaged"
    if any(run.outcomes and run.outcomes.independent < 2 for run in runs):
        return "it takes two test images or more"
    return ""


def _paired(ours: _Terms, theirs: _Terms) -> Iterator[Paired]:
    for (slope, runs), (their_slope, their_runs) in zip(ours, theirs, strict=True):
        own, other = ([r.outcomes for r in each if r.outcomes] for each in (runs, their_runs))
        right, their_right = (np.stack([o.right for o in each]) for each in (own, other))
        yield Paired(
            100 * (slope * right - their_slope * their_right),
            min(outcomes.independent for outcomes in own + other),
            100 * max(slope, their_slope),
        )
