"""Scores a model on labelled images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from idapl.categories import BARE, Category, resolve
from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset, Sample
from idapl.engine.device import precision_of
from idapl.engine.evaluation import metrics
from idapl.engine.evaluation.results import Results
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring
from idapl.engine.models.thresholds import thresholds_for
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.errors import IdaplError
from idapl.methods.frozen.zeroshot import ZeroshotCLIP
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
    if not dataset.multi_label:
        return Results(metrics.classification(outputs, targets, names))
    if model.thresholds is None:  # a single-label model decides on its best class alone
        decisions = outputs == outputs.amax(1, keepdim=True)
    else:
        cuts = thresholds_for(classes, model.classes, model.thresholds, outputs)
        outputs = outputs[:, : len(classes)]
        decisions = outputs > cuts
    return Results(metrics.tagging(outputs, targets, decisions, names))


def zero_shot_model(cfg: Config, classes: Sequence[Category], own_data: bool) -> Model:
    """The same backbone, device and precision, with nothing learned."""
    flat = flatten(cfg)
    keys = "MODEL.BACKBONE.NAME", "USE_CUDA", "INPUT.BIT_DEPTH", "INPUT.COLOUR_PROFILES"
    same = {key: flat[key] for key in keys} | {"MODEL.PRECISION": precision_of(cfg)}
    request = Request(recipe(ZeroshotCLIP.__name__), given=same, own_data=own_data)
    return Model(request.lenient_config(), list(classes))
