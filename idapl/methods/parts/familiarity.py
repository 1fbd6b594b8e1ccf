"""Tells images that are unlike all training images, by their distance to the nearest one."""

import math

import torch
from torch import Tensor

from idapl.methods.parts.balance import evenly_drawn

_MOST_EXEMPLARS = 1024  # bounds a saved model, unless there are more classes than this
_MOST_DISTANCES = 4096


def exemplars_and_distances(
    features: Tensor, labels: Tensor, groups: Tensor
) -> tuple[Tensor, Tensor]:
    """Which of the normalised `features` to keep, from every class, and how far others lie.

    The distances are sorted. Each is from a training image to the exemplars of other groups.
    """
    room = max(_MOST_EXEMPLARS, len(labels.unique()))
    kept = evenly_drawn(labels, room)
    probes = torch.randperm(len(features))[:_MOST_DISTANCES]
    distances = 1 - features[probes] @ features[kept].T
    distances[groups[probes, None] == groups[kept]] = math.inf
    nearest = distances.amin(1)
    return kept, nearest[nearest.isfinite()].sort().values


def radius(distances: Tensor, false_alarms: float) -> Tensor:
    """The distance that this share of familiar images exceed. Few images give their greatest."""
    if false_alarms == 0 or not len(distances):
        return distances.new_tensor(3.0)  # no two directions are this far apart
    rank = math.ceil((len(distances) + 1) * (1 - false_alarms))
    return distances[min(max(rank, 1), len(distances)) - 1]


def remoteness(features: Tensor, exemplars: Tensor) -> Tensor:
    """The cosine distance from each of the normalised `features` to its nearest exemplar."""
    return 1 - (features @ exemplars.T).amax(1)


def beyond(features: Tensor, exemplars: Tensor, radius: Tensor) -> Tensor:
    """Whether each of the normalised `features` is further than `radius` from all exemplars."""
    return remoteness(features, exemplars) > radius
