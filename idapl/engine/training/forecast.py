"""Tells, before a long training on a CPU, how long it will take."""

import time
from collections.abc import Callable
from typing import Any

from torch import Tensor

from idapl.engine.training.feed import ImageFeed
from idapl.support.progress import spoken

LONG = 120  # seconds
QUICK_VIEWS = 4
_FEW_STEPS = 20  # so few that timing one of them first would be felt
_FEW_IMAGES = 640  # so few that encoding them is no wait


def forecast(
    feed: ImageFeed, epochs: range, steps: int, differentiate: Callable[[Any, Tensor], Any]
) -> str:
    """Empty for a short run. It times a few images, and a step that updates nothing."""
    much_to_encode = feed.storable and steps * feed.batch_size > _FEW_IMAGES
    if steps <= _FEW_STEPS and not much_to_encode:
        return ""
    batch, per_image = feed.first_batch(epochs[0])
    for _ in range(2):  # the first call also prepares texts and weights
        began = time.monotonic()
        differentiate(*batch)
    stepping = steps * (time.monotonic() - began)

    def seconds(views: int) -> float:
        images = min(views, len(epochs)) * len(feed.targets) if views else steps * feed.batch_size
        return stepping + images * per_image

    total, quick = seconds(feed.views or 0), seconds(QUICK_VIEWS)
    if total < LONG:
        return ""
    line = f"On this CPU, training will take about {spoken(total)}."
    if feed.storable and not feed.views and quick < total:
        line += (
            f" DATALOADER.VIEWS {QUICK_VIEWS} is a quick mode (about {spoken(quick)}): it reuses "
            f"{QUICK_VIEWS} views of each image, where the papers draw a fresh one every epoch."
        )
    return line
