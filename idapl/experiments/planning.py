"""Expands a protocol into independent jobs.

    OUT/models/DATA/METHOD-HASH/seedN/             one training, shared by every row that needs it
    OUT/PROTOCOL/DATA/ROW-HASH/COLUMN/seedN/       one evaluation

HASH stands for the settings and an outside method's source, so runs that differ never meet in one
folder.
"""

import dataclasses
import itertools
import logging
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idapl.config.defaults import INCIDENTAL, PATHS, SHARED
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.data.benchmarks.cards import find_card
from idapl.data.sources import data_argument
from idapl.engine.settings.effects import unused_schedule
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.recipes import recipe, recipe_ending
from idapl.engine.settings.resolving import Request, changes_from_recipe
from idapl.engine.settings.testing import scoring_keys
from idapl.errors import IdaplError
from idapl.experiments.protocols import Protocol, Variant, protocol_named
from idapl.methods.registry import source_of
from idapl.support.files import data_root, digest

logger = logging.getLogger(__name__)

# A sweep sets these itself, from its own options.
_OPTIONS = {
    "SEED": "--seed",
    "DATASET.NAME": "--data",
    "TRAINER.NAME": "--method",
    "OUTPUT_DIR": "--out",
}
_CLASSES = {"base": "base", "novel": "new"}
_UNHASHED = {"SEED", "DATASET.ROOT"} | {
    key for key in INCIDENTAL if not key.startswith(("MODEL.", "DATASET."))
}


@dataclass(frozen=True)
class Stage:
    """One training. Rows that only score differently share it."""

    settings: Settings  # all of those in effect
    scoring: Settings  # what this row changes once it is trained
    ignored: dict[str, str]  # the user's keys that it does not read, each with the reason

    @property
    def folder(self) -> str:
        """Where its model goes."""
        return self.settings["OUTPUT_DIR"]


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
    """The protocol's jobs. Each of the `overrides` must take effect in at least one of them."""
    protocol = protocol_named(name)
    overrides = _checked(overrides or {})
    rows = _rows(name, protocol, methods, overrides)
    data = [data_argument(entry, overrides["DATASET.ROOT"]) for entry in data] or protocol.data
    _require_distinct(data)
    if min(seeds, default=0) < 0:
        raise IdaplError(f"Seeds must be 0 or more, not {min(seeds)}.")
    sources = data[:1] if protocol.transfer else data
    columns = [_title(entry) for entry in data] if protocol.transfer else protocol.columns
    expected = {"rows": list(rows), "columns": columns, "seeds": list(seeds)}
    expected["datasets"] = [_title(source) for source in sources]

    jobs: dict[str, Job] = {}
    for source, label, seed in itertools.product(sources, rows, dict.fromkeys(seeds)):
        row, method = rows[label]
        run = {"DATASET.NAME": source, "SEED": seed}
        stages = [_stage(protocol, row, method, overrides, run, out)]
        if row.after:
            stages.insert(0, _stage(protocol, row.after, row.after.method, overrides, run, out))
        if row.after and row.weight is None:
            settings = {**stages[1].settings, "MODEL.INIT_WEIGHTS": stages[0].folder}
            stages[1] = dataclasses.replace(stages[1], settings=settings)
        declared = _declared(protocol, row, method, overrides, run)
        about = {"name": name, "dataset": _title(source), "row": label, "point": row.point}
        about |= {"series": method, "declared": declared, "expected": expected}
        folder = out.resolve() / name / _title(source) / f"{_slug(label)}-{_row_hash(stages)}"
        for number, column in enumerate(columns):
            test = {
                "DATASET.NAME": data[number] if protocol.transfer else source,
                "DATASET.SUBSAMPLE_CLASSES": _CLASSES.get(column, "all"),
                "OUTPUT_DIR": str(folder / column / f"seed{seed}"),
            }
            cell = Cell(stages, row.weight, test, about | {"column": column})
            jobs.setdefault(stages[0].folder, []).append(cell)

    _require_effect(overrides, [s for job in jobs.values() for cell in job for s in cell.stages])
    return list(jobs.values())


def _require_distinct(data: Sequence[str]) -> None:
    """Folders and tables are named after the data."""
    titled: dict[str, str] = {}
    for entry in data:
        if (first := titled.setdefault(_title(entry).casefold(), entry)) != entry:
            raise IdaplError(f"{first} and {entry} have the same name. Rename one, or link to it.")


def _require_effect(overrides: Settings, stages: Sequence[Stage]) -> None:
    for key in overrides:
        if all(key in stage.ignored for stage in stages):
            raise IdaplError(stages[-1].ignored[key])
    idle = [unused_schedule(stage.settings, overrides) for stage in stages]
    if all(idle):
        logger.warning(f"No method here takes gradient steps, so all ignore {', '.join(idle[0])}.")


def _rows(
    name: str, protocol: Protocol, methods: Sequence[str], overrides: Settings
) -> dict[str, tuple[Variant, str]]:
    """By its label, each row and its method."""
    fixed = {row.method for row in protocol.rows}
    if methods and all(fixed) and not set(methods) <= fixed:
        raise IdaplError(f"The rows of {name} fix its methods: {', '.join(sorted(fixed))}.")
    return {
        _row_label(row, method): (row, method)
        for row in protocol.rows
        for method in ([row.method] if row.method else methods or protocol.methods)
        if not row.takes or row.takes in overrides
        if not (methods and all(fixed)) or method in methods
    }


def _request(protocol: Protocol, row: Variant, method: str, given: Settings) -> Request:
    # Every row is tested, and on the same images whatever its shots.
    held_out = {
        "DATASET.SHOTS_FIRST": False,
        "DATASET.HOLD_OUT": SHARED["DATASET.HOLD_OUT"].default,
    }
    declared = {**held_out, **protocol.settings, **row.settings}
    train_on = {**declared, **given}.get("DATASET.TRAIN_ON", "images")
    defaults = recipe(method, recipe_ending(method, protocol.recipe_suffix), train_on)
    return Request(defaults, declared, given)


def _stage(
    protocol: Protocol, row: Variant, method: str, overrides: Settings, run: Settings, out: Path
) -> Stage:
    # A user may choose another backbone for a row, but not change what the row is there to show.
    taken = {key for key in row.settings if not key.startswith("MODEL.")}
    taken |= {other.takes for other in protocol.rows} - {row.takes}
    ignored = {key: f"This protocol's rows set {key} themselves." for key in taken}

    def resolved(left_out: Container[str]) -> tuple[Request, Config]:
        given = {key: value for key, value in overrides.items() if key not in left_out}
        request = _request(protocol, row, method, {**given, **run})
        return request, request.lenient_config()

    request, cfg = resolved(ignored)
    ignored |= request.ignored(cfg)
    if not row.method:
        _require_meaning(row, request, cfg)
    # Without the ignored keys, which would give the same training a second folder.
    settings, scoring = flatten(resolved(ignored)[1]), scoring_keys(method)
    usual = flatten(configure(request.recipe))
    hashed = {key: settings[key] for key in settings.keys() - _UNHASHED - scoring}
    name = f"{method}-{_hash(hashed, source_of(method))}"
    folder = out.resolve() / "models" / _title(run["DATASET.NAME"]) / name / f"seed{run['SEED']}"
    return Stage(
        settings | {key: usual[key] for key in scoring} | {"OUTPUT_DIR": str(folder)},
        {key: settings[key] for key in scoring},
        ignored,
    )


def _require_meaning(row: Variant, request: Request, cfg: Config) -> None:
    """A row's label must be true of the method that the user has put in it."""
    reasons = [*Request(request.recipe, given=row.settings).ignored(cfg).values()]
    if unused_schedule(flatten(cfg), row.settings):
        reasons.append(f"{cfg.TRAINER.NAME} takes no gradient steps.")
    if reasons:
        raise IdaplError(f"The row {row.label!r} would show nothing. {reasons[0]}")


def _declared(
    protocol: Protocol, row: Variant, method: str, overrides: Settings, run: Settings
) -> dict[str, Any]:
    """What the row itself changes. A report names only the changes beyond these."""
    taken = {key: overrides[key] for key in overrides.keys() & {row.takes}}
    cfg = _request(protocol, row, method, {**taken, **run}).lenient_config()
    declared = changes_from_recipe(cfg) | {"DATASET.NUM_SHOTS": cfg.DATASET.NUM_SHOTS}
    if "MODEL.BACKBONE.NAME" not in row.settings:  # then it is the method's own preference
        declared.pop("MODEL.BACKBONE.NAME", None)
    declared.pop("source", None)  # rows of two versions of a method must show which is which
    return declared if row.weight is None else declared | {"weight": row.weight}


def _checked(overrides: Settings) -> dict[str, Any]:
    """With absolute paths, since workers on other machines start in other folders."""
    settings = parsed(overrides)
    for key in settings.keys() & _OPTIONS.keys():
        raise IdaplError(f"{key} would have no effect here. Use {_OPTIONS[key]}.")
    if settings.get("TEST.NO_TEST"):
        raise IdaplError("TEST.NO_TEST would have no effect here: a protocol tests every run.")
    for key in settings.keys() & PATHS:
        if settings[key] and Path(settings[key]).exists():
            settings[key] = str(Path(settings[key]).resolve())
    return settings | {"DATASET.ROOT": str(data_root(settings.get("DATASET.ROOT")).resolve())}


def _row_label(row: Variant, method: str) -> str:
    return row.label if row.method and not row.point else f"{method} {row.label}".strip()


def _title(data: str) -> str:
    return card.name if (card := find_card(data)) else Path(data).stem


def _slug(label: str) -> str:
    return re.sub(r"[^\w.]+", "_", label).strip("_")


def _row_hash(stages: Sequence[Stage]) -> str:
    models = [Path(stage.folder).parent.name for stage in stages]
    last = stages[-1]
    scored = {key: last.settings[key] for key in ("TEST.SPLIT", "TEST.EVERY")}
    return _hash(models, scored, [stage.scoring for stage in stages])


def _hash(*values: Any) -> str:
    return digest(*values)[:6]
