"""Lists the images under a folder, following links and leaving out clutter."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filetype

from idapl.data import limits

# Some formats that cannot be read are listed too: they must be reported, not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif", ".jxl", ".dng"),
)
# Not TIFF: a camera's raw file begins like one, and would be read as its preview.
_KNOWN_BY_CONTENT = {"jpg", "png", "webp", "gif", "avif", "heic"}
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    """The names of the files directly inside a folder, sorted."""

    folder: Path
    images: list[str]
    others: list[str]


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Listing]:
    """The folder and then those inside it. `above` are the real paths that led here."""
    real = Path(os.path.realpath(folder))
    if any(path.is_relative_to(real) for path in above):  # a link back to a parent
        return
    limits.require_within(limits.NESTING, len(above), "folders inside one another", folder)
    try:
        files, folders = _names(folder)
    except OSError:  # it stands in for its images, and is reported as an unreadable one is
        yield Listing(folder, [""], [])
        return
    listing = Listing(folder, [], [])
    for name in files:
        (listing.images if _is_image(folder, name) else listing.others).append(name)
    yield listing
    for name in folders:
        yield from walk(folder / name, (*above, real))


def survey(root: Path) -> list[Listing]:
    """All of `walk`, which stops as soon as it passes a limit."""
    listings, files = [], 0
    for listing in walk(root):
        listings.append(listing)
        files += len(listing.images) + len(listing.others)
        limits.require_within(limits.ITEMS, files, "files", root)
        limits.require_within(limits.FOLDERS, len(listings), "folders", root)
    return listings


def _names(folder: Path) -> tuple[list[str], list[str]]:
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.casefold() in _CLUTTER:
                continue
            # A link to itself makes the entry's own is_dir raise.
            is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
            (folders if is_folder else files).append(entry.name)
            limits.require_within(limits.ITEMS, len(files), "files", folder)
            limits.require_within(limits.FOLDERS, len(folders), "folders", folder)
    return sorted(files), sorted(folders)


def _is_image(folder: Path, name: str) -> bool:
    if name.casefold().endswith(IMAGE_SUFFIXES):
        return True
    path = folder / name
    try:
        return path.is_file() and filetype.guess_extension(path) in _KNOWN_BY_CONTENT
    except OSError:
        return False
