"""A checkout's data set: its own loader reads it, and we take the item lists."""

import dataclasses
import inspect
import random
from pathlib import Path
from typing import Any

from dassl.data.datasets import DATASET_REGISTRY, build_dataset

from idapl.categories import DEFAULT_TEMPLATE, Category
from idapl.data.benchmarks.cards import Card, find_card
from idapl.data.benchmarks.downloads import is_present, missing
from idapl.data.benchmarks.readers import keyed
from idapl.data.benchmarks.splits import load_benchmark
from idapl.data.dataset import Dataset, Sample
from idapl.support.files import data_root


def load_dataset(theirs: Any, seed: int) -> tuple[Any, Dataset]:
    """The checkout's data set, and its item lists as ours, thinned by TEST.EVERY."""
    card, root = find_card(theirs.DATASET.NAME), data_root(theirs.DATASET.ROOT)
    if card and _would_invent_a_split(theirs, card, root):
        load_benchmark(card, root)
    try:
        source = _their_dataset(theirs, seed)
    except (OSError, AssertionError):  # Dassl asserts that each image exists
        if not card or is_present(card, root):
            raise
        load_benchmark(card, root)
        source = _their_dataset(theirs, seed)
    train, val, test = (
        [Sample(Path(item.impath), (int(item.label),)) for item in part or ()]
        for part in (source.train_x, source.val, source.test)
    )
    name = card.name if card else theirs.DATASET.NAME
    namespace, template = (
        (card.namespace or name, card.template) if card else (name, DEFAULT_TEMPLATE)
    )
    names = keyed(list(source.classnames)).items()
    dataset = Dataset(
        name, [Category(namespace, *pair, template) for pair in names], train, val, test
    )
    if card and is_present(card, root, with_train=False):
        benchmark = load_benchmark(card, root, with_train=is_present(card, root))
        if recognised := _as_benchmark(dataset, benchmark, theirs):
            return source, recognised
    if card:
        dataset = dataclasses.replace(dataset, official=False).noting(
            f"The checkout's loader reads {name} in a way of its own, so its split cannot be "
            "checked. Results are marked as unofficial."
        )
    return source, _thinned(dataset, theirs.TEST.SPLIT, theirs.TEST.EVERY)


def _would_invent_a_split(theirs: Any, card: Card, root: Path) -> bool:
    """CoOp's loaders make one up if they find the images, but not the split file that they name."""
    absent = [path for download in card.files for path in missing(download, root)]
    loader = Path(inspect.getfile(DATASET_REGISTRY.get(theirs.DATASET.NAME))).read_bytes()
    return bool(absent) and all(path.suffix and path.name.encode() in loader for path in absent)


def _their_dataset(theirs: Any, seed: int) -> Any:
    """Without --seed the checkout would draw its shots at random, under our default seed's name."""
    seeded = theirs.clone()
    seeded.merge_from_list(["SEED", seed])
    seeded.defrost()
    seeded.DATASET.ROOT = str(data_root(theirs.DATASET.ROOT))
    random.seed(seed)
    return build_dataset(seeded)


def _thinned(dataset: Dataset, split: str, every: int) -> Dataset:
    return dataclasses.replace(dataset, **{split: getattr(dataset, split)[::every]})


def _as_benchmark(dataset: Dataset, benchmark: Dataset, theirs: Any) -> Dataset | None:
    """Dassl renumbers classes and keeps no key; their test images tell which they are."""

    def file(sample: Sample) -> tuple[str, ...]:
        return sample.path.parts[-2:]

    places = {file(sample): place for place, sample in enumerate(benchmark.test)}
    if not all(file(sample) in places for sample in dataset.test):  # the loader has been changed
        return None
    classes = list(dataset.classes)
    for label, sample in {sample.labels[0]: sample for sample in dataset.test}.items():
        known = benchmark.classes[benchmark.test[places[file(sample)]].labels[0]]
        classes[label] = dataclasses.replace(known, name=classes[label].name)
    dataset = dataclasses.replace(
        benchmark,
        classes=classes,
        family=benchmark.family or benchmark.classes,
        train=dataset.train,
        val=dataset.val,
        test=dataset.test,
    )
    if theirs.TEST.SPLIT == "val":
        return _thinned(dataset, "val", theirs.TEST.EVERY)
    # Counted in the list of all classes, as our own runner does.
    kept = [sample for sample in dataset.test if places[file(sample)] % theirs.TEST.EVERY == 0]
    return dataclasses.replace(dataset, test=kept)
