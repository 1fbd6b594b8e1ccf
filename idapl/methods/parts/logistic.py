"""Multinomial logistic regression with an L2 penalty, solved by L-BFGS."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_MOST_STEPS = 1000
_TOLERANCE = 1e-9  # a step that lowers the objective by a smaller share is the last


class Line(NamedTuple):
    """The weights (classes, features) and the biases of a linear classifier."""

    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return F.linear(features.to(self.weight.dtype), self.weight, self.bias)


class LogisticRegression:
    """Solutions for one set of examples, in which every class occurs, at any penalty."""

    def __init__(self, features: Tensor, labels: Tensor, classes: int) -> None:
        features, self.labels = features.double(), labels
        # The solver works along the principal axes, where it can be told the curvature of each.
        self.mean = features.mean(0)
        left, self.spread, self.axes = torch.linalg.svd(features - self.mean, full_matrices=False)
        self.inputs = left * self.spread
        self.start = Line(
            features.new_zeros(classes, len(self.axes)), labels.bincount().double().log()
        )
        self.solved: dict[float, Line] = {}  # by C, along the axes

    def solution(self, c: float) -> Line:
        """Minimises the summed cross-entropy plus |weight|² / 2C. The biases are free."""
        if c > 1 and not self.solved:  # a weak penalty is reached sooner by way of stronger ones
            self.solution(c / 100)
        if c not in self.solved:
            nearest = min(self.solved, key=lambda other: abs(math.log(other / c)), default=c)
            self.solved[c] = self._solve(c, self.solved.get(nearest, self.start))
        weight = self.solved[c].weight @ self.axes
        return Line(weight, self.solved[c].bias - weight @ self.mean)

    def _objective(self, line: Line, c: float) -> Tensor:
        loss = F.cross_entropy(line(self.inputs), self.labels, reduction="sum")
        return loss + line.weight.square().sum() / (2 * c)

    @torch.enable_grad()
    def _solve(self, c: float, start: Line) -> Line:
        """It descends the objective's logarithm, which falls evenly even if the classes part."""
        probabilities = start(self.inputs).softmax(1)
        curvature = (probabilities * (1 - probabilities)).mean()
        level = self._objective(start, c)
        weight_unit = (level / (curvature * self.spread**2 + 1 / c)).sqrt()
        bias_unit = (level / (curvature * len(self.labels) + 1 / c)).sqrt()
        moves = [torch.zeros_like(part, requires_grad=True) for part in start]
        solver = torch.optim.LBFGS(
            moves,
            max_iter=_MOST_STEPS,
            tolerance_grad=0,
            tolerance_change=_TOLERANCE,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def moved() -> Line:
            return Line(start.weight + weight_unit * moves[0], start.bias + bias_unit * moves[1])

        def descend() -> Tensor:
            solver.zero_grad()
            value = self._objective(moved(), c).log()
            value.backward()
            return value.detach()

        solver.step(descend)
        return Line(*(part.detach() for part in moved()))
