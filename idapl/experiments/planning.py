"""Expands a protocol into independent jobs.

    OUT/models/DATA/METHOD-HASH/seedN/             one training, shared by every row that needs it
    OUT/PROTOCOL/DATA/ROW-HASH/COLUMN/seedN/       one evaluation

HASH stands for the settings and an outside method's source, so runs that differ never meet in one
folder.
"""

import dataclasses
import functools
import itertools
import logging
import re
from collections.abc import Container, Iterable, Sequence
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
from idapl.engine.settings.recipes import recipe, recipe_ending, without_folders
from idapl.engine.settings.resolving import Request, changes_from_recipe
from idapl.engine.settings.testing import scoring_keys
from idapl.errors import IdaplError
from idapl.experiments.grid import Grid, combinations, places, require_choices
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
    cut: tuple[int, int] | None  # its full number of epochs, and the smaller one that it gets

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


@dataclass(frozen=True)
class _Order:
    """What holds for all runs of one command."""

    protocol: Protocol
    out: Path
    overrides: Settings
    max_epochs: int | None


def plan(
    name: str,
    out: Path,
    data: Sequence[str] = (),
    methods: Sequence[str] = (),
    seeds: Sequence[int] = (1, 2, 3),
    overrides: Settings | None = None,
    grid: Grid | None = None,
    max_epochs: int | None = None,
) -> list[Job]:
    """The protocol's jobs. Each key of `overrides` and `grid` must take effect in one at least.

    `max_epochs` shortens the schedules that are longer, and leaves the others.
    """
    protocol = protocol_named(name)
    overrides = _checked(overrides or {})
    grid = {key: [_checked({key: v})[key] for v in values] for key, values in (grid or {}).items()}
    require_choices(grid, overrides)
    order = _Order(protocol, out.resolve(), overrides, max_epochs)
    variants = _variants(name, protocol, methods, {*overrides, *grid})
    data = [data_argument(entry, overrides["DATASET.ROOT"]) for entry in data] or protocol.data
    _require_distinct(data)
    if min(seeds, default=0) < 0:
        raise IdaplError(f"Seeds must be 0 or more, not {min(seeds)}.")
    if max_epochs is not None and max_epochs < 1:
        raise IdaplError(f"--max-epochs must be 1 or more, not {max_epochs}.")
    if grid:
        variants = _swept(order, variants, grid, {"DATASET.NAME": data[0]})
    rows = {_row_label(row, method, grid): (row, method) for row, method in variants}
    sources = data[:1] if protocol.transfer else data
    columns = [_title(entry) for entry in data] if protocol.transfer else protocol.columns
    expected = {"rows": list(rows), "columns": columns, "seeds": list(seeds)}
    expected["datasets"] = [_title(source) for source in sources]

    jobs: dict[str, Job] = {}
    declared = {
        (source, label): _declared(order, *rows[label], {"DATASET.NAME": source})
        for source, label in itertools.product(sources, rows)
    }
    for source, label, seed in itertools.product(sources, rows, dict.fromkeys(seeds)):
        row, method = rows[label]
        run = {"DATASET.NAME": source, "SEED": seed}
        stages = _stages(order, row, method, run)
        _require_effect(row.swept, stages)
        about = {"name": name, "dataset": _title(source), "row": label, "point": row.point}
        about |= {"series": method if row.point else _name(row, method), "expected": expected}
        about |= {"declared": declared[source, label], "epochs_cut": stages[-1].cut}
        about["swept"] = places(row.swept, grid)
        folder = order.out / name / _title(source) / f"{_slug(label)}-{_row_hash(stages)}"
        for number, column in enumerate(columns):
            test = {
                "DATASET.NAME": data[number] if protocol.transfer else source,
                "DATASET.SUBSAMPLE_CLASSES": _CLASSES.get(column, "all"),
                "OUTPUT_DIR": str(folder / column / f"seed{seed}"),
            }
            cell = Cell(stages, row.weight, test, about | {"column": column})
            jobs.setdefault(stages[0].folder, []).append(cell)

    stages = [stage for job in jobs.values() for cell in job for stage in cell.stages]
    _require_effect(overrides, stages)
    _warn_of_schedules(order, stages)
    return list(jobs.values())


def _require_distinct(data: Sequence[str]) -> None:
    """Folders and tables are named after the data."""
    titled: dict[str, str] = {}
    for entry in data:
        if (first := titled.setdefault(_title(entry).casefold(), entry)) != entry:
            raise IdaplError(f"{first} and {entry} have the same name. Rename one, or link to it.")


def _require_effect(keys: Iterable[str], stages: Sequence[Stage]) -> None:
    for key in keys:
        if all(key in stage.ignored for stage in stages):
            raise IdaplError(stages[-1].ignored[key])


def _warn_of_schedules(order: _Order, stages: Sequence[Stage]) -> None:
    idle = [unused_schedule(stage.settings, order.overrides) for stage in stages]
    if all(idle):
        logger.warning(f"No method here takes gradient steps, so all ignore {', '.join(idle[0])}.")
    counting = {s.settings["TRAINER.NAME"] for s in stages if s.settings["OPTIM.STEPS_PER_SHOT"]}
    if order.max_epochs and counting:
        logger.warning(
            f"--max-epochs does not shorten {', '.join(sorted(counting))}. "
            "Lower OPTIM.STEPS_PER_SHOT for that."
        )


def _variants(
    name: str, protocol: Protocol, methods: Sequence[str], given: Container[str]
) -> list[tuple[Variant, str]]:
    """Each row, and its method."""
    fixed = {row.method for row in protocol.rows}
    if methods and all(fixed) and not set(methods) <= fixed:
        raise IdaplError(f"The rows of {name} fix its methods: {', '.join(sorted(fixed))}.")
    return [
        (row, method)
        for row in protocol.rows
        for method in ([row.method] if row.method else methods or protocol.methods)
        if not row.takes or row.takes in given
        if not (methods and all(fixed)) or method in methods
    ]


def _swept(
    order: _Order, variants: Sequence[tuple[Variant, str]], grid: Grid, run: Settings
) -> list[tuple[Variant, str]]:
    """Each row once for each combination of the values that make a difference to it."""
    reasons: dict[str, str] = {}

    def outcome(row: Variant, method: str, swept: Settings) -> str:
        stages = _stages(order, dataclasses.replace(row, swept=swept), method, {**run, "SEED": 1})
        reasons.update(stages[-1].ignored)
        return _row_hash(stages)

    rows = [
        (dataclasses.replace(row, swept=swept), method)
        for row, method in variants
        for swept in combinations(grid, functools.partial(outcome, row, method))
    ]
    for key in grid:
        if not any(key in row.swept for row, _ in rows):
            reason = reasons.get(key, "It changes no result of these methods.")
            raise IdaplError(f"A sweep of {key} would show nothing. {reason}")
    return rows


def _request(protocol: Protocol, row: Variant, method: str, given: Settings) -> Request:
    # Every row is tested, and on the same images whatever its shots.
    held_out = {
        "DATASET.SHOTS_FIRST": False,
        "DATASET.HOLD_OUT": SHARED["DATASET.HOLD_OUT"].default,
    }
    declared = {
        **held_out,
        **protocol.settings,
        **protocol.by_method.get(method, {}),
        **row.settings,
    }
    train_on = {**declared, **given}.get("DATASET.TRAIN_ON", "images")
    defaults = recipe(method, recipe_ending(method, protocol.recipe_suffix), train_on)
    return Request(defaults, declared, given)


def _stages(order: _Order, row: Variant, method: str, run: Settings) -> list[Stage]:
    last = _stage(order, row, method, run)
    if not row.after:
        return [last]
    first = _stage(order, dataclasses.replace(row.after, swept=row.swept), row.after.method, run)
    if row.weight is None:
        settings = {**last.settings, "MODEL.INIT_WEIGHTS": first.folder}
        last = dataclasses.replace(last, settings=settings)
    return [first, last]


def _stage(order: _Order, row: Variant, method: str, run: Settings) -> Stage:
    protocol, overrides = order.protocol, {**order.overrides, **row.swept}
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
    if cut := _cut(settings, row, order.max_epochs):
        settings["OPTIM.MAX_EPOCH"] = cut[1]
    usual = flatten(configure(request.recipe))
    hashed = {key: settings[key] for key in settings.keys() - _UNHASHED - scoring}
    name = f"{method}-{_hash(hashed, source_of(method))}"
    folder = order.out / "models" / _title(run["DATASET.NAME"]) / name / f"seed{run['SEED']}"
    return Stage(
        settings | {key: usual[key] for key in scoring} | {"OUTPUT_DIR": str(folder)},
        {key: settings[key] for key in scoring},
        ignored,
        cut,
    )


def _cut(settings: Settings, row: Variant, most: int | None) -> tuple[int, int] | None:
    key = "OPTIM.MAX_EPOCH"
    has_epochs = not (settings["OPTIM.STEPS_PER_SHOT"] or unused_schedule(settings, [key]))
    if not (most and has_epochs and settings[key] > most):
        return None
    if key in row.settings or key in row.swept:
        raise IdaplError(f"--max-epochs would cut the row that is to show {settings[key]} epochs.")
    return settings[key], most


def _require_meaning(row: Variant, request: Request, cfg: Config) -> None:
    """A row's label must be true of the method that the user has put in it."""
    reasons = [*Request(request.recipe, given=row.settings).ignored(cfg).values()]
    if unused_schedule(flatten(cfg), row.settings):
        reasons.append(f"{cfg.TRAINER.NAME} takes no gradient steps.")
    if reasons:
        raise IdaplError(f"The row {row.label!r} would show nothing. {reasons[0]}")


def _declared(order: _Order, row: Variant, method: str, run: Settings) -> dict[str, Any]:
    """What the row itself changes. A report names only the changes beyond these."""
    taken = {key: value for key, value in order.overrides.items() if key == row.takes}
    cfg = _request(order.protocol, row, method, {**taken, **run}).lenient_config()
    declared = changes_from_recipe(cfg) | {"DATASET.NUM_SHOTS": cfg.DATASET.NUM_SHOTS}
    if "MODEL.BACKBONE.NAME" not in row.settings:  # then it is the method's own preference
        declared.pop("MODEL.BACKBONE.NAME", None)
    declared.pop("source", None)  # rows of two versions of a method must show which is which
    declared |= without_folders(row.swept)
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


def _row_label(row: Variant, method: str, grid: Grid) -> str:
    values = (f"{axis} {place}" for axis, place in places(row.swept, grid).items())
    return ", ".join([_name(row, method), *values])


def _name(row: Variant, method: str) -> str:
    return row.label if row.method and not row.point else f"{method} {row.label}".strip()


def _title(data: str) -> str:
    return card.name if (card := find_card(data)) else Path(data).stem


def _slug(label: str) -> str:
    return re.sub(r"[^\w.]+", "_", label).strip("_")[:60]  # of up to 4 bytes each, in 255


def _row_hash(stages: Sequence[Stage]) -> str:
    models = [Path(stage.folder).parent.name for stage in stages]
    last = stages[-1]
    scored = {key: last.settings[key] for key in ("TEST.SPLIT", "TEST.EVERY")}
    cuts = [stage.cut for stage in stages if stage.cut]
    return _hash(models, scored, [stage.scoring for stage in stages], *cuts)


def _hash(*values: Any) -> str:
    return digest(*values)[:6]
