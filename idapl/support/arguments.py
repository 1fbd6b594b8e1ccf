"""Checks what a caller passed, so that a mistake gets a message and not a traceback."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from idapl.errors import IdaplError

PathLike = str | os.PathLike[str]


def expect(value: object, kind: Any, name: str, wanted: str) -> None:
    """Refuses a `value` that is not of this type. `wanted` says the type in words."""
    if not isinstance(value, kind):
        raise IdaplError(f"{name} must be {wanted}, not {type(value).__name__}.")


def as_path(value: PathLike, name: str) -> Path:
    """A path that the system can look up, with `~` expanded."""
    expect(value, str | os.PathLike, name, "a path")
    path = Path(os.path.expanduser(value))  # noqa: PTH111 (pathlib's fails on a file named ~x)
    try:
        path.stat()
    except ValueError as error:
        raise IdaplError(f"{name} is no valid path: {error}.") from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise IdaplError(f"{path}: {error.strerror}.") from None
    return path


@contextlib.contextmanager
def system_errors_explained() -> Iterator[None]:
    """Turns a full disk, a denied permission and the like into an `IdaplError`."""
    try:
        yield
    except BrokenPipeError:  # nobody is left to tell
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise IdaplError(f"{place}{error.strerror or error}.") from error
