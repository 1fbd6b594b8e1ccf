"""How far a score may be from the one that all images of its kind would give, at 95 %."""

import math

import torch
from torch import Tensor

_Z = 1.959964  # of the normal distribution, for 95 %
_RESAMPLES = 200


def wilson(share: float, trials: int) -> list[float]:
    """Wilson's interval, in percent. It holds near 100 % and for few trials too."""
    widening = _Z**2 / trials
    centre = (share + widening / 2) / (1 + widening)
    radius = math.sqrt(widening * (share * (1 - share) + widening / 4)) / (1 + widening)
    return [100 * max(0.0, centre - radius), 100 * min(1.0, centre + radius)]


def mean_ap_interval(scores: Tensor, targets: Tensor, mean_ap: float) -> list[float]:
    """From the spread of mAP over resampled images. Both tensors are (images, classes).

    Images are reweighted and not redrawn (a Bayesian bootstrap), so that no rare class vanishes.
    """
    generator = torch.Generator().manual_seed(0)
    weights = torch.empty(len(scores), _RESAMPLES).exponential_(generator=generator)
    total = torch.zeros(_RESAMPLES)
    for column, truth in zip(scores.T, targets.T, strict=True):
        positives = (truth == 1).nonzero()[:, 0]
        if not len(positives):
            continue
        cuts, order = column[positives].sort(descending=True)
        own = weights[positives[order]]  # (positives, resamples), best first
        # Each image counts towards the rank of every positive that it does not score below.
        first_counted = torch.searchsorted(-cuts, -column)
        ranks = torch.zeros(len(cuts) + 1, _RESAMPLES).index_add_(0, first_counted, weights)
        hits = own.cumsum(0)[torch.searchsorted(-cuts, -cuts, right=True) - 1]
        total += (own * hits / ranks[:-1].cumsum(0)).sum(0) / own.sum(0)
    radius = _Z * 100 * total.std().item() / scores.shape[1]
    return [max(0.0, mean_ap - radius), min(100.0, mean_ap + radius)]
