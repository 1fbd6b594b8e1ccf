"""One setting: its type, its limits, and when it has an effect."""

import ast
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar, overload

from idapl.errors import IdaplError
from idapl.support.arguments import as_path

T = TypeVar("T")
Settings = Mapping[str, Any]  # values by dotted key

_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "a text"}


@dataclass
class Setting(Generic[T]):
    """A value that users may change. It has the type of its default.

    In a method's class, `WEIGHT = Setting(8.0, least=0)` adds the key `TRAINER.<CLASS>.WEIGHT`,
    and `self.WEIGHT` is its value in this run.
    """

    default: T
    choices: tuple[str, ...] = ()
    least: float = -math.inf
    most: float = math.inf
    # It has an effect only while each of these settings of its own node has one of these values.
    only_if: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    scoring: bool = False  # it leaves training alone, so may be changed afterwards
    path: bool = False  # it names a file or a folder
    key: str = field(default="", init=False)

    def __set_name__(self, owner: type, name: str) -> None:
        node = vars(owner).get("node", owner.__name__.upper())
        self.key = f"TRAINER.{node}.{name}"

    @overload
    def __get__(self, method: None, owner: type) -> Self: ...
    @overload
    def __get__(self, method: object, owner: type) -> T: ...
    def __get__(self, method: Any, owner: type) -> Self | T:
        return self if method is None else self.within(method.settings)

    def within(self, settings: Settings) -> T:
        """Its value among `settings`, for class methods, which have no `self` to ask."""
        return settings[self.key]

    def parse(self, key: str, given: Any) -> Any:
        """`given` as a value of the default's type, from YAML, Python or the command line."""
        value = given if isinstance(self.default, str) else _literal(given)
        if isinstance(self.default, tuple | list) and isinstance(value, tuple | list):
            element = Setting(next(iter(self.default), ""), self.choices, self.least, self.most)
            return tuple(element.parse(key, item) for item in value)
        value = self._converted(value)
        if type(value) is not type(self.default):
            kind = _KINDS.get(type(self.default), "a list")
            raise IdaplError(f"{key} must be {kind}, such as {self.default!r}, not {given!r}.")
        if self.choices and value not in self.choices:
            raise IdaplError(f"{key} must be one of {', '.join(self.choices)}, not {given!r}.")
        if isinstance(value, int | float) and not self.least <= value <= self.most:
            raise IdaplError(f"{key} must be from {self.least} to {self.most}, not {given!r}.")
        if self.path and isinstance(value, str):
            path = as_path(value, key)
            return str(path) if value.startswith("~") else value
        return value

    def _converted(self, value: Any) -> Any:
        """What stands for a value without loss: 2 for 2.0, NumPy's numbers, a Path for a text."""
        if isinstance(value, bool):
            return value
        if type(self.default) is float and isinstance(value, numbers.Real):
            return float(value)
        if type(self.default) is int and isinstance(value, numbers.Integral):
            return int(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else value


def _literal(value: Any) -> Any:
    """YAML leaves `(224, 224)` and `1e-5` as text, and so does a shell."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.title() if value.lower() in ("true", "false") else value)
    except (ValueError, SyntaxError):
        return value
