"""Stored features: one small file for each, named by everything that decides its value."""

import functools
import logging
import os
import zlib
from pathlib import Path

import safetensors.torch
from torch import Tensor

from idapl.support.files import cache_folder, digest, write_atomically

logger = logging.getLogger(__name__)


class Store:
    """Needs no lock: an entry appears whole or not at all, and two writers write the same."""

    def __init__(self, *recipe: object) -> None:
        """`recipe` is what all entries share: weights, precision, preprocessing."""
        self.folder = cache_folder() / digest(*recipe)[:24]
        self.writable = True

    def __contains__(self, key: str) -> bool:
        return os.path.exists(self._path(key))  # noqa: PTH110 (pathlib's raises if it is denied)

    def get(self, key: str) -> Tensor | None:
        """None if the entry is missing or damaged."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        if content[:4] != _checksum(key, content[4:]):
            return None
        return safetensors.torch.load(content[4:])["features"]

    def put(self, key: str, features: Tensor) -> None:
        """Stores them if it can."""
        if not self.writable:
            return
        content = safetensors.torch.save({"features": features.contiguous()})
        try:
            write_atomically(self._path(key), _checksum(key, content) + content)
        except OSError as error:  # a full or read-only disk costs time, not the run
            self.writable = False
            _warn_once(self.folder.parent, error.strerror)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]


@functools.cache
def _warn_once(folder: Path, cause: str) -> None:
    logger.warning(f"Features are not being stored in {folder} ({cause}). Set IDAPL_CACHE.")


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4, "little")
