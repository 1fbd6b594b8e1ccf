"""Counts and lists as they stand in messages."""

from collections.abc import Collection
from itertools import islice


def counted(count: int, noun: str, plural: str = "") -> str:
    """For example "1 image" or "1,200 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Collection[object], most: int = 10) -> str:
    """The first few in quotes, and how many more there are."""
    shown = ", ".join(repr(str(name)) for name in islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
