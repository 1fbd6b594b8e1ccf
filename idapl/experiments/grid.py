"""`--sweep KEY=A,B`: reads the values, and says which of their combinations differ for a row."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from idapl.config.setting import Settings
from idapl.engine.settings.recipes import without_folders
from idapl.errors import IdaplError
from idapl.experiments.reports.wording import setting_name

Grid = Mapping[str, Sequence[Any]]  # the values of each swept key

# Before each value stands a comma. One that is in quotes or brackets may hold more of them.
_VALUE = re.compile(r""",\s*(?:"([^"]*)"|'([^']*)'|(\(.*?\)|\[.*?\]|[^,]*?))\s*(?=,|\Z)""", re.S)


def read_grid(arguments: Sequence[str]) -> dict[str, list[str]]:
    """The values are still text, like those of any setting on a command line."""
    grid = {}
    for argument in arguments:
        key, equals, values = argument.partition("=")
        if not equals:
            raise IdaplError(f"--sweep takes KEY=A,B, such as OPTIM.LR=0.1,0.2, not {argument!r}.")
        if key in grid:
            raise IdaplError(f"{key} is swept twice. Give all of its values at once.")
        grid[key] = ["".join(groups) for groups in _VALUE.findall(f",{values}")]
    return grid


def require_choices(grid: Grid, fixed: Settings) -> None:
    """Each key needs several values that a table can tell apart."""
    for key, values in grid.items():
        if key in fixed:
            raise IdaplError(f"{key} is both swept and set. Leave out one of the two.")
        if len(values) < 2:
            raise IdaplError(f"A sweep of {key} needs two values or more, with commas between.")
        shown = [without_folders({key: value})[key] for value in values]
        if twice := [value for value in shown if shown.count(value) > 1]:
            raise IdaplError(f"A sweep of {key} has {twice[0]!r} twice.")


def combinations(grid: Grid, outcome: Callable[[Settings], object]) -> list[dict[str, Any]]:
    """Each without the keys whose value leaves its `outcome` the same, and then each only once."""
    everything = [dict(zip(grid, each, strict=True)) for each in itertools.product(*grid.values())]
    outcomes = {tuple(each.values()): outcome(each) for each in everything}
    distinct = []
    for each in everything:
        kept = {}
        for key, values in grid.items():
            neighbours = {outcomes[tuple((each | {key: value}).values())] for value in values}
            if len(neighbours) > 1:
                kept[key] = each[key]
        if kept not in distinct:
            distinct.append(kept)
    return distinct


def places(swept: Settings, grid: Grid) -> dict[str, float | str]:
    """By the name of its axis, where a row lies in a plot: at a number, or else at a text."""
    names = [setting_name(key) for key in grid]
    found: dict[str, float | str] = {}
    for key, value in without_folders(swept).items():
        axis = setting_name(key) if names.count(setting_name(key)) == 1 else key
        found[axis] = value if type(value) in (int, float) else str(value) or '""'
    return found
