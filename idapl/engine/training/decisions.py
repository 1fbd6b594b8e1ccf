"""From a trained model's scores to decisions: thresholds for tags, and cross-validated classes."""

import math

import torch
from torch import Tensor

from idapl.engine.models.model import UNJUDGED, Model
from idapl.engine.models.thresholds import fit_relative_thresholds, fit_thresholds
from idapl.engine.training.feed import Feed

_MOST_EXAMPLES = 100_000  # bounds the memory


def fitted_thresholds(model: Model, feed: Feed) -> Tensor | None:
    """On cross-validated scores where the method has them, else on its training examples."""
    method = model.method
    if method.cross_validated is not None:
        return fit_thresholds(method.cross_validated, feed.targets)
    if not len(feed.targets):
        default = method.threshold
        return None if default is None else torch.full((len(model.classes),), default)
    scorer = method.scorer([*model.classes, *model.yardstick])
    stride = math.ceil(len(feed.targets) / _MOST_EXAMPLES)
    pairs = [(scorer(x)[::stride].cpu(), y[::stride].cpu()) for x, y in feed.plain()]
    fit = fit_relative_thresholds if model.yardstick else fit_thresholds
    return fit(*map(torch.cat, zip(*pairs, strict=True)))


def judged_classes(cross_validated: Tensor, feed: Feed) -> Tensor:
    """Each example's best class. With a class's only picture left out, nothing can be judged."""
    pictures = torch.stack([feed.targets, feed.groups]).unique(dim=1)[0].bincount()
    return cross_validated.argmax(1).masked_fill(pictures[feed.targets] < 2, UNJUDGED)
