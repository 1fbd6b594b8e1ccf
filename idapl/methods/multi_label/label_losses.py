"""Multi-label losses. Targets are (inputs, classes): 1 present, 0 absent, -1 unknown."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[Tensor, Tensor], Tensor]


def ranking(scores: Tensor, targets: Tensor) -> Tensor:
    """Each present class should beat each absent one by 1: summed over pairs, mean over inputs."""
    rows, present = (targets == 1).nonzero(as_tuple=True)
    present_scores = scores.flatten().index_select(0, rows * scores.shape[1] + present)
    # Of the ways to repeat rows, only this one sums their gradients in one order on every device.
    shortfall = F.relu(1 - present_scores[:, None] + F.embedding(rows, scores))
    return (shortfall * (targets[rows] == 0)).sum() / len(scores)


def bce(scores: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy, in which unknown labels cost nothing."""
    known = (targets >= 0).float()
    return F.binary_cross_entropy_with_logits(scores, targets.clamp(min=0).float(), weight=known)


def asl(scores: Tensor, targets: Tensor) -> Tensor:
    """Asymmetric loss (Ridnik et al., 2021): γ₊ 1, γ₋ 2, margin 0.05; factors detached."""
    present = scores.sigmoid()
    shifted = F.relu(present - 0.05)
    if_present = (1 - present).detach() * present.clamp(min=1e-8).log()
    if_absent = shifted.detach() ** 2 * (1 - shifted).log()
    return -torch.where(targets == 1, if_present, if_absent * (targets == 0)).mean()


def relative(loss: Loss) -> Loss:
    """`loss` on how far each score stands above its input's mean, summed over classes.

    On TaI-DPT's raw scores, the cheapest way to make most labels unlikely is to turn every prompt
    away from all captions at once, and no class is learned.
    """

    def on_margins(scores: Tensor, targets: Tensor) -> Tensor:
        classes = scores.shape[1]
        margins = scores - scores.mean(1, keepdim=True)
        return classes * loss(5 * margins - math.log(classes), targets)

    return on_margins


LOSSES: dict[str, Loss] = {"ranking": ranking, "bce": relative(bce), "asl": relative(asl)}
