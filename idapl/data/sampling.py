"""CoOp's few-shot draws and its rule for base and novel classes."""

import dataclasses
import math
import random
from collections.abc import Sequence

from idapl.data.dataset import Dataset, Sample


def few_shot(dataset: Dataset, shots: int, seed: int) -> Dataset:
    """`shots` training images a class and up to 4 for validation, drawn from one stream."""
    if shots < 1:
        return dataset
    rng = random.Random(seed)
    train = _draw(dataset.train, shots, rng)
    return dataclasses.replace(dataset, train=train, val=_draw(dataset.val, min(shots, 4), rng))


def _draw(samples: Sequence[Sample], shots: int, rng: random.Random) -> list[Sample]:
    by_label: dict[int, list[Sample]] = {}  # in order of first appearance, as in Dassl
    for sample in samples:
        for label in sample.labels:
            by_label.setdefault(label, []).append(sample)
    drawn = (rng.sample(g, shots) if len(g) >= shots else g for g in by_label.values())
    # An image with several labels can be drawn for more than one of them.
    return list(dict.fromkeys(sample for group in drawn for sample in group))


def subsample_classes(dataset: Dataset, part: str) -> Dataset:
    """`base` is the first half of the classes, rounded up, and `new` is the rest."""
    if part == "all":
        return dataset
    labels = range(len(dataset.classes))
    half = math.ceil(len(labels) / 2)
    return dataset.only(labels[:half] if part == "base" else labels[half:])
