"""From a card to a data set."""

from pathlib import Path
from typing import Any

from idapl.categories import Category
from idapl.data.benchmarks.cards import Card
from idapl.data.benchmarks.downloads import ensure
from idapl.data.benchmarks.readers import READERS, Listing
from idapl.data.benchmarks.voc_repair import require_undamaged
from idapl.data.dataset import Dataset
from idapl.support.files import digest


def load_benchmark(card: Card, root: Path, with_train: bool = True) -> Dataset:
    """Downloads what the root lacks, and reads it.

    Without `with_train`, training images that come apart from the rest (COCO's and ImageNet's)
    are neither fetched nor listed, and `official` speaks of the other parts alone.
    """
    downloads, layout, expected = card.downloads(with_train), card.layout, card.official
    if downloads != card.files:
        layout = layout | {"parts": _without_train(layout["parts"])}
        expected = _without_train(expected)
    # What has no source fails at once, so it goes before any long download.
    for download in sorted(downloads, key=lambda download: bool(download.sources)):
        ensure(download, root, card.files)
    require_undamaged(card, root)
    listing = READERS[card.reader](root, **layout)
    found = summary(listing, with_digest="digest" in expected)

    def categories(names: dict[str, str]) -> list[Category]:
        return [Category(card.namespace or card.name, *n, card.template) for n in names.items()]

    dataset = Dataset(
        name=card.name,
        classes=categories(listing.names),
        family=categories(listing.family),
        train=listing.parts.get("train", ()),
        val=listing.parts.get("val", ()),
        test=listing.parts["test"],
        multi_label=card.multi_label,
        official=found == expected,
    )
    if dataset.official:
        return dataset
    differences = ", ".join(
        "other images or labels" if key == "digest" else f"{key} {value} in place of {official}"
        for key, official in expected.items()
        if (value := found.get(key)) != official
    )
    return dataset.noting(
        f"This is not the official split of {card.name} ({differences}). "
        "Results are marked, and are not comparable with published ones."
    )


def _without_train(by_part: dict[str, Any]) -> dict[str, Any]:
    return {part: value for part, value in by_part.items() if part != "train"}


def summary(listing: Listing, with_digest: bool) -> dict[str, Any]:
    """What a card records of the official split."""
    sizes = {"classes": len(listing.names)} | {p: len(s) for p, s in listing.parts.items()}
    if not with_digest:
        return sizes
    files = {p: [(s.path.name, s.labels) for s in part] for p, part in listing.parts.items()}
    return sizes | {"digest": digest(list(listing.names), files)[:16]}
