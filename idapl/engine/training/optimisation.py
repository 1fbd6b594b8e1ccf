"""Dassl's optimisers and its schedules, which may also be counted in steps."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from idapl.config.tree import Config
from idapl.errors import IdaplError

_MOST_SHOTS = 16  # the most that published schedules were made for


def build_optimizer(parameters: list[nn.Parameter], optim: Config) -> torch.optim.Optimizer:
    """The optimiser that the OPTIM node describes."""
    shared = {"lr": optim.LR, "weight_decay": optim.WEIGHT_DECAY}
    if optim.NAME != "sgd":
        adam = torch.optim.Adam if optim.NAME == "adam" else torch.optim.AdamW
        betas = optim.ADAM_BETA1, optim.ADAM_BETA2
        return adam(parameters, betas=betas, eps=optim.ADAM_EPS, **shared)
    if optim.SGD_NESTEROV and (optim.SGD_DAMPNING or not optim.MOMENTUM):
        raise IdaplError("OPTIM.SGD_NESTEROV needs momentum and no dampening.")
    return torch.optim.SGD(
        parameters,
        momentum=optim.MOMENTUM,
        dampening=optim.SGD_DAMPNING,
        nesterov=optim.SGD_NESTEROV,
        **shared,
    )


@dataclass(frozen=True)
class Schedule:
    """How many steps a run takes, and at what rates. Epochs and steps count from 0."""

    optim: Config
    steps: int  # in all
    per_epoch: int

    @property
    def epochs(self) -> int:
        """The last of them may be cut short."""
        return math.ceil(self.steps / self.per_epoch) if self.steps else 0

    def steps_before(self, epoch: int) -> int:
        """How many have been taken when that epoch begins."""
        return min(epoch * self.per_epoch, self.steps)

    def rates(self, epoch: int) -> list[float]:
        """The learning rate of each step of that epoch."""
        optim, steps = self.optim, range(self.steps_before(epoch), self.steps_before(epoch + 1))
        smooth = optim.LR_EVERY == "step" and optim.LR_SCHEDULER == "cosine"
        moments = [step / self.per_epoch if smooth else epoch for step in steps]
        span = self.steps / self.per_epoch
        return [learning_rate(optim, moment, span, optim.MIN_LR) for moment in moments]


def planned(cfg: Config, per_epoch: int, examples: int, classes: int) -> Schedule:
    """The schedule of a method that takes steps.

    Its shots are the mean number of examples a class, up to DATASET.NUM_SHOTS. If all examples are
    used, at most 16 count, and the run lasts for an epoch at least.
    """
    optim, asked = cfg.OPTIM, cfg.DATASET.NUM_SHOTS
    if optim.LR_SCHEDULER == "cosine" and optim.MIN_LR > optim.LR:
        raise IdaplError(f"OPTIM.MIN_LR {optim.MIN_LR} must not exceed OPTIM.LR {optim.LR}.")
    shots = math.ceil(examples / classes)
    if not optim.STEPS_PER_SHOT:
        steps = optim.MAX_EPOCH * per_epoch
    elif asked > 0:
        steps = optim.STEPS_PER_SHOT * min(shots, asked)
    else:
        steps = max(optim.STEPS_PER_SHOT * min(shots, _MOST_SHOTS), per_epoch)
    return Schedule(optim, steps, per_epoch)


def learning_rate(optim: Config, epoch: float, span: float = 0, floor: float = 0) -> float:
    """`epoch` counts from 0. The schedule starts its own count when the warm-up ends.

    It spans OPTIM.MAX_EPOCH epochs, unless `span` says otherwise. A cosine falls to `floor`.
    """
    span = span or optim.MAX_EPOCH
    if epoch < optim.WARMUP_EPOCH:
        if optim.WARMUP_TYPE == "constant":
            return optim.WARMUP_CONS_LR
        return optim.LR * epoch / optim.WARMUP_EPOCH if epoch else optim.WARMUP_MIN_LR
    epoch -= max(0, optim.WARMUP_EPOCH)
    if optim.LR_SCHEDULER == "cosine":
        return floor + (optim.LR - floor) * (1 + math.cos(math.pi * epoch / span)) / 2
    if optim.LR_SCHEDULER == "multi_step":
        return optim.LR * optim.GAMMA ** sum(epoch >= step for step in optim.STEPSIZE)
    period = optim.STEPSIZE[-1] if optim.STEPSIZE and optim.STEPSIZE[-1] > 0 else span
    return optim.LR * optim.GAMMA ** (epoch // period)
