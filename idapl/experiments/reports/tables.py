"""Groups evaluations into tables. Two runs share a row only if they differ in their seed alone."""

import dataclasses
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from idapl.errors import IdaplError
from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.results import Conditions, Run, read_runs

ZERO_SHOT = "Zero-shot CLIP"
COLLAPSE_POINTS = 25  # the published CoOp is up to 19 points below zero-shot on novel classes
_ORDER = {"base": 0, "novel": 1, "all": 2}


@dataclass(eq=False)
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
    parts: list["Row"] = field(default_factory=list)  # of an average: the data sets' own rows

    def by_seed(self, column: str) -> dict[int, float]:
        """Its scores in a column. H has the seeds with both a base and a novel score."""
        if column != "H":
            return self.scores.get(column, {})
        base, novel = self.by_seed("base"), self.by_seed("novel")
        return {s: statistics.harmonic_mean([base[s], novel[s]]) for s in base if s in novel}

    def mean(self, column: str, seeds: Collection[int] = ()) -> float | None:
        """Over all or these seeds. H is the harmonic mean of the two means, as in the papers."""
        scores = {s: score for s, score in self.by_seed(column).items() if s in seeds or not seeds}
        if not scores:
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
    is_average: bool = False
    source: str | None = None  # what was trained on, if the table is one target of a transfer

    def columns_with_harmonic(self) -> list[str]:
        """H follows base and novel, where there are both."""
        columns = list(self.columns)
        if "base" in columns and "novel" in columns:
            columns.insert(columns.index("novel") + 1, "H")
        return columns

    def of_target(self, column: str) -> "Table":
        """One column of a transfer, as the table of that data set."""
        rows = [
            dataclasses.replace(
                row,
                runs=[
                    dataclasses.replace(run, dataset=column, column="all")
                    for run in row.runs
                    if run.column == column
                ],
                scores={"all": row.by_seed(column)},
                unofficial={"all"} if column in row.unofficial else set(),
                collapsed={("all", seed) for seed in row.collapsed_seeds(column)},
            )
            for row in self.rows
        ]
        return Table(self.protocol, column, self.metric, ["all"], rows, source=self.dataset)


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
            tables.append(averaged(own, lined_up(own)))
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
    if protocol in PROTOCOLS and PROTOCOLS[protocol].table_of:  # however its runs were started
        labels = [*PROTOCOLS[protocol].methods, *labels]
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
        places={},
        outcomes=None,
        curves={},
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


def lined_up(tables: Sequence[Table]) -> list[list[Row | None]]:
    """For each kind of row, its row in each of the tables, or None."""
    ran = {row.label for table in tables for row in table.rows if row.conditions}
    lines: list[list[Row | None]] = []
    placed: set[Row | None] = set()
    for home in sorted(tables, key=lambda t: -sum(bool(row.conditions) for row in t.rows)):
        for row in home.rows:
            if row not in placed and (row.conditions or row.label not in ran):
                lines.append([row if t is home else _counterpart(row, t) for t in tables])
                placed.update(lines[-1])
    return lines


def _counterpart(model: Row, table: Table) -> Row | None:
    """Each data set may be thinned by its own TEST.EVERY. Among several, the same one counts."""

    def kind(row: Row) -> tuple[Any, ...]:
        return row.label, row.settings, row.conditions and row.conditions._replace(every=1)

    alike = [row for row in table.rows if kind(row) == kind(model)]
    if len(alike) > 1:
        alike = [row for row in alike if row.conditions == model.conditions]
    return alike[0] if len(alike) == 1 else None


def averaged(tables: Sequence[Table], lines: Sequence[Sequence[Row | None]]) -> Table:
    """A seed is averaged only where every data set has it; nothing missing is averaged away."""
    first = max(tables, key=lambda table: len(table.rows))
    name = f"Average of {len(tables)}"
    average = Table(first.protocol, name, first.metric, first.columns, is_average=True)
    for line in lines:
        rows = [row for row in line if row]
        row = Row(rows[0].label, rows[0].settings, rows[0].conditions, parts=rows)
        row.seeds = sorted({seed for r in rows for seed in r.seeds})
        row.unofficial = {column for r in rows for column in r.unofficial}
        row.collapsed = {cell for r in rows for cell in r.collapsed}
        if all(line):
            row.scores = {column: _mean_scores(rows, column) for column in first.columns}
        average.rows.append(row)
    return average


def _mean_scores(rows: list[Row], column: str) -> dict[int, float]:
    scores = [row.by_seed(column) for row in rows]
    seeds = [seed for seed in scores[0] if all(seed in each for each in scores)]
    return {seed: statistics.fmean(each[seed] for each in scores) for seed in seeds}
