"""Working through a long list a part at a time."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def in_threads(work: Callable[[T], R], batches: Iterable[Sequence[T]]) -> Iterator[list[R]]:
    """Each batch's results, while every thread has work from the batches after it."""
    threads = min(16, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        started: deque[list[Future[R]]] = deque()
        for batch in batches:
            started.append([pool.submit(work, item) for item in batch])
            if sum(map(len, started)) - len(started[0]) >= threads:
                yield [future.result() for future in started.popleft()]
        for futures in started:
            yield [future.result() for future in futures]
