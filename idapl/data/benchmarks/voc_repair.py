"""Finds and mends VOC2007 folders whose image lists are those of the person-layout task.

Version 0.1 moved `ImageSets/Layout/test.txt` and `trainval.txt` to `ImageSets/Main`. They name a
few hundred of the images. Each class's own list names them all, so mending needs no download.
"""

from pathlib import Path

from idapl.data.benchmarks.cards import Card
from idapl.errors import IdaplError
from idapl.support.files import read_text, write_atomically


def require_undamaged(card: Card, root: Path) -> None:
    """Refuses a folder that `repair` would change."""
    for file, images in _wrong_lists(card, root).items():
        raise IdaplError(
            f"{file} lists {len(_images(file)):,} of the {len(images):,} images: an earlier "
            f"download put the wrong list there. To repair it: idapl data get {card.id} "
            f"--root {root}"
        )


def repair(card: Card, root: Path) -> list[Path]:
    """Rewrites the wrong lists, and returns them. Their old content goes back to `Layout`."""
    wrong = _wrong_lists(card, root)
    for file, images in wrong.items():
        misplaced = read_text(file)
        try:
            write_atomically(file, "".join(f"{image}\n" for image in images))
            write_atomically(_layout_list(file), misplaced)
        except OSError as error:
            raise IdaplError(f"Cannot repair {file}: {error.strerror}.") from None
    return list(wrong)


def _wrong_lists(card: Card, root: Path) -> dict[Path, list[str]]:
    """With the images that each should name. A list that a user has shortened is not wrong."""
    if card.reader != "voc":
        return {}
    lists, wrong = root / card.layout["folder"] / "ImageSets" / "Main", {}
    for part in ("trainval", "test"):
        file = lists / f"{part}.txt"
        origin = _layout_list(file)
        if file.exists() and origin.parent.is_dir() and not origin.exists():
            images = _images(lists / f"{card.layout['classes'][0]}_{part}.txt")
            if _images(file) != images:
                wrong[file] = images
    return wrong


def _layout_list(main_list: Path) -> Path:
    return main_list.parents[1] / "Layout" / main_list.name


def _images(file: Path) -> list[str]:
    return [line.split()[0] for line in read_text(file).splitlines() if line.strip()]
