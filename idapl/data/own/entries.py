"""What a folder or a table says about one image."""

from pathlib import Path
from typing import NamedTuple

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Entry(NamedTuple):
    path: Path
    names: tuple[str, ...]
    part: str
    origin: str  # the file and line, or the folder, for messages
