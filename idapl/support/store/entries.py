"""The entries of one recipe. A failure to store them costs time, and never the run."""

import functools
import hashlib
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from idapl.support.files import digest
from idapl.support.store import upkeep
from idapl.support.store.packs import Packs

logger = logging.getLogger(__name__)
_packs_in = functools.lru_cache(maxsize=16)(Packs)


class Entries:
    """Bytes by name. Two writers of one name must write the same."""

    def __init__(self, *recipe: object) -> None:
        """`recipe` is what all entries share: weights, precision, preprocessing."""
        self.packs = _packs_in(upkeep.root() / digest(*recipe)[: upkeep.RECIPE_DIGITS])
        self.writable = upkeep.limit() > 0
        self.refresh()

    def __contains__(self, name: str) -> bool:
        return _key(name) in self.packs

    def refresh(self) -> None:
        """Learns what other processes have stored since."""
        self.packs.refresh()

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        """Those that are there and whole."""
        named = {_key(name): name for name in names}
        return {named[key]: entry for key, entry in self.packs.read(named).items()}

    def write(self, entries: Mapping[str, bytes]) -> None:
        """Stores them if it can."""
        if not (self.writable and entries):
            return
        try:
            self.packs.write({_key(name): entry for name, entry in entries.items()})
        except OSError as error:  # such as a full or read-only disk
            self.writable = False
            _warn_once(upkeep.root().parent, error.strerror)


def _key(name: str) -> bytes:
    return hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()


@functools.cache
def _warn_once(folder: Path, cause: str) -> None:
    logger.warning(f"Features are not being stored in {folder} ({cause}). Set IDAPL_CACHE.")
