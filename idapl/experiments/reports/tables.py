"""Groups evaluations into tables. Two runs share a row only if they differ in their seed alone."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from idapl.errors import IdaplError
from idapl.support.files import read_json

Results = dict[str, Any]
ZERO_SHOT = "Zero-shot CLIP"
_ORDER = {"base": 0, "novel": 1, "all": 2}


@dataclass
class Row:
    label: str
    settings: dict[str, Any] = field(default_factory=dict)  # beyond what its protocol declares
    conditions: tuple[Any, ...] = ()  # all else that its runs have in common
    runs: list[Results] = field(default_factory=list)
    scores: dict[str, dict[int, float]] = field(default_factory=dict)  # by column and seed
    seeds: list[int] = field(default_factory=list)  # those expected, whether run or not
    unofficial: set[str] = field(default_factory=set)  # columns scored on another split

    def mean(self, column: str) -> float | None:
        scores = self.scores.get(column)
        return statistics.fmean(scores.values()) if scores else None


@dataclass
class Table:
    protocol: str
    dataset: str
    metric: str = "accuracy"
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


def deviation(scores: dict[int, float]) -> float:
    return statistics.pstdev(scores.values())  # of the population, as CoOp computes it


def read_tables(folder: Path) -> list[Table]:
    found = (read_json(path) for path in sorted(folder.rglob("results.json")))
    evaluations = [run for run in found if isinstance(run, dict) and "evaluation" in run]
    if not evaluations:
        raise IdaplError(f"{folder} holds no results.json of a finished evaluation.")
    groups: dict[str, dict[str, list[Results]]] = {}
    for run in evaluations:
        datasets = groups.setdefault(run["protocol"]["name"], {})
        for name in _expected(run, "datasets"):
            datasets.setdefault(name, [])
        datasets.setdefault(_dataset(run), []).append(run)
    tables = []
    for protocol, datasets in groups.items():
        own = [
            _table(protocol, name, [run for run in runs if metric in run], metric)
            for name, runs in datasets.items()
            for metric in sorted({"mAP" if "mAP" in run else "accuracy" for run in runs})
            or ["score"]
        ]
        tables += own + ([_average(own)] if len(own) > 1 and protocol != "single" else [])
    return tables


def _dataset(run: Results) -> str:
    named = run["protocol"].get("dataset")
    source, target = run["training"].get("dataset"), run["evaluation"]["dataset"]
    return named or (target if source in (None, target) else f"{source} to {target}")


def _expected(run: Results, what: str) -> list[Any]:
    return run["protocol"].get("expected", {}).get(what, [])


def _table(protocol: str, dataset: str, runs: list[Results], metric: str) -> Table:
    columns = [c for run in runs for c in (*_expected(run, "columns"), run["protocol"]["column"])]
    table = Table(protocol, dataset, metric)
    table.columns = sorted(dict.fromkeys(columns), key=lambda column: _ORDER.get(column, 3))
    baselines: list[Row] = []
    for run in runs:
        label = run["protocol"].get("row") or run["training"]["method"]
        row = _row_for(table.rows, run, label, _own_settings(run))
        _add(row, run, run[table.metric], _expected(run, "seeds"))
        shared = {k: v for k, v in run["training"].get("changes", {}).items() if "BACKBONE" in k}
        _add(_row_for(baselines, run, ZERO_SHOT, shared), run, run["zero_shot"][table.metric], [])
    labels = list(dict.fromkeys(label for run in runs for label in _expected(run, "rows")))
    table.rows += [Row(label) for label in labels if all(r.label != label for r in table.rows)]
    table.rows.sort(key=lambda row: labels.index(row.label) if row.label in labels else len(labels))
    if all(row.label != "ZeroshotCLIP" for row in table.rows):
        table.rows[:0] = baselines
    return table


def _own_settings(run: Results) -> dict[str, Any]:
    training, declared = run["training"], run["protocol"].get("declared", {})
    settings = training.get("changes", {}) | run["evaluation"]["settings"]
    if training.get("examples") and training["shots"] != declared.get("DATASET.NUM_SHOTS", 16):
        settings["DATASET.NUM_SHOTS"] = training["shots"]
    if not declared and training.get("classes") not in (None, _usual_half(run)):
        settings["DATASET.SUBSAMPLE_CLASSES"] = training["classes"]
    return {key: value for key, value in settings.items() if declared.get(key) != value}


def _usual_half(run: Results) -> str:
    return "base" if run["protocol"]["name"] == "base2new" else "all"


def _row_for(rows: list[Row], run: Results, label: str, settings: dict[str, Any]) -> Row:
    about, identity = run["evaluation"], run["training"].get("identity", {})
    conditions = [about["split"], about["every"], about["environment"]["precision"]]
    conditions.append(identity.get("weights"))
    if label != ZERO_SHOT:
        conditions += [about["settings"], run["training"].get("changes")]
        conditions += [identity.get("precision"), identity.get("classes or descriptions")]
    for row in rows:
        same = (row.label, row.settings, row.conditions) == (label, settings, tuple(conditions))
        if same and all(_compatible(run, other, label) for other in row.runs):
            return row
    rows.append(Row(label, settings, tuple(conditions)))
    return rows[-1]


def _compatible(run: Results, other: Results, label: str) -> bool:
    """One set of test images for a column, and one model for a seed."""
    one, two = run["identity"], other["identity"]
    same_column = run["protocol"]["column"] == other["protocol"]["column"]
    same_seed = label != ZERO_SHOT and _seed(run) == _seed(other)
    return not (same_column and one["test images"] != two["test images"]) and not (
        same_seed and one["model"] != two["model"]
    )


def _seed(run: Results) -> int:
    return run["training"].get("seed", 0)


def _add(row: Row, run: Results, score: float, expected_seeds: list[int]) -> None:
    column, seed = run["protocol"]["column"], 0 if row.label == ZERO_SHOT else _seed(run)
    row.runs.append(run)
    row.scores.setdefault(column, {})[seed] = score
    row.seeds = sorted({*row.seeds, *expected_seeds, seed})
    if False in (run["evaluation"]["official_split"], run["training"].get("official_split")):
        row.unofficial.add(column)


def _average(tables: list[Table]) -> Table:
    """A seed is averaged only where every data set has it; nothing missing is averaged away."""
    first = max(tables, key=lambda table: len(table.rows))
    average = Table(first.protocol, f"Average of {len(tables)}", first.metric, first.columns)
    for model in first.rows:
        kind = (model.label, model.settings, model.conditions[:4])
        rows = [
            r for t in tables for r in t.rows if (r.label, r.settings, r.conditions[:4]) == kind
        ]
        row = Row(*kind, seeds=sorted({seed for r in rows for seed in r.seeds}))
        row.unofficial = {column for r in rows for column in r.unofficial}
        for column in first.columns if len(rows) == len(tables) else ():
            for seed in row.seeds:
                scores = [r.scores[column][seed] for r in rows if seed in r.scores.get(column, {})]
                if len(scores) == len(tables):
                    row.scores.setdefault(column, {})[seed] = statistics.fmean(scores)
        average.rows.append(row)
    return average
