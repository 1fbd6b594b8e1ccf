"""Scores a model on labelled images."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.categories import BARE, Category, resolve
from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import ImageReader
from idapl.engine.evaluation import metrics
from idapl.engine.evaluation.fairness import training_places
from idapl.engine.evaluation.results import Results
from idapl.engine.models.saving import Scoring
from idapl.engine.models.thresholds import thresholds_for
from idapl.errors import IdaplError

Observer = Callable[[Tensor, Tensor], None]  # is shown each batch's scores and targets


def images_of(dataset: Dataset, split: str) -> Sequence[Sample]:
    """The `val` or `test` part, which must not be empty."""
    samples = dataset.val if split == "val" else dataset.test
    if not samples:
        raise IdaplError(f"{dataset.name} has no {split} images.")
    return samples


def announce(model: Scoring, dataset: Dataset, split: str) -> None:
    """Tells the progress bar of the images that scoring will have to encode."""
    paths = [sample.path for sample in images_of(dataset, split)]
    for member in model.members:
        encoder = member.method.encoder(training=False)
        ImageReader(member.clip, encoder, member.preprocessing, dataset.as_displayed).announce(
            paths
        )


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
    observers: Sequence[Observer] = (),
) -> Results:
    """The metrics of one part of the data. `classes` are by default those of `classes_of`."""
    samples, classes = images_of(dataset, split), classes or classes_of(dataset, model)
    targets, kept = dataset.targets(samples), []
    done = 0
    for scores in scored_batches(model, dataset, samples, classes):
        for observer in observers:
            observer(scores, targets[done : done + len(scores)])
        kept.append(scores if dataset.multi_label else scores.argmax(1))
        done += len(scores)
    outputs, names = torch.cat(kept), [category.name for category in classes]
    if not dataset.multi_label:
        independent = len(set(dataset.groups(samples)))
        return Results(metrics.classification(outputs, targets, names, independent))
    decisions = tag_margins(outputs, classes, model) > 0
    return Results(metrics.tagging(outputs[:, : len(classes)], targets, decisions, names))


def scored_batches(
    model: Scoring, dataset: Dataset, samples: Sequence[Sample], classes: Sequence[Category]
) -> Iterator[Tensor]:
    """Scores of `classes` and then of the yardstick, cross-validated where the data says so."""
    places = training_places(samples, model.trained_on) if dataset.cross_validated else {}
    done, paths = 0, [sample.path for sample in samples]
    for scores in model.score_files(paths, [*classes, *model.yardstick], dataset.as_displayed):
        if not scores.isfinite().all():
            raise IdaplError("The model's scores are not finite. Try MODEL.PRECISION fp32.")
        yield as_if_unseen(scores, done, places, classes, model)
        done += len(scores)


def as_if_unseen(
    scores: Tensor,
    start: int,
    places: Mapping[int, int],
    classes: Sequence[Category],
    model: Scoring,
) -> Tensor:
    """Replaces the rows of training images, in a batch that begins with sample `start`."""
    if rows := [row for row in range(len(scores)) if start + row in places]:
        scores[rows] = cross_validated_scores([places[start + row] for row in rows], classes, model)
    return scores


def cross_validated_scores(
    places: Sequence[int], classes: Sequence[Category], model: Scoring
) -> Tensor:
    """(places, classes), of the model's training examples. Untrained classes have no chance."""
    assert model.cross_validated is not None
    own = {category.identity: label for label, category in enumerate(model.classes)}
    logits = F.pad(model.cross_validated.logits(places, len(own)), (0, 1), value=-torch.inf)
    return logits[:, [own.get(category.identity, -1) for category in classes]]


def tag_margins(scores: Tensor, classes: Sequence[Category], model: Scoring) -> Tensor:
    """How far each of `classes` is above its threshold: (images, classes)."""
    if model.thresholds is None:  # a single-label model decides on its best class alone
        return scores - scores.amax(1, keepdim=True) + torch.finfo().tiny
    cuts = thresholds_for(classes, model.classes, model.thresholds, scores)
    return scores[:, : len(classes)] - cuts
