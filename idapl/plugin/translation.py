"""A checkout's configuration and data set, in our terms."""

import dataclasses
import random
from pathlib import Path
from typing import Any

from dassl.config import get_cfg_default
from dassl.data.datasets import build_dataset

from idapl.categories import Category
from idapl.config.tree import Config, flatten
from idapl.data.benchmarks.cards import find_card
from idapl.data.benchmarks.readers import keyed
from idapl.data.benchmarks.splits import load_benchmark
from idapl.data.dataset import Dataset, Sample
from idapl.engine.configuration import SETTINGS, configure
from idapl.errors import IdaplError
from idapl.support.files import data_root


def translate_config(theirs: Any) -> Config:
    """A Dassl setting that we do not implement is refused rather than ignored."""
    flat, untouched = flatten(theirs), flatten(get_cfg_default())
    for key in untouched.keys() - SETTINGS.keys():
        if (
            key.startswith(("INPUT.", "DATALOADER.", "OPTIM.", "MODEL."))
            and flat[key] != untouched[key]
        ):
            raise IdaplError(f"{theirs.TRAINER.NAME} does not support {key} {flat[key]}.")
    return configure({key: flat[key] for key in flat.keys() & SETTINGS.keys()})


def load_dataset(theirs: Any, seed: int) -> tuple[Any, Dataset]:
    """The checkout's data set, and its item lists as ours."""
    # Fetched first: CoOp's loaders would invent a split where the official one is missing.
    card = find_card(theirs.DATASET.NAME)
    benchmark = load_benchmark(card, data_root(theirs.DATASET.ROOT)) if card else None
    # Without --seed the checkout would draw its shots at random, under our default seed's name.
    seeded = theirs.clone()
    seeded.merge_from_list(["SEED", seed])
    random.seed(seed)
    source = build_dataset(seeded)
    train, val, test = (
        [Sample(Path(item.impath), (int(item.label),)) for item in part or ()]
        for part in (source.train_x, source.val, source.test)
    )
    names = keyed(list(source.classnames)).items()
    classes = [Category(theirs.DATASET.NAME, key, name) for key, name in names]
    dataset = Dataset(theirs.DATASET.NAME, classes, train, val, test)
    if benchmark:
        return source, _as_benchmark(dataset, benchmark, theirs.TEST.EVERY)
    return source, dataclasses.replace(dataset, test=test[:: theirs.TEST.EVERY])


def _as_benchmark(dataset: Dataset, benchmark: Dataset, every: int) -> Dataset:
    """Dassl renumbers classes and keeps no key; their test images tell which they are."""

    def file(sample: Sample) -> tuple[str, ...]:
        return sample.path.parts[-2:]

    places = {file(sample): place for place, sample in enumerate(benchmark.test)}
    if not all(file(sample) in places for sample in dataset.test):  # the loader has been changed
        return dataclasses.replace(dataset, test=dataset.test[::every], official=False)
    classes = list(dataset.classes)
    for label, sample in {sample.labels[0]: sample for sample in dataset.test}.items():
        known = benchmark.classes[benchmark.test[places[file(sample)]].labels[0]]
        classes[label] = dataclasses.replace(known, name=classes[label].name)
    return dataclasses.replace(
        benchmark,
        classes=classes,
        family=benchmark.family or benchmark.classes,
        train=dataset.train,
        val=dataset.val,
        test=[sample for sample in dataset.test if places[file(sample)] % every == 0],
    )
