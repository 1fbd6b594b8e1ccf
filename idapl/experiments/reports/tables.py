"""Groups evaluations into tables. Two runs share a row only if they differ in their seed alone."""

import dataclasses
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from idapl.errors import IdaplError
from idapl.experiments.reports.results import Conditions, Run, read_runs

ZERO_SHOT = "Zero-shot CLIP"
COLLAPSE_POINTS = 25  # the published CoOp is up to 19 points below zero-shot on novel classes
_ORDER = {"base": 0, "novel": 1, "all": 2}


@dataclass
class Row:
    """One method under one set of settings, over its seeds."""

    label: str
    settings: dict[str, Any] = field(default_factory=dict)  # beyond what its protocol declares
    conditions: Conditions | None = None  # None if the row was expected and has no run
    runs: list[Run] = field(default_factory=list)
    scores: dict[str, dict[int, float]] = field(default_factory=dict)  # by column and seed
    seeds: list[int] = field(default_factory=list)  # those expected, whether run or not
    unofficial: set[str] = field(default_factory=set)  # columns scored on another split
    collapsed: set[tuple[str, int]] = field(default_factory=set)  # columns and seeds

    def by_seed(self, column: str) -> dict[int, float]:
        """Its scores in a column. H has the seeds with both a base and a novel score."""
        if column != "H":
            return self.scores.get(column, {})
        base, novel = self.by_seed("base"), self.by_seed("novel")
        return {s: statistics.harmonic_mean([base[s], novel[s]]) for s in base if s in novel}

    def mean(self, column: str) -> float | None:
        """Over the seeds. H is the harmonic mean of the two means, as the papers compute it."""
        if not (scores := self.by_seed(column)):
            return None
        if column != "H":
            return statistics.fmean(scores.values())
        means = [statistics.fmean(self.scores[c][s] for s in scores) for c in ("base", "novel")]
        return statistics.harmonic_mean(means)

    def deviation(self, column: str) -> float:
        """Of the population, as CoOp computes it."""
        return statistics.pstdev(self.by_seed(column).values())

    def collapsed_seeds(self, column: str) -> list[int]:
        """Those whose score in this column is far below zero-shot CLIP's."""
        parts = ("base", "novel") if column == "H" else (column,)
        marked = {seed for part, seed in self.collapsed if part in parts}
        return sorted(marked & self.by_seed(column).keys())

    def cost(self, key: str) -> float | None:
        """The mean over those of its trainings that measured it."""
        values = {run.model or run.seed: run.costs[key] for run in self.runs if key in run.costs}
        return statistics.fmean(values.values()) if values else None


@dataclass
class Table:
    """One protocol on one data set."""

    protocol: str
    dataset: str
    metric: str = "accuracy"
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def columns_with_harmonic(self) -> list[str]:
        """H follows base and novel, where there are both."""
        columns = list(self.columns)
        if "base" in columns and "novel" in columns:
            columns.insert(columns.index("novel") + 1, "H")
        return columns


@dataclass
class Report:
    """The tables of a folder, and a note for each result that is in none of them."""

    tables: list[Table]
    notes: list[str]


def read_tables(folder: Path) -> Report:
    """Of every evaluation under the folder."""
    evaluations, notes = read_runs(folder)
    if not evaluations:
        problem = f"{folder} holds no results.json of a finished evaluation."
        raise IdaplError("\n  ".join([problem, *notes]))
    groups: dict[str, dict[str, list[Run]]] = {}
    for run in _naming_backbones(evaluations):
        datasets = groups.setdefault(run.protocol, {})
        for name in run.expected.datasets:
            datasets.setdefault(name, [])
        datasets.setdefault(run.dataset, []).append(run)
    tables = []
    for protocol, datasets in groups.items():
        own = []
        for name, runs in datasets.items():
            for metric in sorted({run.metric for run in runs}) or ["score"]:
                own.append(_table(protocol, name, metric, [r for r in runs if r.metric == metric]))
        tables += own
        if len(own) > 1 and protocol != "single":
            tables.append(_average(own))
    return Report(tables, notes)


def _naming_backbones(runs: list[Run]) -> Iterator[Run]:
    """Methods differ in their default backbone. Where one protocol has several, each is shown."""
    backbones: dict[str, set[str]] = {}
    for run in runs:
        if run.backbone:
            backbones.setdefault(run.protocol, set()).add(run.backbone)
    for run in runs:
        if run.backbone and len(backbones[run.protocol]) > 1:
            named = {"MODEL.BACKBONE.NAME": run.backbone}
            yield dataclasses.replace(
                run, settings=run.settings | named, changes=run.changes | named
            )
        else:
            yield run


def _table(protocol: str, dataset: str, metric: str, runs: list[Run]) -> Table:
    columns = dict.fromkeys(
        column for run in runs for column in (*run.expected.columns, run.column)
    )
    table = Table(protocol, dataset, metric, sorted(columns, key=lambda c: _ORDER.get(c, 3)))
    # A checkout's own trainer measures no zero-shot score, but another run may have it.
    known = {(r.test_images, r.backbone): r.zero_shot for r in runs if r.zero_shot is not None}
    baselines: list[Row] = []
    for run in runs:
        row = _add(table.rows, run)
        zero_shot = run.zero_shot
        if zero_shot is None:
            zero_shot = known.get((run.test_images, run.backbone))
        else:
            _add(baselines, _as_zero_shot(run, zero_shot))
        if zero_shot is not None and _has_collapsed(run.score, zero_shot):
            row.collapsed.add((run.column, run.seed))
    labels = list(dict.fromkeys(label for run in runs for label in run.expected.rows))
    present = {row.label for row in table.rows}
    table.rows += [Row(label) for label in labels if label not in present]
    table.rows.sort(key=lambda row: labels.index(row.label) if row.label in labels else len(labels))
    if all(row.label != "ZeroshotCLIP" for row in table.rows):
        table.rows = baselines + table.rows
    return table


def _has_collapsed(score: float, zero_shot: float) -> bool:
    return score < zero_shot / 2 or score < zero_shot - COLLAPSE_POINTS


def _as_zero_shot(run: Run, score: float) -> Run:
    """Zero-shot CLIP on the same images, as a run of its own."""
    backbone = {key: value for key, value in run.changes.items() if "BACKBONE" in key}
    return dataclasses.replace(
        run,
        label=ZERO_SHOT,
        score=score,
        seed=0,
        model=ZERO_SHOT,
        expected=run.expected._replace(seeds=[]),
        settings=backbone,
        changes=backbone,
        conditions=run.conditions._replace(views=None),
        inputs=(None, None),
        costs={},
    )


def _add(rows: list[Row], run: Run) -> Row:
    """To the row that it belongs in, which may be a new one."""
    for row in rows:
        if all(_share_a_row(run, other) for other in row.runs):
            break
    else:
        row = Row(run.label, run.settings, run.conditions)
        rows.append(row)
    row.runs.append(run)
    row.scores.setdefault(run.column, {})[run.seed] = run.score
    row.seeds = sorted({*row.seeds, *run.expected.seeds, run.seed})
    if not run.official:
        row.unofficial.add(run.column)
    return row


def _share_a_row(one: Run, other: Run) -> bool:
    """A row has one set of test images for a column, and one model for a seed."""

    def kind(run: Run) -> tuple[Any, ...]:
        return run.label, run.settings, run.changes, run.conditions, run.inputs

    same_column, same_seed = one.column == other.column, one.seed == other.seed
    if kind(one) != kind(other) or (same_column and one.test_images != other.test_images):
        return False
    if same_seed and same_column and one.model is None:  # nothing shows that they are one model
        return False
    return not same_seed or one.model == other.model


def _average(tables: list[Table]) -> Table:
    """A seed is averaged only where every data set has it; nothing missing is averaged away."""
    first = max(tables, key=lambda table: len(table.rows))
    average = Table(first.protocol, f"Average of {len(tables)}", first.metric, first.columns)
    for model in first.rows:
        kind = (model.label, model.settings, model.conditions)
        alike = [[r for r in t.rows if (r.label, r.settings, r.conditions) == kind] for t in tables]
        rows = [row for found in alike for row in found]
        row = Row(*kind, seeds=sorted({seed for r in rows for seed in r.seeds}))
        row.unofficial = {column for r in rows for column in r.unofficial}
        row.collapsed = {cell for r in rows for cell in r.collapsed}
        if all(len(found) == 1 for found in alike):
            row.scores = {column: _mean_scores(rows, column) for column in first.columns}
        average.rows.append(row)
    return average


def _mean_scores(rows: list[Row], column: str) -> dict[int, float]:
    scores = [row.by_seed(column) for row in rows]
    seeds = [seed for seed in scores[0] if all(seed in each for each in scores)]
    return {seed: statistics.fmean(each[seed] for each in scores) for seed in seeds}
