"""A data set in memory: classes, and lists of labelled images or captions."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from idapl.categories import Category
from idapl.support.escaping import printable


class Sample(NamedTuple):
    """An image and the numbers of its classes."""

    path: Path
    labels: tuple[int, ...]  # exactly one, unless the data set is multi-label


class Caption(NamedTuple):
    """A text and the numbers of the classes that it mentions."""

    text: str
    labels: tuple[int, ...]


Item = TypeVar("Item", Sample, Caption)


@dataclass(frozen=True)
class Dataset:
    """Classes, and the examples of each part. Labels are positions in `classes`."""

    name: str
    classes: Sequence[Category]
    train: Sequence[Sample] = ()
    val: Sequence[Sample] = ()
    test: Sequence[Sample] = ()
    captions: Sequence[Caption] = ()  # when there are any, they take the place of `train`
    multi_label: bool = False
    as_displayed: bool = False  # False reads images exactly as CoOp does
    official: bool | None = None  # whether a benchmark has its official split
    held_out: bool = False  # whether the test part, even if empty, was set aside here
    val_as_test: bool = False  # whether the user's val part serves as the test part
    bit_depth: int = 16  # how many bits of its 16-bit files are in use
    trained_on: bool = False  # whether the model under test has seen the test part
    cross_validated: bool = False  # whether the test part has training images, scored as if unseen
    near_copies: Sequence[Sequence[Path]] = ()  # groups of a user's images that show one picture
    family: Sequence[Category] = ()  # every class of the namespace, where `classes` is a part
    notes: tuple[str, ...] = ()  # what the user should be told about how it was read

    def noting(self, *notes: str) -> "Dataset":
        """With more notes, which are safe to print whatever file names they hold."""
        return dataclasses.replace(self, notes=(*self.notes, *map(printable, notes)))

    def groups(self, samples: Sequence[Sample]) -> list[int]:
        """A number for each sample, which it shares with its near-copies alone."""
        leader = {path: group[0] for group in self.near_copies for path in group}
        numbers: dict[Path, int] = {}
        return [numbers.setdefault(leader.get(s.path, s.path), len(numbers)) for s in samples]

    def only(self, labels: Sequence[int]) -> "Dataset":
        """These classes alone, renumbered from zero."""
        renumbered = {old: new for new, old in enumerate(labels)}

        def kept(items: Sequence[Item]) -> list[Item]:
            narrowed = (
                item._replace(labels=tuple(renumbered[n] for n in item.labels if n in renumbered))
                for item in items
            )
            return [item for item in narrowed if item.labels or self.multi_label]

        return dataclasses.replace(
            self,
            classes=[self.classes[label] for label in labels],
            family=self.family or self.classes,
            train=kept(self.train),
            val=kept(self.val),
            test=kept(self.test),
            captions=[caption for caption in kept(self.captions) if caption.labels],
        )

    def targets(self, items: Sequence[Sample] | Sequence[Caption]) -> Tensor:
        """(items,) class numbers or, if multi-label, (items, classes) of 0 and 1."""
        lists = [item.labels for item in items]
        labels = torch.tensor([n for row in lists for n in row], dtype=torch.long)
        if not self.multi_label:
            return labels
        rows = torch.tensor([i for i, row in enumerate(lists) for _ in row]).long()
        targets = torch.zeros(len(items), len(self.classes), dtype=torch.int8)
        targets[rows, labels] = 1
        return targets
