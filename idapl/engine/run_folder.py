"""A run's folder: its lock, its log, and the rule that other settings never take it over."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from idapl.errors import IdaplError
from idapl.support.logs import logging_to, warnings_shown

RESULTS_FILE = "results.json"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise IdaplError(f"Another process is working in {folder}.") from None
    except OSError as error:
        raise IdaplError(f"Cannot write to {folder}: {error.strerror}.") from None
    with lock:
        yield


@contextlib.contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Locks the folder and appends the log to its `log.txt`."""
    with locked(folder):
        handler = logging.FileHandler(folder / "log.txt", encoding="utf-8", delay=True)
        with warnings_shown(), logging_to(handler, logging.DEBUG):
            yield


def require_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """A key that only `wanted` has is a setting newer than the stored run."""
    changes = [
        f"{key} was {stored[key]!r}, is now {wanted.get(key)!r}"
        if key.isupper()
        else f"other {key}"
        for key in stored
        if stored[key] != wanted.get(key)
    ]
    if changes:
        raise IdaplError(
            f"{folder} holds a different run ({'; '.join(changes[:5])}). "
            "Choose another output folder, or delete this one."
        )
