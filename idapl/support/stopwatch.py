"""Adds up the time that a reader spends producing its batches."""

import time
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")


class Timed:
    """`seconds` counts the waits for items, and not what the caller does between them."""

    seconds = 0.0

    def _timed(self, items: Iterator[T]) -> Iterator[T]:
        start = time.perf_counter()
        for item in items:
            self.seconds += time.perf_counter() - start
            yield item
            start = time.perf_counter()
        self.seconds += time.perf_counter() - start
