"""Sends the package's log to the console or a file, for as long as a command runs."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

_logger = logging.getLogger("idapl")


@contextlib.contextmanager
def logging_to(handler: logging.Handler, level: int) -> Iterator[None]:
    """INFO is what a user follows; DEBUG adds the settings and the losses of single steps.

    Only our own logger is touched, and it is left as it was found.
    """
    found_level, found_propagating = _logger.level, _logger.propagate
    handler.setLevel(level)
    _logger.setLevel(logging.DEBUG)
    _logger.propagate = False
    _logger.addHandler(handler)
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(found_level)
        _logger.propagate = found_propagating
        handler.close()


class Console(logging.Handler):
    """Prints to a stream; by default, to whatever standard output is at the time."""

    def __init__(self, stream: TextIO | None = None) -> None:
        super().__init__()
        self.stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr.isatty():  # wipes a progress bar, which will draw itself again below
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        line = self.format(record).encode(errors="backslashreplace").decode()
        print(line, file=self.stream or sys.stdout, flush=True)


class LogFile(logging.Handler):
    """Appends to a file that starts with `heading`. A full disk is an error like any other."""

    def __init__(self, path: Path, heading: str) -> None:
        super().__init__()
        self.path, self.heading = path, heading

    def emit(self, record: logging.LogRecord) -> None:
        with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            if not file.tell():
                file.write(self.heading)
            print(self.format(record), file=file)


def warnings_shown() -> contextlib.AbstractContextManager[None]:
    """Warnings reach standard error even when nobody has asked for the log."""
    if any(isinstance(handler, Console) for handler in _logger.handlers):
        return contextlib.nullcontext()
    return logging_to(Console(sys.stderr), logging.WARNING)
