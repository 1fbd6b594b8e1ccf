"""Sends the package's log to the console or a file, for as long as a command runs."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import TextIO

_logger = logging.getLogger("idapl")


@contextlib.contextmanager
def logging_to(handler: logging.Handler, level: int) -> Iterator[None]:
    """INFO is what a user follows; DEBUG adds the settings and the losses of single steps."""
    handler.setLevel(level)
    _logger.setLevel(logging.DEBUG)
    _logger.propagate = False
    _logger.addHandler(handler)
    silenced = logging.root.manager.disable  # importing Dassl silences all logging
    logging.disable(logging.NOTSET)
    try:
        yield
    finally:
        logging.disable(silenced)
        _logger.removeHandler(handler)
        handler.close()


class Console(logging.Handler):
    def __init__(self, stream: TextIO | None = None) -> None:
        super().__init__()
        self.stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr.isatty():  # wipes a progress bar, which will draw itself again below
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        print(self.format(record), file=self.stream or sys.stdout, flush=True)


def warnings_shown() -> contextlib.AbstractContextManager[None]:
    """Warnings reach standard error even when nobody has asked for the log."""
    if any(isinstance(handler, Console) for handler in _logger.handlers):
        return contextlib.nullcontext()
    return logging_to(Console(sys.stderr), logging.WARNING)
