"""Keeps the images that a model was trained on out of its scores, by their content."""

import dataclasses
from collections.abc import Mapping, Sequence

from idapl.categories import resolve
from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import content_digests
from idapl.engine.models.saving import Scoring
from idapl.errors import IdaplError

DIGEST_LENGTH = 16  # of the digests that a model keeps of its training images


def fair_test(dataset: Dataset, trained_on: Mapping[str, int]) -> Dataset:
    """Of a user's images, those that make a fair test of a model with this training list."""
    everything = list(dict.fromkeys([*dataset.train, *dataset.val, *dataset.test]))
    if dataset.test and not dataset.held_out:
        return _leaving_out(dataset, "test", _seen(dataset.test, trained_on), len(dataset.test))
    seen = _seen(everything, trained_on)
    # The model's own data is tested as in training. Of any other, all that is new counts.
    if not seen or set(dataset.test) <= seen:
        dataset = dataclasses.replace(dataset, test=everything, held_out=False)
    return _leaving_out(dataset, "test", seen, len(everything))


def cross_validation(dataset: Dataset, model: Scoring) -> Dataset | None:
    """All of a user's images as the test, if the model can score those it saw as if it had not.

    That takes data without a test part, and no class that the model was not trained on.
    """
    if model.cross_validated is None or not dataset.held_out:
        return None
    if not set(resolve(dataset.classes, model.classes)) <= set(model.classes):
        return None
    everything = list(dict.fromkeys([*dataset.train, *dataset.val, *dataset.test]))
    if not training_places(everything, model.trained_on):
        return None
    return dataclasses.replace(dataset, test=everything, held_out=False, cross_validated=True)


def training_places(samples: Sequence[Sample], trained_on: Mapping[str, int]) -> dict[int, int]:
    """From the place of each sample that a model was trained on to its place in that training.

    It is known by its pixels or, if it was trained on as part of a benchmark, by its bytes.
    """
    paths = [sample.path for sample in samples]
    return {
        place: trained_on[content[:DIGEST_LENGTH]]
        for as_displayed in (True, False)
        for place, content in enumerate(content_digests(paths, as_displayed))
        if content[:DIGEST_LENGTH] in trained_on
    }


def fair_validation(dataset: Dataset, trained_on: Mapping[str, int]) -> Dataset:
    """The validation part without the model's training images."""
    return _leaving_out(dataset, "val", _seen(dataset.val, trained_on), len(dataset.val))


def for_choosing(dataset: Dataset) -> Dataset:
    """With only those validation images that are no copy of a training or test image."""
    others, own = (
        content_digests([sample.path for sample in part], dataset.as_displayed)
        for part in ([*dataset.train, *dataset.test] if dataset.val else [], dataset.val)
    )
    taken = set(others)
    kept = [
        sample for sample, content in zip(dataset.val, own, strict=True) if content not in taken
    ]
    if len(kept) == len(dataset.val):
        return dataset
    return dataclasses.replace(dataset, val=kept).noting(
        f"{len(dataset.val) - len(kept)} validation images are also training or test images, "
        "and so choose nothing."
    )


def require_validation(dataset: Dataset) -> None:
    """`best_val` needs images of its own."""
    if not dataset.val:
        raise IdaplError(
            f"{dataset.name} has no val images other than its training and test images, so "
            "TEST.FINAL_MODEL best_val cannot choose an epoch."
        )


def _seen(samples: Sequence[Sample], trained_on: Mapping[str, int]) -> set[Sample]:
    return {samples[place] for place in training_places(samples, trained_on)}


def _leaving_out(dataset: Dataset, part: str, seen: set[Sample], of: int) -> Dataset:
    samples = getattr(dataset, part)
    fair = [sample for sample in samples if sample not in seen]
    if samples and not fair:
        trained = dataclasses.replace(dataset, held_out=False, trained_on=True)
        return trained.noting("The model was trained on all of these images: this is no test.")
    if len(fair) == of:
        return dataset
    return dataclasses.replace(dataset, **{part: fair}).noting(  # type: ignore[arg-type]
        f"Leaving out {of - len(fair)} images that served, or were set aside, for training."
    )
