"""Keeps the images that a model was trained on out of its scores, by their content."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence

from idapl.categories import resolve
from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import content_digests
from idapl.engine.models.saving import Scoring
from idapl.engine.models.trained_on import shortened
from idapl.errors import IdaplError
from idapl.support.escaping import printable
from idapl.support.wording import counted, listed


def fair_test(dataset: Dataset, trained_on: Mapping[str, int]) -> Dataset:
    """Of a user's images, those that make a fair test of a model with this training list."""
    if dataset.test and not dataset.held_out:
        return _leaving_out(dataset, "test", _seen(dataset.test, trained_on))
    everything = _all_images(dataset)
    seen = _with_near_copies(dataset, _seen(everything, trained_on))
    # The model's own data is tested as in training. Of any other, all that is new counts.
    if not seen or set(dataset.test) <= seen:
        dataset = dataclasses.replace(dataset, test=everything, held_out=bool(seen))
    elif spared := len(set(everything) - set(dataset.test) - seen):
        dataset = dataset.noting(
            f"Scoring the held-out part alone, as training did. DATASET.HOLD_OUT 0 adds the "
            f"{counted(spared, 'other image')} that the model has not seen."
        )
    return _leaving_out(dataset, "test", seen)


def cross_validation(dataset: Dataset, model: Scoring) -> Dataset | None:
    """All of a user's images as the test, if the model can score those it saw as if it had not.

    That takes data without a test part, and no class that the model was not trained on.
    """
    stored, classes = model.cross_validated, set(resolve(dataset.classes, model.classes))
    if stored is None or not dataset.held_out or dataset.multi_label != model.multi_label:
        return None
    # One half of the classes is scored against that half alone, and the stored classes were not.
    if classes - set(model.classes) or (dataset.family and classes != set(model.classes)):
        return None
    everything = _all_images(dataset)
    places = training_places(everything, model.trained_on)
    is_judged = stored.judged.tolist()
    judged = {everything[n] for n in places if is_judged[places[n]]}
    if not judged:
        return None
    unfair = _with_near_copies(dataset, {everything[n] for n in places}) - judged
    test = [sample for sample in everything if sample not in unfair]
    return dataclasses.replace(dataset, test=test, held_out=False, cross_validated=True)


def training_places(samples: Sequence[Sample], trained_on: Mapping[str, int]) -> dict[int, int]:
    """From the place of each sample that a model was trained on to its place in that training.

    It is known by its pixels or, if it was trained on as part of a benchmark, by its bytes.
    """
    paths = [sample.path for sample in samples]
    return {
        place: trained_on[shortened(content)]
        for as_displayed in (True, False)
        for place, content in enumerate(content_digests(paths, as_displayed))
        if shortened(content) in trained_on
    }


def require_same_names(dataset: Dataset, model: Scoring) -> None:
    """A trained class whose folder has been renamed would be scored as an unseen one."""
    classes = resolve(dataset.classes, model.classes)
    new = {label for label, category in enumerate(classes) if category not in model.classes}
    gone = [category.name for category in model.classes if category not in classes]
    if not (dataset.as_displayed and gone and len(gone) == len(new) < len(classes)):
        return
    samples = [sample for sample in _all_images(dataset) if new.intersection(sample.labels)]
    if seen := training_places(samples, model.trained_on):
        name = classes[min(new.intersection(samples[min(seen)].labels))].name
        command = ["idapl", "rename", "RUN", gone[0] if len(gone) == 1 else "OLD", name]
        raise IdaplError(
            f"The model has no class {name!r}, but was trained on images of it, and the data lacks "
            f"{listed(gone)}. If that is a new name, tell the model: "
            f"{printable(shlex.join(command))}. Otherwise train again."
        )


def fair_validation(dataset: Dataset, trained_on: Mapping[str, int]) -> Dataset:
    """The validation part without the model's training images."""
    return _leaving_out(dataset, "val", _seen(dataset.val, trained_on))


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


def _all_images(dataset: Dataset) -> list[Sample]:
    return list(dict.fromkeys([*dataset.train, *dataset.val, *dataset.test]))


def _with_near_copies(dataset: Dataset, samples: set[Sample]) -> set[Sample]:
    everything = _all_images(dataset)
    groups = dict(zip(everything, dataset.groups(everything), strict=True))
    touched = {groups[sample] for sample in samples}
    return {sample for sample in everything if groups[sample] in touched}


def _leaving_out(dataset: Dataset, part: str, seen: set[Sample]) -> Dataset:
    samples = getattr(dataset, part)
    fair = [sample for sample in samples if sample not in seen]
    if samples and not fair:
        trained = dataclasses.replace(dataset, held_out=False, trained_on=True)
        return trained.noting("The model was trained on all of these images: this is no test.")
    if len(fair) == len(samples):
        return dataset
    return dataclasses.replace(dataset, **{part: fair}).noting(  # type: ignore[arg-type]
        f"Leaving out {counted(len(samples) - len(fair), 'image')} that the model was trained on."
    )
