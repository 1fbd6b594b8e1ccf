"""How far a paired difference may be from the one that other seeds and test images would give.

Every seed is tested on the same images, so the two are crossed random effects. The variance that
each adds to the mean comes from a two-way analysis of variance. Each is widened by Student's t for
its own degrees of freedom before they are added, because three seeds say little about their spread.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVEL = 0.95


class Paired(NamedTuple):
    """What one set of test images adds to a difference."""

    differences: np.ndarray  # (seeds, images), whose mean is its part
    independent: int  # how many images there are if near-copies count once
    weight: float  # of one image that only one of the two rows gets right


def radius(tests: Sequence[Paired]) -> float:
    """Half the interval of the sum over these tests. They share two seeds or more, and no image."""
    from scipy import stats  # slow to import

    def widened(variance: float, count: int) -> float:
        return stats.t.ppf((1 + LEVEL) / 2, count - 1) ** 2 * variance

    by_seed = np.sum([test.differences.mean(1) for test in tests], axis=0)
    squared = widened(by_seed.var(ddof=1) / len(by_seed), len(by_seed))
    return math.sqrt(squared + sum(widened(_of_images(t), t.independent) for t in tests))


def _of_images(test: Paired) -> float:
    seeds, images = test.differences.shape
    by_image = test.differences.mean(0)
    rest = test.differences - by_image
    rest -= rest.mean(1, keepdims=True)
    # The spread of the seeds holds this noise already.
    noise = (rest**2).sum() / ((seeds - 1) * (images - 1))
    spread = max(0.0, by_image.var(ddof=1) - noise / seeds)
    # As if one more image went each way: rows that agree on a few images are not proven equal.
    return (spread + 2 * test.weight**2 / test.independent) / test.independent
