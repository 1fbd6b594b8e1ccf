"""Keeps the images that a model was trained on out of its scores, by their content."""

import dataclasses
from collections.abc import Container, Sequence

from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import content_digests
from idapl.errors import IdaplError

DIGEST_LENGTH = 16  # of the digests that a model keeps of its training images


def fair_test(dataset: Dataset, trained_on: Container[str]) -> Dataset:
    """Of a user's images, those that make a fair test of a model with this training list."""
    everything = list(dict.fromkeys([*dataset.train, *dataset.val, *dataset.test]))
    if dataset.test and not dataset.held_out:
        return _leaving_out(dataset, "test", _seen(dataset.test, trained_on), len(dataset.test))
    seen = _seen(everything, trained_on)
    # The model's own data is tested as in training. Of any other, all that is new counts.
    if not seen or set(dataset.test) <= seen:
        dataset = dataclasses.replace(dataset, test=everything, held_out=False)
    return _leaving_out(dataset, "test", seen, len(everything))


def fair_validation(dataset: Dataset, trained_on: Container[str]) -> Dataset:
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


def _seen(samples: Sequence[Sample], trained_on: Container[str]) -> set[Sample]:
    """By an image's pixels or, if it was trained on as part of a benchmark, by its bytes."""
    paths = [sample.path for sample in samples]
    return {
        sample
        for as_displayed in (True, False)
        for sample, content in zip(samples, content_digests(paths, as_displayed), strict=True)
        if content[:DIGEST_LENGTH] in trained_on
    }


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
