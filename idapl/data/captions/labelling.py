"""From a file of captions to labelled training texts."""

import dataclasses
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path

from idapl.backbone import catalogue
from idapl.categories import DEFAULT_TEMPLATE
from idapl.data.captions.files import read_captions
from idapl.data.captions.nouns import NounFilter
from idapl.data.dataset import Caption, Dataset
from idapl.data.descriptions import Readable
from idapl.errors import IdaplError
from idapl.support.progress import Progress
from idapl.support.wording import counted, listed


def with_captions(
    dataset: Dataset,
    path: Path,
    synonyms: Sequence[Sequence[str]],
    per_class: int = 0,
    without_images: Container[int] = (),
    readable: Readable = str,
) -> Dataset:
    """The data set, to be trained on the captions that mention its classes, and on templates."""
    classes = dataset.classes
    labels_of = NounFilter([[c.name, *more] for c, more in zip(classes, synonyms, strict=True)])
    texts, captions, cut = read_captions(path, without_images), [], 0
    with Progress("Labelling captions", len(texts), "caption") as bar:
        for text in texts:
            labels = labels_of(text)
            if labels and len(start := readable(text)) < len(text):
                labels = labels_of(start)
                cut += 1
            if labels:
                captions.append(Caption(text, labels))
            bar.update()
    if not captions:
        raise IdaplError(
            f"{path}: none of its {len(texts)} captions mentions a class, such as "
            f"{classes[0].name!r}. Add synonyms, or use other captions."
        )
    if per_class:
        captions = _capped(captions, per_class)
    counts = Counter(label for caption in captions for label in caption.labels)
    kept = f"Kept {len(captions):,} of {counted(len(texts), 'caption')}."
    tally = ", ".join(f"{c.name} {counts[label]}" for label, c in enumerate(classes))
    dataset = dataset.noting(f"{kept} By class: {tally}." if len(classes) <= 100 else kept)
    if cut:
        dataset = dataset.noting(
            f"The text tower reads only the beginning of {counted(cut, 'caption')}. "
            "The words after that give no labels."
        )
    if absent := [c.name for label, c in enumerate(classes) if not counts[label]]:
        dataset = dataset.noting(f"No caption mentions {listed(absent)}. Only templates do.")

    templates = [*catalogue.templates(), *[DEFAULT_TEMPLATE.format] * 9]
    dataset = dataset.noting(f"Each class also gets {len(templates)} template sentences.")
    captions += [Caption(fill(c.text), (n,)) for n, c in enumerate(classes) for fill in templates]
    return dataclasses.replace(dataset, captions=captions, train=(), val=())


def _capped(captions: list[Caption], limit: int) -> list[Caption]:
    """Counts each caption towards its rarest label, and keeps each label's first `limit`."""
    counts = Counter(label for caption in captions for label in caption.labels)
    taken: Counter[int] = Counter()
    kept = []
    for caption in captions:
        rarest = min(caption.labels, key=counts.__getitem__)
        taken[rarest] += 1
        if taken[rarest] <= limit:
            kept.append(caption)
    return kept
