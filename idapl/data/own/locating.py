"""Finds the file that a table's cell means."""

import functools
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from idapl.data.own.walking import IMAGE_SUFFIXES, survey
from idapl.errors import IdaplError
from idapl.support.wording import listed


class Locator:
    """A name may differ from its file's in case, in how accents are stored, or lack the suffix.

    With `images`, a cell may also have more folders than the file has there, or fewer.
    """

    def __init__(self, beside: Path, images: Path | None) -> None:
        if images and not images.is_dir():
            raise IdaplError(f"--images {images}: no such folder.")
        self.base, self.searches = images or beside, bool(images)
        self._folders: dict[Path, dict[str, list[Path]]] = {}
        self._cells: dict[Path, PurePosixPath] = {}  # what each file was searched for as

    def find(self, cell: str, origin: str) -> Path | None:
        """None if there is no such file, and an error if there are several."""
        written = PurePosixPath(cell.replace("\\", "/"))
        # Unlike Path's methods, these take any text: an unknown user, or too long a name.
        path = self.base / os.path.expanduser(written)  # noqa: PTH111
        for exact in (self.base / written, path):
            if os.path.isfile(exact):  # noqa: PTH113
                return exact
        found = [file for file in self._spellings(path) if file.is_file()]
        if not found and self.searches and written.name:
            found = self._search(written, origin)
        if len(found) > 1:
            raise IdaplError(f"{origin}: {cell!r} could be any of {listed(found, 3)}.")
        return found[0] if found else None

    def not_found(self, cell: str) -> str:
        """What to tell the user about a cell that `find` has no file for."""
        hint = "" if self.searches else " If the images are elsewhere, give --images FOLDER."
        return f"there is no image {cell!r} in {self.base}.{hint}"

    def _spellings(self, path: Path) -> list[Path]:
        if os.path.isdir(path):  # noqa: PTH112
            return [path]
        if path == path.parent or len(path.parts) > 100:
            return []
        folders = self._spellings(path.parent)
        return [file for f in folders for file in self._inside(f).get(_folded(path.name), [])]

    def _inside(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._folders:
            try:
                self._folders[folder] = _by_name(folder.iterdir())
            except OSError:
                self._folders[folder] = {}
        return self._folders[folder]

    @functools.cached_property
    def _everywhere(self) -> dict[str, list[Path]]:
        return _by_name(inner.folder / name for inner in survey(self.base) for name in inner.images)

    def _search(self, written: PurePosixPath, origin: str) -> list[Path]:
        """The files of this name whose folders agree with the cell's, as far as both go."""
        agreeing: dict[int, list[Path]] = {}
        for file in self._everywhere.get(_folded(written.name), []):
            folders = file.relative_to(self.base).parent.parts
            pairs = list(zip(reversed(folders), reversed(written.parent.parts), strict=False))
            if all(_folded(ours) == _folded(theirs) for ours, theirs in pairs):
                agreeing.setdefault(len(pairs), []).append(file)
        found = agreeing[max(agreeing)] if agreeing else []
        if len(found) == 1 and self._cells.setdefault(found[0], written).parent != written.parent:
            raise IdaplError(
                f"{origin}: both '{self._cells[found[0]]}' and '{written}' would be {found[0]}."
            )
        return found


def _by_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    index: dict[str, list[Path]] = {}
    for path in paths:
        index.setdefault(_folded(path.name), []).append(path)
        if path.suffix.casefold() in IMAGE_SUFFIXES:
            index.setdefault(_folded(path.stem), []).append(path)
    return index


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
