"""All that a prediction does after resizing, as one torch module."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from idapl.categories import Category, resolve
from idapl.engine.models.ensemble import Ensemble, merged
from idapl.engine.models.readout import Readout
from idapl.engine.models.saving import Scoring

_OF_FAMILIARITY = ("unfamiliar", "unfamiliar_score")  # each is a scorer's method, and an output


class Network(nn.Module):
    """From each member's square images, in bytes, to the exported file's outputs."""

    outputs: list[str]  # their names, in order
    merge: Callable[[list[Tensor]], Tensor]  # of the members' scores

    def __init__(self, model: Scoring, classes: Sequence[Category]) -> None:
        super().__init__()
        self.preprocessings = [member.preprocessing for member in model.members]
        self.readout = Readout(model, classes)
        if isinstance(model, Ensemble):
            parts = [member.parts(resolve(classes, member.classes)) for member in model.members]
            self.merge, self.familiarity = functools.partial(merged, model.weight, model.ranges), []
        else:
            parts = [model.parts([*classes, *model.yardstick])]
            self.merge = torch.cat  # of one
            self.familiarity = [name for name in _OF_FAMILIARITY if hasattr(parts[0][1], name)]
        self.members: Any = nn.ModuleList(nn.ModuleList(pair) for pair in parts)
        decisions = ["labels", "thresholds"] if model.multi_label else []
        self.outputs = ["scores", *decisions, *self.familiarity]

    def forward(self, squares: list[Tensor]) -> list[Tensor]:
        rows, familiarity = [], []
        for (encoder, scorer), preprocessing, square in zip(
            self.members, self.preprocessings, squares, strict=True
        ):
            inputs = encoder(preprocessing.normalised(square))
            rows.append(scorer(inputs))
            familiarity += [getattr(scorer, name)(inputs) for name in self.familiarity]
        scores, thresholds = self.readout(self.merge(rows))
        decisions = [] if thresholds is None else [scores > thresholds, thresholds.float()]
        return [scores.float(), *decisions, *familiarity]
