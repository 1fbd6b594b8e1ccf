"""The score of the same method with fewer images, from features that are stored already."""

import dataclasses
import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from idapl.data.dataset import Dataset, Sample
from idapl.data.image_reader import ImageReader
from idapl.engine.evaluation.evaluation import Evaluation
from idapl.engine.evaluation.fairness import training_places
from idapl.engine.evaluation.metrics import average_precisions
from idapl.engine.evaluation.results import LearningCurve
from idapl.engine.evaluation.scoring import as_if_unseen, images_of
from idapl.engine.models.cross_validated import CrossValidated
from idapl.engine.models.model import Model
from idapl.engine.models.state import seeded
from idapl.engine.training.feed import ImageFeed, derived_seed
from idapl.engine.training.loop import Training
from idapl.errors import IdaplError

logger = logging.getLogger(__name__)
MOST_FITTED, MOST_SCORED = 2048, 2000  # images
_HALVINGS = 3
_FEW, _DRAWS_OF_FEW = 200, 3  # small subsets are quick to fit, and differ most by chance

Places = dict[int, int]  # from a scored image's place to its place in a training


@torch.no_grad()
def learning_curve(training: Training, evaluation: Evaluation) -> LearningCurve | None:
    """None unless the method is fitted without gradient steps, and to enough images to halve."""
    method, feed, dataset = training.method, training.feed, evaluation.dataset
    if method.takes_steps(method.settings) or not method.learns(method.settings):
        return None
    if not isinstance(feed, ImageFeed) or not feed.storable or not feed.unaugmented.store.writable:
        return None
    samples = _spread(images_of(dataset, evaluation.cfg.TEST.SPLIT), MOST_SCORED)
    places = training_places(samples, training.model.trained_on) if dataset.cross_validated else {}
    total = len(feed.targets)
    # A method may find more near-copies than the data did, such as the frames of a video.
    groups = getattr(method, "left_out_together", feed.groups)
    sizes, models = [], []
    for draw in range(_DRAWS_OF_FEW if total <= _FEW else 1):
        with seeded(derived_seed(training.cfg.SEED, ["curve", draw]), training.model.clip.device):
            for halvings, subset in nested_subsets(feed.targets, groups).items():
                if smaller := _refitted(training, subset):
                    within = {old: new for new, old in enumerate(subset)}
                    models.append(
                        (smaller, {n: within[p] for n, p in places.items() if p in within})
                    )
                    sizes.append((halvings, len(subset)))
    if not models:
        return None
    *scores, whole = _scores([*models, (training.model, places)], evaluation, samples)
    by_halvings = defaultdict(list)
    for (halvings, size), score in zip(sizes, scores, strict=True):
        by_halvings[halvings].append((size, score))
    means = (np.mean(pairs, axis=0).tolist() for pairs in by_halvings.values())
    points = {round(size): score for size, score in means} | {total: whole}
    return {
        "metric": "mAP" if dataset.multi_label else "accuracy",
        "examples": sorted(points),
        "scores": [points[size] for size in sorted(points)],
        "scored_on": len(samples),
    }


def nested_subsets(targets: Tensor, groups: Tensor) -> dict[int, list[int]]:
    """The places of half of the examples, of half of those, and so on, by the number of halvings.

    Classes keep their shares and at least one picture each, and near-copies stay together.
    """
    kinds = targets.tolist() if targets.ndim == 1 else [0] * len(targets)
    numbers = groups.tolist()
    pictures: dict[int, dict[int, None]] = defaultdict(dict)
    for place in torch.randperm(len(numbers)).tolist():
        pictures[kinds[place]][numbers[place]] = None
    turns: dict[int, float] = {}  # the share of its class that is drawn before a picture
    for own in pictures.values():
        for rank, number in enumerate(own):
            turns[number] = min(turns.get(number, 1), rank / len(own))
    subsets, last = {}, len(numbers)
    for halvings in range(1, _HALVINGS + 1):
        share = min(1, 2 * MOST_FITTED / len(numbers)) / 2**halvings
        subset = [place for place, number in enumerate(numbers) if turns[number] < share]
        if len(subset) < min(last, 2 * MOST_FITTED):
            subsets[halvings], last = subset, len(subset)
    return subsets


def _refitted(training: Training, subset: list[int]) -> Model | None:
    """None if the method refuses so few images."""
    dataset, whole = training.dataset, training.feed
    train, val = [dataset.train[place] for place in subset], _spread(dataset.val, MOST_SCORED)
    model = Model(training.cfg, training.model.classes)
    feed = ImageFeed(training.cfg, model.method, dataclasses.replace(dataset, train=train, val=val))
    feed.targets = whole.targets[subset]  # with the same labels unknown
    logger.debug(f"Learning curve: fitting {len(subset):,} examples")
    try:
        model.method.before_training(feed)
        model.method.fit(feed)
    except IdaplError:
        return None
    if (held_out := model.method.cross_validated) is not None:
        model.cross_validated = CrossValidated.of(held_out, feed.targets, feed.groups)
    return model


def _scores(
    models: list[tuple[Model, Places]], evaluation: Evaluation, samples: Sequence[Sample]
) -> list[float]:
    """Each model's main score, from one reading of the features, since they share an encoder."""
    dataset, classes, whole = evaluation.dataset, evaluation.classes, models[-1][0]
    encoders, scorers = zip(*(model.parts(classes) for model, _ in models), strict=True)
    reader = ImageReader(whole.clip, encoders[-1], whole.preprocessing, dataset.as_displayed)
    outputs: list[list[Tensor]] = [[] for _ in models]
    done, size = 0, whole.cfg.DATALOADER.TEST.BATCH_SIZE
    for inputs in reader.batches([sample.path for sample in samples], size):
        for (model, places), scorer, kept in zip(models, scorers, outputs, strict=True):
            scores = as_if_unseen(scorer(inputs).cpu(), done, places, classes, model)
            kept.append(scores if dataset.multi_label else scores.argmax(1))
        done += len(inputs)
    targets = dataset.targets(samples)
    return [
        _main_score(torch.cat(kept), targets, _fair(len(samples), places, model), dataset)
        for (model, places), kept in zip(models, outputs, strict=True)
    ]


def _fair(count: int, places: Places, model: Model) -> Tensor:
    """Which images count: all but those that are their class's only picture in the training."""
    fair = torch.ones(count, dtype=torch.bool)
    if places and model.cross_validated:
        fair[list(places)] = model.cross_validated.judged[list(places.values())]
    return fair


def _main_score(outputs: Tensor, targets: Tensor, fair: Tensor, dataset: Dataset) -> float:
    if dataset.multi_label:
        return average_precisions(outputs, targets).mean().item()
    return 100 * (outputs == targets)[fair].sum().item() / max(1, int(fair.sum()))


def _spread(samples: Sequence[Sample], most: int) -> Sequence[Sample]:
    return samples[:: max(1, math.ceil(len(samples) / most))]
