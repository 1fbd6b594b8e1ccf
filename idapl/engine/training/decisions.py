"""From a trained model's scores to decisions: a threshold for each tag."""

import math

import torch
from torch import Tensor

from idapl.engine.models.model import Model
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
