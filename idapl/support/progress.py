"""One progress bar for a whole job, on standard error, if the job turns out to take a while."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Self

from tqdm import tqdm

_LINE = "{desc}: {percentage:.0f}%{postfix}"


class _Job:
    """Work is counted in units, such as steps and images, each at a pace of its own."""

    def __init__(self) -> None:
        self.planned: Counter[str] = Counter()
        self.done: Counter[str] = Counter()
        self.seconds: dict[str, float] = {}
        self.busy = False  # whether a part is open
        options = {"total": 1, "leave": False, "miniters": 0}
        if sys.stderr.isatty():
            self.bar = tqdm(**options, delay=1, bar_format=_LINE + " |{bar}|")
        else:  # a line now and then
            self.bar = tqdm(**options, delay=10, mininterval=30, bar_format=_LINE + "\n")

    def count(self, unit: str, count: int, seconds: float) -> None:
        self.done[unit] += count
        self.seconds[unit] = self.seconds.get(unit, 0) + seconds
        paces = {unit: self.seconds[unit] / done for unit, done in self.done.items()}
        slowest = max(paces.values())  # stands in for a pace that is not known yet
        left = sum(n * paces.get(unit, slowest) for unit, n in (self.planned - self.done).items())
        spent = sum(self.seconds.values())
        self.bar.set_postfix_str(f"about {spoken(left)} left", refresh=False)
        self.bar.update(max(0, min(spent / (spent + left + 1e-9), 0.999) - self.bar.n))


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextlib.contextmanager
def one_bar() -> Iterator[_Job]:
    """Inside, every `Progress` moves the same bar."""
    if job := _job.get():
        yield job
        return
    _job.set(job := _Job())
    try:
        yield job
    finally:
        _job.set(None)
        job.bar.close()


def plan(count: int, unit: str) -> None:
    """Announces work that is still to come under `one_bar`, so that the time left includes it."""
    if job := _job.get():
        job.planned[unit] += count


class Progress:
    """A part of a job, or else a job of its own. A part inside another is only that one's time."""

    def __init__(self, label: str, total: int, unit: str) -> None:
        self._alone = not _job.get()
        job = _job.get() or _Job()
        self._job, self._unit, self._last = None if job.busy else job, unit, time.monotonic()
        if self._job:
            job.busy, job.planned[unit] = True, max(job.planned[unit], job.done[unit] + total)
            job.bar.set_description_str(label, refresh=False)

    def update(self, count: int = 1) -> None:
        """Counts units as done."""
        if self._job and count:
            began, self._last = self._last, time.monotonic()
            self._job.count(self._unit, count, self._last - began)

    def close(self) -> None:
        """Ends the part."""
        if self._job:
            self._job.busy = False
            if self._alone:
                self._job.bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def spoken(seconds: float) -> str:
    """A duration, in the one unit that suits it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
