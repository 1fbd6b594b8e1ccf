"""Scores a model on labelled images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from idapl.categories import BARE, Category, resolve
from idapl.data.dataset import Dataset, Sample
from idapl.engine.evaluation import metrics
from idapl.engine.evaluation.fairness import training_places
from idapl.engine.evaluation.results import Results
from idapl.engine.models.saving import Scoring
from idapl.engine.models.thresholds import thresholds_for
from idapl.errors import IdaplError
from idapl.support.progress import progress

Observer = Callable[[Tensor, Tensor], None]  # is shown each batch's scores and targets


def images_of(dataset: Dataset, split: str) -> Sequence[Sample]:
    """The `val` or `test` part, which must not be empty."""
    samples = dataset.val if split == "val" else dataset.test
    if not samples:
        raise IdaplError(f"{dataset.name} has no {split} images.")
    return samples


def classes_of(dataset: Dataset, model: Scoring) -> list[Category]:
    """A user's images are scored against all that the model knows, even classes they lack,
    unless they are a task of their own: several classes, none of them trained."""
    classes = resolve(dataset.classes, model.classes)
    if dataset.classes[0].namespace != BARE or dataset.family or dataset.multi_label:
        return classes
    listed = {category.identity for category in classes}
    others = [category for category in model.classes if category.identity not in listed]
    own_task = len(others) == len(model.classes) and len(classes) > 1
    return classes if own_task else classes + others


def evaluate(
    model: Scoring,
    dataset: Dataset,
    split: str,
    classes: Sequence[Category] | None = None,
    observer: Observer | None = None,
) -> Results:
    """The metrics of one part of the data. `classes` are by default those of `classes_of`."""
    samples, classes = images_of(dataset, split), classes or classes_of(dataset, model)
    targets, kept = dataset.targets(samples), []
    with progress("Scoring", len(samples), "image") as bar:
        done, paths = 0, [sample.path for sample in samples]
        for scores in model.score_files(paths, [*classes, *model.yardstick], dataset.as_displayed):
            if not scores.isfinite().all():
                raise IdaplError("The model's scores are not finite. Try MODEL.PRECISION fp32.")
            if observer:
                observer(scores, targets[done : done + len(scores)])
            kept.append(scores if dataset.multi_label else scores.argmax(1))
            done += len(scores)
            bar.update(len(scores))
    outputs, names = torch.cat(kept), [category.name for category in classes]
    if dataset.cross_validated and model.cross_validated is not None:
        _put_cross_validated(outputs, samples, classes, model)
    if not dataset.multi_label:
        independent = len(set(dataset.groups(samples)))
        return Results(metrics.classification(outputs, targets, names, independent))
    if model.thresholds is None:  # a single-label model decides on its best class alone
        decisions = outputs == outputs.amax(1, keepdim=True)
    else:
        cuts = thresholds_for(classes, model.classes, model.thresholds, outputs)
        outputs = outputs[:, : len(classes)]
        decisions = outputs > cuts
    return Results(metrics.tagging(outputs, targets, decisions, names))


def _put_cross_validated(
    outputs: Tensor, samples: Sequence[Sample], classes: Sequence[Category], model: Scoring
) -> None:
    """In place of the outputs for the images that the model was trained on."""
    assert model.cross_validated is not None
    places = training_places(samples, model.trained_on)
    stored = model.cross_validated[list(places.values())]
    if stored.ndim == 2:
        own = {category.identity: label for label, category in enumerate(model.classes)}
        outputs[list(places)] = stored[:, [own[category.identity] for category in classes]]
    else:
        listed = {category.identity: label for label, category in enumerate(classes)}
        outputs[list(places)] = torch.tensor([listed[c.identity] for c in model.classes])[stored]
