"""Data cards: everything particular to one benchmark, read from `datasets/NAME.yaml`."""

import functools
from dataclasses import dataclass, field
from typing import Any

import yaml

from idapl.categories import DEFAULT_TEMPLATE
from idapl.errors import unknown
from idapl.support.files import shipped


@dataclass(frozen=True)
class Download:
    paths: list[str]  # what it provides, relative to the data root
    # Mirrors, in order: each has a `url`, and may have a `checksum` and an `archive` type.
    sources: list[dict[str, str]] = field(default_factory=list)
    help: str = ""  # how to get it by hand
    train_only: bool = False  # whether the card's other parts can be read without it


@dataclass(frozen=True)
class Card:
    id: str  # the file's name, as in CoOp's configs/datasets
    name: str  # as in Dassl's registry
    credit: str
    reader: str
    layout: dict[str, Any]  # the reader's arguments; paths are relative to the data root
    official: dict[str, Any]  # sizes of the official split and, where known, its digest
    files: list[Download]
    namespace: str = ""  # shared by the data sets whose classes are the same; default `name`
    template: str = DEFAULT_TEMPLATE
    multi_label: bool = False
    descriptions: Download | None = None
    captions: Download | None = None
    synonyms: Download | None = None
    captions_of_own_images: bool = False
    captions_per_class: int = 0  # 0 keeps all
    settings: dict[str, Any] = field(default_factory=dict)  # of TaI-DPT's recipe for this data

    def downloads(self, with_train: bool = True) -> list[Download]:
        """What the images and their labels come in, with or without the training images."""
        return [download for download in self.files if with_train or not download.train_only]


@functools.cache
def cards() -> dict[str, Card]:
    found = {}
    for path in sorted(shipped("datasets").glob("*.yaml")):
        fields = yaml.safe_load(path.read_text(encoding="utf-8"))
        fields["files"] = [Download(**entry) for entry in fields["files"]]
        for key in fields.keys() & {"descriptions", "captions", "synonyms"}:
            fields[key] = Download(**fields[key])
        found[path.stem] = Card(id=path.stem, **fields)
    return found


def find_card(name: str) -> Card | None:
    """By either name: `dtd` or `DescribableTextures`."""
    wanted = name.casefold()
    return next((c for c in cards().values() if wanted in (c.id, c.name.casefold())), None)


def card_of(name: str) -> Card:
    if card := find_card(name):
        return card
    raise unknown("data set", name, cards())
