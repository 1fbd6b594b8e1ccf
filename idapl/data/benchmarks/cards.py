"""Data cards: everything particular to one benchmark, read from `datasets/NAME.yaml`."""

import functools
from dataclasses import dataclass, field
from typing import Any

import yaml

from idapl.categories import DEFAULT_TEMPLATE
from idapl.errors import unknown
from idapl.support.files import shipped


@dataclass(frozen=True)
class Source:
    """One address of a download."""

    url: str
    checksum: str = ""  # as "md5:…" or "sha256:…"
    archive: str = ""  # "zip" or "tar", unless it is the file itself
    # Where the archive has each of the download's paths; by default, at those very paths.
    entries: list[str] = field(default_factory=list)
    inner: str = ""  # a tar inside the archive, which holds the entries
    merge: str = ""  # a folder of the archive to add, whole, to the root's folder of that name


@dataclass(frozen=True)
class Download:
    """Files and folders that come together."""

    paths: list[str]  # relative to the data root
    sources: list[Source] = field(default_factory=list)  # mirrors, in the order to try them
    help: str = ""  # how to get it by hand
    train_only: bool = False  # whether the card's other parts can be read without it


@dataclass(frozen=True)
class Card:
    """One benchmark: its layout, its official split and where to get it."""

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
    """Every card, by its id."""
    found = {}
    for path in sorted(shipped("datasets").glob("*.yaml")):
        fields = yaml.safe_load(path.read_text(encoding="utf-8"))
        fields["files"] = [_download(entry) for entry in fields["files"]]
        for key in fields.keys() & {"descriptions", "captions", "synonyms"}:
            fields[key] = _download(fields[key])
        found[path.stem] = Card(id=path.stem, **fields)
    return found


def _download(fields: dict[str, Any]) -> Download:
    sources = [Source(**source) for source in fields.pop("sources", ())]
    return Download(sources=sources, **fields)


def find_card(name: str) -> Card | None:
    """By either name: `dtd` or `DescribableTextures`."""
    wanted = name.casefold()
    return next((c for c in cards().values() if wanted in (c.id, c.name.casefold())), None)


def card_of(name: str) -> Card:
    """As `find_card`, but an unknown name is an error."""
    if card := find_card(name):
        return card
    raise unknown("data set", name, cards())
