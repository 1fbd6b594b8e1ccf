"""A table as it is to be printed, in any format."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Cell(NamedTuple):
    """`notes` are the sentences of its footnotes."""

    text: str
    bold: bool = False
    notes: tuple[str, ...] = ()


class Group(NamedTuple):
    """Columns under one heading, such as a data set's base, novel and H."""

    name: str  # may be empty
    columns: dict[str, list[Cell]]  # by heading, a cell for each row


@dataclass
class Sheet:
    """Labelled rows across groups of columns."""

    title: str
    labels: list[Cell]
    groups: list[Group]
    notes: list[str] = field(default_factory=list)
    bold_means: str = ""
    floats: bool = False  # whether LaTeX gives it a caption and a place of its own

    @property
    def is_flat(self) -> bool:
        """Whether the groups' names can head the columns, because each has one, and the same."""
        headings = {heading for group in self.groups for heading in group.columns}
        return headings == {"all"} and all(group.name for group in self.groups)

    @property
    def has_bold(self) -> bool:
        """If so, a note says what that means."""
        return any(cell.bold for cell in self._cells())

    def footnotes(self) -> dict[str, str]:
        """The mark of each footnote's sentence: a to z, then aa, bb and so on."""
        sentences = dict.fromkeys(note for cell in self._cells() for note in cell.notes)
        return {note: chr(ord("a") + n % 26) * (n // 26 + 1) for n, note in enumerate(sentences)}

    def blocks(self, most: int) -> list[list[Group]]:
        """Its groups in runs of at most so many characters' width, to be set below one another."""
        if not (self.groups and self.labels):
            return []
        widths = [
            max(len(name) + 2, sum(_width(heading, cells) for heading, cells in columns.items()))
            for name, columns in self.groups
        ]
        fitting = max(1, (most - _width("", self.labels)) // max(widths))
        size = math.ceil(len(widths) / math.ceil(len(widths) / fitting))  # runs of like length
        return [self.groups[start : start + size] for start in range(0, len(widths), size)]

    def _cells(self) -> list[Cell]:
        columns = [cells for group in self.groups for cells in group.columns.values()]
        return [cell for cells in (self.labels, *columns) for cell in cells]


def _width(heading: str, cells: list[Cell]) -> int:
    return 2 + max(len(heading), *(len(cell.text) + len(cell.notes) for cell in cells))
