"""Working through a long list a part at a time."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def in_threads(work: Callable[[T], R], batches: Iterable[Sequence[T]]) -> Iterator[list[R]]:
    """Each batch's results, while threads already work on the next batch."""
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
        ready = None
        for batch in batches:
            following = [pool.submit(work, item) for item in batch]
            if ready:
                yield [future.result() for future in ready]
            ready = following
        if ready:
            yield [future.result() for future in ready]
