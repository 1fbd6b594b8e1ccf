"""A folder per class, with or without train, val and test folders above them."""

from collections.abc import Iterator
from pathlib import Path

from idapl.data.own.entries import PART_NAMES, Entry
from idapl.errors import IdaplError

# Formats that Pillow cannot read are listed too: they must be reported, not passed over.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga", ".heic", ".heif", ".jxl", ".dng"),
}
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


def read_folder(root: Path) -> tuple[list[Entry], list[Path]]:
    """The images, and the other files that were passed over."""
    top = _folders(root)
    parts = {folder: PART_NAMES.get(folder.name.casefold()) for folder in top}
    # A class may be called "train"; only a part has class folders inside it.
    if not any(part and _folders(folder) for folder, part in parts.items()):
        parts = {root: "train"}
    elif strays := [folder for folder, part in parts.items() if not part]:
        raise IdaplError(f"{strays[0]}: only train, val and test belong at this level.")
    rows, classified = [], set()
    for parent, part in parts.items():
        for folder in _folders(parent):
            images = list(find_images(folder))
            if not images:
                raise IdaplError(f"{folder}: this class has no images.")
            rows += [Entry(path, (folder.name,), str(part), str(folder)) for path in images]
            classified.update(images)
    if not rows:
        raise IdaplError(f"{root}: expected a folder of images for each class.")
    return rows, [path for path in _files(root) if path not in classified]


def find_images(folder: Path) -> Iterator[Path]:
    """A folder that cannot be listed is among them, to be reported as an unreadable image is."""
    return (p for p in _files(folder) if p.suffix.casefold() in IMAGE_SUFFIXES or p.is_dir())


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if folder.resolve() in above:  # a link back to a parent
        return
    try:
        entries = _entries(folder)
    except OSError:
        yield folder
        return
    for path in entries:
        yield from _files(path, above | {folder.resolve()}) if path.is_dir() else [path]


def _folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir()]


def _entries(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.casefold() not in _CLUTTER
    )
