"""A row of a suite's table."""

from typing import NamedTuple


class Timing(NamedTuple):
    work: str
    ours: float
    baseline: float | None = None
    kind: str = ""
    memory: float | None = None
    baseline_memory: float | None = None
