"""Expands a protocol into independent jobs.

    OUT/models/DATA/METHOD-HASH/seedN/             one training, shared by every row that needs it
    OUT/PROTOCOL/DATA/ROW-HASH/COLUMN/seedN/       one evaluation

HASH stands for the settings, so runs that differ never meet in one folder.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idapl.backbone.names import absolute_name
from idapl.config.defaults import INCIDENTAL
from idapl.config.tree import flatten
from idapl.data.benchmarks.cards import find_card
from idapl.data.sources import data_argument
from idapl.engine.configuration import (
    Settings,
    changes_from_recipe,
    configure,
    recipe,
    recipe_ending,
    with_card,
)
from idapl.errors import IdaplError
from idapl.experiments.protocols import Protocol, Variant, protocol_named
from idapl.methods.registry import method_named
from idapl.support.files import data_root, digest

_FILES = {f"DATASET.{key}" for key in ("DESCRIPTIONS", "NAMES", "CAPTIONS", "CLASSES", "SYNONYMS")}


@dataclass(frozen=True)
class Stage:
    """One training: a recipe, and what overrides it."""

    recipe: Settings
    overrides: Settings

    @property
    def folder(self) -> str:
        return self.overrides["OUTPUT_DIR"]


@dataclass(frozen=True)
class Cell:
    """One figure of a table, for one seed."""

    stages: Sequence[Stage]
    weight: float | None  # of the last stage in an ensemble with the first
    test: Settings
    label: dict[str, Any]  # becomes "protocol" in results.json


Job = list[Cell]  # cells that share a training, and so must not run at the same time


def plan(
    name: str,
    out: Path,
    data: Sequence[str] = (),
    methods: Sequence[str] = (),
    seeds: Sequence[int] = (1, 2, 3),
    overrides: Settings | None = None,
) -> list[Job]:
    protocol = protocol_named(name)
    if methods and all(row.method for row in protocol.rows):
        fixed = {row.method for row in protocol.rows}
        if not set(methods) <= fixed:
            raise IdaplError(f"The rows of {name} fix its methods: {', '.join(sorted(fixed))}.")
    overrides = _absolute(overrides or {})
    data = [data_argument(entry, overrides["DATASET.ROOT"]) for entry in data] or protocol.data
    rows = {
        _row_label(row, method): (row, method)
        for row in protocol.rows
        for method in ([row.method] if row.method else methods or protocol.methods)
        if not row.takes or row.takes in overrides
    }
    sources = data[:1] if protocol.transfer else data
    columns = [_title(entry) for entry in data] if protocol.transfer else protocol.columns
    expected = {"rows": list(rows), "columns": columns, "seeds": list(seeds)}
    expected["datasets"] = [_title(source) for source in sources]

    jobs: dict[str, Job] = {}
    for source, label, seed in itertools.product(sources, rows, dict.fromkeys(seeds)):
        row, method = rows[label]
        private = {other.takes for other in protocol.rows} - {row.takes}
        given = {key: value for key, value in overrides.items() if key not in private}
        run = {"DATASET.NAME": source, "SEED": seed}
        stages = [_stage(protocol, row, method, given, run, out)]
        if row.after:
            stages.insert(0, _stage(protocol, row.after, row.after.method, given, run, out))
            if row.weight is None:
                start = {"MODEL.INIT_WEIGHTS": stages[0].folder}
                stages[1] = Stage(stages[1].recipe, {**stages[1].overrides, **start})
        # What the row itself changes. A report names only the changes beyond these.
        taken = {key: given[key] for key in given.keys() & {row.takes}}
        own = _stage(protocol, row, method, taken, run, out)
        declared = changes_from_recipe(configure(own.recipe, own.overrides))
        declared |= {"DATASET.NUM_SHOTS": own.overrides.get("DATASET.NUM_SHOTS", -1)}
        declared |= {} if row.weight is None else {"weight": row.weight}
        about = {"name": name, "dataset": _title(source), "row": label, "point": row.point}
        about |= {"series": method, "declared": declared, "expected": expected}
        folder = out.resolve() / name / _title(source) / f"{_slug(label)}-{_hash(given)}"
        for number, column in enumerate(columns):
            test = {
                "DATASET.NAME": data[number] if protocol.transfer else source,
                "DATASET.SUBSAMPLE_CLASSES": _CLASSES.get(column, "all"),
                "OUTPUT_DIR": str(folder / column / f"seed{seed}"),
            }
            cell = Cell(stages, row.weight, test, about | {"column": column})
            jobs.setdefault(stages[0].folder, []).append(cell)
    return list(jobs.values())


_CLASSES = {"base": "base", "novel": "new"}


def _stage(
    protocol: Protocol, row: Variant, method: str, given: Settings, run: Settings, out: Path
) -> Stage:
    swept = {key: value for key, value in row.settings.items() if not key.startswith("MODEL.")}
    overrides = {**protocol.settings, **row.settings, **given, **swept, **run}
    train_on = overrides.get("DATASET.TRAIN_ON", "images")
    variant = recipe_ending(method, protocol.recipe_suffix)
    base = with_card(recipe(method, variant, train_on), overrides)
    cfg = flatten(configure(base, overrides))
    unimportant = {*_UNHASHED, *method_named(method).scoring_keys, "SEED"}
    name = f"{method}-{_hash({key: cfg[key] for key in cfg.keys() - unimportant})}"
    folder = out.resolve() / "models" / _title(run["DATASET.NAME"]) / name / f"seed{run['SEED']}"
    return Stage(base, overrides | {"OUTPUT_DIR": str(folder), "TEST.NO_TEST": True})


_UNHASHED = {key for key in INCIDENTAL if not key.startswith(("MODEL.", "DATASET."))}
_UNHASHED.add("DATASET.ROOT")


def _absolute(settings: Settings) -> dict[str, Any]:
    """Workers on other machines start in other folders."""
    absolute = {**settings, "DATASET.ROOT": str(data_root(settings.get("DATASET.ROOT")).resolve())}
    for key in {*_FILES, "MODEL.INIT_WEIGHTS"} & settings.keys():
        if settings[key] and Path(settings[key]).exists():
            absolute[key] = str(Path(settings[key]).resolve())
    if backbone := settings.get("MODEL.BACKBONE.NAME"):
        absolute["MODEL.BACKBONE.NAME"] = absolute_name(backbone)
    return absolute


def _row_label(row: Variant, method: str) -> str:
    return row.label if row.method and not row.point else f"{method} {row.label}".strip()


def _title(data: str) -> str:
    return card.name if (card := find_card(data)) else Path(data).stem


def _slug(label: str) -> str:
    return re.sub(r"[^\w.]+", "_", label).strip("_")


def _hash(settings: Settings) -> str:
    return digest({key: str(settings[key]) for key in settings.keys() - {"DATASET.ROOT"}})[:6]
