"""How strongly an image, or any window of it, speaks for each name against rival names."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Layered
from idapl.categories import Category
from idapl.methods.parts.anchors import anchors

# A window that shows none of a user's names must have something else to choose.
_BACKGROUND = (
    "thing, place, scene, texture, pattern, shadow, blur, sign, wall, floor, ceiling, window, "
    "door, room, building, street, fence, field, lawn, tree, hill, sky, lake, beach, animal, "
    "vehicle, machine, tool, meal, container, garment, hand"
)
SLOPE = 1.35  # from evidence to a logit, where no labelled image tells better
_SHARPNESS, _WHOLE_WEIGHT = 0.5, 0.5


def usual_offset(names: int) -> float:
    """What completes that logit. Among more names, each gets a smaller share of an image."""
    return 1.6 + 0.57 * math.log(names)


def background(clip: Clip, classes: Sequence[Category]) -> Tensor:
    """The anchors of everyday things and surroundings that are not among `classes`."""
    taken = {category.text.casefold() for category in classes}
    return anchors(clip, [Category.named(w) for w in _BACKGROUND.split(", ") if w not in taken])


def evidence(inputs: Tensor, texts: Tensor, rivals: int) -> Tensor:
    """Log-probabilities of the whole image plus those of the best window: (images, texts).

    `texts` are scaled to give logits. Each competes with the first `rivals` of them, so a further
    text changes no other's evidence.
    """
    regions = torch.cat([inputs[:, :1], inputs[:, Layered.WINDOWS]], dim=1)
    logits = _SHARPNESS * (regions[:, :, : texts.shape[1]] @ texts.T).float()
    total = logits[:, :, :rivals].logsumexp(2, keepdim=True)
    further = logits[:, :, rivals:]
    shares = torch.cat([logits[:, :, :rivals] - total, F.logsigmoid(further - total)], dim=2)
    return _WHOLE_WEIGHT * shares[:, 0] + shares[:, 1:].amax(1)
