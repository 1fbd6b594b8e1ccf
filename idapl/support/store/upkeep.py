"""The size of the store: its limit, what it holds, and dropping what was used least recently.

IDAPL_CACHE may name a folder that holds other things, so only names of our own making are removed.
"""

import contextlib
import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from idapl.errors import IdaplError
from idapl.support.files import cache_folder

LIMIT_VARIABLE, DEFAULT_GB = "IDAPL_CACHE_LIMIT", 20
DATA, KEYS = ".data", ".keys"
RECIPE_DIGITS = 24  # in the name of a folder of packs
IDLE_SECONDS = 60
_LARGEST_PACK = 2**26  # bytes; packs are dropped whole
_RECIPE = re.compile(f"[0-9a-f]{{{RECIPE_DIGITS}}}")
_PACK = re.compile("[0-9a-f]{32}")
# Release 0.1 wrote RECIPE/2 digits/30 digits for each entry, by way of a hidden draft.
_LOOSE_FOLDER = re.compile("[0-9a-f]{2}")
_LOOSE = re.compile(r"[0-9a-f]{30}|\.[0-9a-f]{30}\.[0-9a-f]{32}")


class Pack(NamedTuple):
    """Its two files are `path` with each suffix."""

    used: float  # when it was last read or written
    size: int
    path: Path


def root() -> Path:
    """It holds a folder of packs for each recipe."""
    return cache_folder() / "store"


def limit() -> int:
    """In bytes."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if 0 <= (size := float(text) * 1e9) < math.inf:
            return int(size)
    raise IdaplError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 20, not {text!r}.")


def pack_bytes() -> int:
    """The size at which a pack is full."""
    return min(_LARGEST_PACK, limit() // 16)


def sizes(folder: Path, suffix: str) -> dict[str, int]:
    """Of each pack's file with that suffix, by the pack's name."""
    return {path.stem: status.st_size for path, status in _pack_files(folder, suffix)}


def idle_packs(folder: Path) -> dict[str, int]:
    """The sizes of those that nothing has been added to for a while, by name."""
    data, before = sizes(folder, DATA), time.time() - IDLE_SECONDS
    idle = [path.stem for path, status in _pack_files(folder, KEYS) if status.st_mtime <= before]
    return {pack: data[pack] for pack in idle if pack in data}


def packs() -> list[Pack]:
    """All of them, the least recently used first."""
    found = []
    for folder in _named(root(), _RECIPE):
        keys = sizes(folder, KEYS)
        for path, status in _pack_files(folder, DATA):
            size = status.st_size + keys.get(path.stem, 0)
            found.append(Pack(status.st_mtime, size, path.with_suffix("")))
    return sorted(found)


def shrink(most: int) -> None:
    """Drops packs until those that are left take at most so many bytes."""
    found = packs()
    excess = sum(pack.size for pack in found) - most
    for pack in found:
        if excess <= 0 < most:
            return
        remove_pack(pack.path)
        _remove_if_empty(pack.path.parent)
        excess -= pack.size


def remove_pack(path: Path) -> None:
    """Another process may be doing the same, or it may belong to another user."""
    with contextlib.suppress(PermissionError):
        for suffix in (KEYS, DATA):
            path.with_suffix(suffix).unlink(missing_ok=True)


def loose_entries() -> Iterator[Path]:
    """The files of an earlier release's store, which nothing reads."""
    for folder in _loose_folders():
        yield from _named(folder, _LOOSE)


def remove_loose_entries() -> None:
    """With their folders, if those hold nothing else."""
    for path in loose_entries():
        path.unlink(missing_ok=True)
    for folder in list(_loose_folders()):
        _remove_if_empty(folder)
        _remove_if_empty(folder.parent)


def _loose_folders() -> Iterator[Path]:
    for recipe in _named(cache_folder(), _RECIPE):
        yield from _named(recipe, _LOOSE_FOLDER)


def _pack_files(folder: Path, suffix: str) -> Iterator[tuple[Path, os.stat_result]]:
    for path in _named(folder, re.compile(_PACK.pattern + re.escape(suffix))):
        with contextlib.suppress(OSError):  # it may have been dropped just now
            yield path, path.stat()


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if pattern.fullmatch(path.name)]
    except OSError:
        return []


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
