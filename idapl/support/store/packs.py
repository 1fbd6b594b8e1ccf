"""A folder of entries, packed into few files that any number of processes may share.

A pack is NAME.data, with the entries end to end, and NAME.keys, with a record for each. Only the
process that started a pack appends to it, so nothing is locked, on a network file system either.
A record follows its entry and holds its checksum. Whatever a kill, a stale view or another
process's deletion leaves behind thus reads as a missing entry, and never as a wrong one.
"""

import contextlib
import os
import secrets
import struct
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from idapl.support.store import upkeep

_RECORD = struct.Struct("<16sQII")  # key, offset, length, checksum
_SMALL, _MOST_SMALL = 2**20, 16  # more idle packs than this, of fewer bytes, are merged


class _Place(NamedTuple):
    pack: str
    offset: int
    length: int
    checksum: int


class Packs:
    """Entries under keys of 16 bytes. One process has one of these for a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[bytes, _Place] = {}
        self._indexed: dict[str, int] = {}  # by pack: how many bytes of its records are in there
        self._used: set[str] = set()  # the packs that have been marked as used
        self._own, self._owner, self._room = "", 0, 0  # the pack to append to, its process, bytes
        self._lock = threading.RLock()

    def __contains__(self, key: bytes) -> bool:
        return key in self._places

    def refresh(self) -> None:
        """Learns what other processes have added or removed."""
        with self._lock:
            sizes = upkeep.sizes(self.folder, upkeep.KEYS)
            if not self._indexed.keys() <= sizes.keys():
                self._places, self._indexed = {}, {}
            self._used.clear()
            for pack, size in sorted(sizes.items()):  # by age: a mended entry wins
                if size >= (start := self._indexed.get(pack, 0)) + _RECORD.size:
                    with contextlib.suppress(OSError), self._open(pack, upkeep.KEYS, "rb") as file:
                        file.seek(start)
                        self._index(pack, file.read())

    def read(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those of the entries that are there and whole."""
        wanted, found = defaultdict(list), {}
        for key in keys:
            if place := self._places.get(key):
                wanted[place.pack].append((place, key))
        for pack, entries in wanted.items():
            with contextlib.suppress(OSError), self._open(pack, upkeep.DATA, "rb") as file:
                size = os.fstat(file.fileno()).st_size  # a damaged record may claim gigabytes
                for place, key in sorted(entries):
                    if place.offset + place.length <= size:
                        file.seek(place.offset)
                        if _checksum(key, entry := file.read(place.length)) == place.checksum:
                            found[key] = entry
                if pack not in self._used:
                    self._used.add(pack)
                    os.utime(file.name)
        return found

    def write(self, entries: Mapping[bytes, bytes]) -> None:
        """Adds them, or raises OSError."""
        with self._lock:
            if self._owner == os.getpid() and self._room > 0:
                with contextlib.suppress(OSError):  # another process may have dropped the pack
                    self._append(entries)
                    return
            with contextlib.suppress(FileNotFoundError):  # again: these entries are given up
                self._start_pack()
                self._append(entries)

    def _start_pack(self) -> None:
        self._own = f"{time.time_ns():016x}{secrets.token_hex(8)}"
        self._owner, self._room = os.getpid(), 0
        upkeep.shrink(upkeep.limit() - upkeep.pack_bytes())
        self.folder.mkdir(parents=True, exist_ok=True)
        self.refresh()
        idle = upkeep.idle_packs(self.folder)
        small = {pack for pack, size in idle.items() if size < _SMALL}
        for suffix in (upkeep.DATA, upkeep.KEYS):
            self._open(self._own, suffix, "xb").close()
        self._room = upkeep.pack_bytes()
        if len(small) > _MOST_SMALL:  # many short commands would otherwise leave many files
            self._append(self.read([k for k, place in self._places.items() if place.pack in small]))
            for pack in small:
                upkeep.remove_pack(self.folder / pack)

    def _append(self, entries: Mapping[bytes, bytes]) -> None:
        room, self._room = self._room, 0  # nothing may follow a record that was cut short
        records = bytearray()
        with self._open(self._own, upkeep.DATA, "r+b") as file:
            file.seek(0, os.SEEK_END)
            for key, entry in entries.items():
                records += _RECORD.pack(key, file.tell(), len(entry), _checksum(key, entry))
                room -= file.write(entry)
        with self._open(self._own, upkeep.KEYS, "r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(records)
        self._index(self._own, bytes(records))
        self._room = room

    def _index(self, pack: str, records: bytes) -> None:
        whole = len(records) - len(records) % _RECORD.size
        for key, *place in _RECORD.iter_unpack(records[:whole]):
            self._places[key] = _Place(pack, *place)
        self._indexed[pack] = self._indexed.get(pack, 0) + whole

    def _open(self, pack: str, suffix: str, mode: str) -> IO[bytes]:
        return (self.folder / f"{pack}{suffix}").open(mode)


def _checksum(key: bytes, entry: bytes) -> int:
    return zlib.crc32(entry, zlib.crc32(key))
