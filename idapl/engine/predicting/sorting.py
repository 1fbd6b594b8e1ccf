"""Copies images into a folder for each predicted class. Nothing is moved or overwritten."""

import filecmp
import itertools
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from idapl.categories import Category, normalised
from idapl.data.own.entries import UNFAMILIAR, UNTAGGED, part_in
from idapl.data.own.walking import walk
from idapl.engine.predicting.prediction import Prediction, expanded
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path
from idapl.support.files import digest
from idapl.support.progress import Progress

# What some file system forbids, and the dots and spaces that hide a name or that Windows drops.
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$|(?i:(?<=^(con|prn|aux|nul))$)')
_LONGEST = 200  # bytes of a name


class Sorter:
    """An image that `folder` holds already stays where it is, so a user's corrections last."""

    def __init__(self, folder: PathLike, sources: Iterable[Any], known: Sequence[Category]) -> None:
        """A class that is `known` under an earlier name too goes into a folder of that name."""
        self.folder = folder = as_path(folder, "The folder to sort into")
        if folder.exists() and not folder.is_dir():
            raise IdaplError(f"{folder} is a file. Choose a folder to sort into.")
        self.copies: list[Path] = []
        self._above_classes = _training_part(folder)
        self._existing = {normalised(inner.name): inner for inner in _folders(self._above_classes)}
        self._keys = {category.name: normalised(category.key) for category in known}
        self.present = 0  # images that it held already
        piles = [as_path(source, "An image to sort") for source in sources]
        top, origins = folder.resolve(), {pile.resolve() for pile in piles}
        if top in origins:
            raise IdaplError(f"{folder} holds the images to sort. Choose another folder.")
        # The folder may lie in a pile, or a pile in the folder.
        inner = {origin for origin in origins if origin.is_relative_to(top)}
        held = [
            file
            for listing in walk(top)
            for file in map(listing.folder.joinpath, listing.images)
            if file.is_file() and inner.isdisjoint([file, *file.parents])
        ]
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        for file in held:
            self._by_size[file.stat().st_size].append(file)
        copies, found = set(held), map(Path, expanded(piles))  # type: ignore[arg-type]
        self.images = [file for file in found if file.resolve() not in copies]

    def sorting(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Passes on each prediction, once its image is copied."""
        with Progress("Sorting", len(self.images), "image") as bar:
            for prediction in predictions:
                if prediction.path and not prediction.error:
                    self._place(Path(prediction.path), self._places(prediction))
                bar.update()
                yield prediction

    def _places(self, prediction: Prediction) -> list[Path]:
        if prediction.unfamiliar:
            return [self.folder / UNFAMILIAR]
        labels = [str(prediction.label)] if prediction.labels is None else prediction.labels
        return [*map(self._of_class, labels)] or [self.folder / UNTAGGED]

    def _of_class(self, name: str) -> Path:
        own = folder_name(name)
        found = self._existing.get(normalised(own)) or self._existing.get(self._keys.get(name, ""))
        return found or self._above_classes / own

    def _place(self, image: Path, places: list[Path]) -> None:
        alike = self._by_size[image.stat().st_size]
        held = {file.parent.name for file in alike if filecmp.cmp(image, file, shallow=False)}
        # One that an earlier model set apart may get a class now.
        apart = {UNFAMILIAR, UNTAGGED} - {place.name for place in places}
        if held - apart:
            self.present += 1
            return
        copies = [_copy(image, place) for place in places]
        self.copies += copies
        alike += copies


def _folders(folder: Path) -> list[Path]:
    inner = sorted(folder.iterdir()) if folder.exists() else []
    return [path for path in inner if path.is_dir() and path.name not in (UNFAMILIAR, UNTAGGED)]


def _training_part(folder: Path) -> Path:
    """Where data has parts, new images are for training. A class may be called "train" too."""
    parts = {inner: part_in(inner.name) for inner in _folders(folder)}
    training = (inner for inner, part in parts.items() if part and part[0] == "train")
    return next(filter(_folders, training), folder)


def folder_name(name: str) -> str:
    """A class's own name where file systems allow it. A changed one gets a mark of the original."""
    safe = _FORBIDDEN.sub("_", name.encode()[:_LONGEST].decode(errors="ignore"))
    if safe == name and name.casefold() not in (UNFAMILIAR, UNTAGGED):
        return name
    return f"{safe} ({digest(name)[:4]})"


def _copy(image: Path, folder: Path) -> Path:
    """Under its own name or, if that is taken, with a number."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    while True:
        target = folder / f"{image.stem}{next(numbers)}{image.suffix}"
        try:
            target.touch(exist_ok=False)  # claims the name, even against another process
        except FileExistsError:
            continue
        try:
            return Path(shutil.copyfile(image, target))
        except BaseException:
            target.unlink()
            raise
