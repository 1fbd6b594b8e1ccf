"""What was learned by reading a whole file, kept until that file changes."""

import functools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from idapl.support.files import cache_folder
from idapl.support.store.entries import Entries

# File times are as coarse as two seconds, so a younger file could change and look the same.
SETTLED_NS = 3 * 10**9


class Version(NamedTuple):
    """A file as it is now. Unlike `modified`, `changed` cannot be set by a program."""

    path: str
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path, status: os.stat_result) -> Self:
        """Take it before reading the file."""
        return cls(str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def remembered(kind: str, version: Version, find: Callable[[], Any], *more: object) -> Any:
    """What `find` gives, as JSON holds it. `more` is whatever else decides that."""
    entries, place = _entries(cache_folder(), kind), os.path.abspath(version.path)  # noqa: PTH100
    name = json.dumps([place, version[1:], more], sort_keys=True)
    if found := entries.read([name]):
        return json.loads(found[name])
    settled = time.time_ns() - max(version.changed, version.modified) >= SETTLED_NS
    text = json.dumps(find())
    if settled:
        entries.write({name: text.encode()})
    return json.loads(text)


@functools.lru_cache(maxsize=8)
def _entries(_folder: Path, kind: str) -> Entries:
    return Entries("of files", kind)
