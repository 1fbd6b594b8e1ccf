"""Gives every class the same say, however many examples it has."""

import torch
from torch import Tensor


def class_weights(labels: Tensor) -> Tensor:
    """One for each example. Their mean is 1, and every class has the same total."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()


def evenly_drawn(labels: Tensor, count: int) -> Tensor:
    """The positions of up to `count` examples, drawn at random from each class in turn."""
    shuffled = torch.randperm(len(labels))
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    sizes = labels.bincount()
    turns = torch.arange(len(labels)) - (sizes.cumsum(0) - sizes)[labels[by_class]]
    return by_class[turns.argsort(stable=True)[:count]]
