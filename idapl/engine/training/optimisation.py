"""Dassl's optimisers, and its schedules as a plain function of the epoch."""

import math

import torch
from torch import nn

from idapl.config.tree import Config
from idapl.errors import IdaplError


def build_optimizer(parameters: list[nn.Parameter], optim: Config) -> torch.optim.Optimizer:
    """The optimiser that the OPTIM node describes."""
    shared = {"lr": optim.LR, "weight_decay": optim.WEIGHT_DECAY}
    if optim.NAME != "sgd":
        adam = torch.optim.Adam if optim.NAME == "adam" else torch.optim.AdamW
        return adam(parameters, betas=(optim.ADAM_BETA1, optim.ADAM_BETA2), **shared)
    if optim.SGD_NESTEROV and (optim.SGD_DAMPNING or not optim.MOMENTUM):
        raise IdaplError("OPTIM.SGD_NESTEROV needs momentum and no dampening.")
    return torch.optim.SGD(
        parameters,
        momentum=optim.MOMENTUM,
        dampening=optim.SGD_DAMPNING,
        nesterov=optim.SGD_NESTEROV,
        **shared,
    )


def learning_rate(optim: Config, epoch: int) -> float:
    """`epoch` counts from 0. The schedule starts its own count when the warm-up ends."""
    if epoch < optim.WARMUP_EPOCH:
        if optim.WARMUP_TYPE == "constant":
            return optim.WARMUP_CONS_LR
        return optim.LR * epoch / optim.WARMUP_EPOCH if epoch else optim.WARMUP_MIN_LR
    epoch -= max(0, optim.WARMUP_EPOCH)
    if optim.LR_SCHEDULER == "cosine":
        return optim.LR * (1 + math.cos(math.pi * epoch / optim.MAX_EPOCH)) / 2
    if optim.LR_SCHEDULER == "multi_step":
        return optim.LR * optim.GAMMA ** sum(epoch >= step for step in optim.STEPSIZE)
    period = optim.STEPSIZE[-1] if optim.STEPSIZE and optim.STEPSIZE[-1] > 0 else optim.MAX_EPOCH
    return optim.LR * optim.GAMMA ** (epoch // period)
