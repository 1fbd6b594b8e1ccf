"""Settles which images test a model, so that none of them has been trained on."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from idapl.data.dataset import Dataset, Sample
from idapl.data.fingerprints import Fingerprint
from idapl.data.own.entries import Options
from idapl.data.own.near_copies import near_copy_groups
from idapl.support.wording import counted

_MANY = 20  # a larger group that fills most of a class is a fixed scene, not one photograph

Groups = list[list[Sample]]


def with_test_part(
    dataset: Dataset, prints: Mapping[Path, Fingerprint], options: Options
) -> Dataset:
    """The user's test part, or else their val part, or else a share of the training images."""
    trained = {prints[sample.path].digest for sample in dataset.train}
    fresh = [sample for sample in dataset.val if prints[sample.path].digest not in trained]
    if repeated := len(dataset.val) - len(fresh):
        dataset = dataset.noting(f"The val part repeats {counted(repeated, 'training image')}.")
    if not dataset.test and fresh and options.val_may_test:
        dataset = dataclasses.replace(dataset, test=fresh, val_as_test=True)
        dataset = dataset.noting("There is no test part, so the val part serves as one.")

    samples = list(dict.fromkeys([*dataset.train, *fresh, *dataset.test]))
    positions = near_copy_groups([prints[sample.path] for sample in samples])
    groups = [[samples[n] for n in group] for group in positions]
    dataset = _with_near_copies(dataset, groups)
    if not dataset.val_as_test:
        dataset = _noting_leaks(dataset, groups, "val", fresh)
    if dataset.test:
        return _noting_leaks(dataset, groups, "test", dataset.test)
    if options.hold_out:
        dataset = _held_out(dataset, options)
    return dataclasses.replace(dataset, held_out=True)


def _with_near_copies(dataset: Dataset, groups: Groups) -> Dataset:
    """Records the groups that no split of ours may divide, and says what they are."""
    sizes, train = _strata(dataset, dataset.train), set(dataset.train)
    copies, scenes = [], []
    for group in ([sample for sample in group if sample in train] for group in groups):
        fills = any(2 * n > sizes[key] for key, n in _strata(dataset, group).items())
        if len(group) > _MANY and fills:
            scenes += group
        elif len(group) > 1:
            copies.append([sample.path for sample in group])
    dataset = dataclasses.replace(dataset, near_copies=copies)
    if copies and not dataset.test:
        dataset = dataset.noting(
            f"{sum(map(len, copies)):,} images are near-copies, such as {copies[0][0]} and "
            f"{copies[0][1]}. They form {counted(len(copies), 'group')}, and no group is "
            "divided between training and test."
        )
    if scenes and not dataset.test:
        dataset = dataset.noting(
            f"{len(scenes):,} images, such as {scenes[0].path}, are so alike that near-copies "
            "cannot be told apart. The score may be too high; a test part is safer."
        )
    return dataset


def _strata(dataset: Dataset, samples: Sequence[Sample]) -> Counter[tuple[int, ...]]:
    return Counter(() if dataset.multi_label else sample.labels for sample in samples)


def _noting_leaks(dataset: Dataset, groups: Groups, name: str, part: Sequence[Sample]) -> Dataset:
    train, scored = set(dataset.train), set(part)
    pairs = []
    for group in groups:
        if twin := next((sample for sample in group if sample in train), None):
            pairs += [(sample.path, twin.path) for sample in group if sample in scored]
    if not pairs:
        return dataset
    return dataset.noting(
        f"The {name} part has {counted(len(pairs), 'near-copy', 'near-copies')} of training "
        f"images, which can flatter its score: {pairs[0][0]} looks like {pairs[0][1]}."
    )


def _held_out(dataset: Dataset, options: Options) -> Dataset:
    """The first images of each class in the order of their digests, the same for every seed."""
    sizes, by_path = _strata(dataset, dataset.train), {s.path: s for s in dataset.train}
    copies = [[by_path[path] for path in group] for group in dataset.near_copies]
    group_of = {sample: group for group in copies for sample in group}

    # A class's only image stays for training, and so do as many as the shots ask for.
    wanted = {key: min(math.ceil(n * options.hold_out), n - 1) for key, n in sizes.items()}
    left = Counter(label for sample in dataset.train for label in sample.labels)
    held: Counter[tuple[int, ...]] = Counter()
    test: set[Sample] = set()
    for sample in dataset.train:
        group = group_of.get(sample, [sample])
        if sample != group[0]:
            continue
        counts, labels = (
            _strata(dataset, group),
            Counter(n for member in group for n in member.labels),
        )
        fits = all(  # a group may overshoot the share, up to half of its class
            held[key] < wanted[key] and held[key] + n <= max(wanted[key], sizes[key] // 2)
            for key, n in counts.items()
        )
        if fits and all(left[label] - n >= options.shots for label, n in labels.items()):
            test.update(group)
            held.update(counts)
            left.subtract(labels)

    if not test:
        dataset = dataset.noting("No image can be spared from training, so none is held out.")
    return dataclasses.replace(
        dataset,
        train=[sample for sample in dataset.train if sample not in test],
        test=[sample for sample in dataset.train if sample in test],
    )
