"""Progress bars, on standard error, for work that turns out to take a while."""

import sys

from tqdm import tqdm

_LINE = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}]\n"


def progress(label: str, total: int, unit: str) -> tqdm:
    """On a terminal, a bar. Into a file, a line now and then."""
    if sys.stderr.isatty():
        return tqdm(desc=label, total=total, unit=unit, delay=1, leave=False)
    return tqdm(
        desc=label, total=total, delay=10, mininterval=30, position=0, bar_format=_LINE, leave=False
    )
