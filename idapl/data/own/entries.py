"""What a folder or a table says about its images, and how the user wants it read."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Where sorting puts the images that get no class. These folders are never read as classes.
UNFAMILIAR, UNTAGGED = "_unfamiliar", "_untagged"


@dataclass(frozen=True)
class Options:
    """The settings that bear on reading a user's data."""

    images: Path | None = None  # where a table's images are
    columns: tuple[str, ...] = ()  # a table's headings for the path and the label
    class_keys: frozenset[str] = frozenset()  # names known to be classes, which settle doubts
    skip_unreadable: bool = False
    hold_out: float = 0.2  # the share of each class to test on, if there is no test part
    shots: int = -1  # training images a class that the hold-out must leave
    val_may_test: bool = True  # False when the val part chooses the epoch


class Entry(NamedTuple):
    """One mention of an image."""

    path: Path
    names: tuple[str, ...]  # none, in a table of lists, if no class is in the image
    part: str
    origin: str  # the file and line, or the folder, for messages


@dataclass
class Reading:
    """The entries of a folder or table, before any image is opened."""

    entries: list[Entry] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # a message for each image not found
    notes: list[str] = field(default_factory=list)
    has_negatives: bool = False  # whether a row says outright that no class is in its image

    @property
    def multi_label(self) -> bool:
        """Whether some image has several labels, or is known to have none."""
        return self.has_negatives or any(len(entry.names) > 1 for entry in self.entries)


def part_in(name: str) -> tuple[str, str] | None:
    """The part that a name mentions and its other words: ("train", "seg") for seg_train."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    spaced = re.sub(r"(data|images?|imgs?|set)+(?![^\W\d_])", " ", spaced)
    words = re.findall(r"[^\W\d_]+", spaced)
    parts = [PART_NAMES[word] for word in words if word in PART_NAMES]
    others = " ".join(word for word in words if word not in PART_NAMES)
    return (parts[0], others) if len(parts) == 1 else None
