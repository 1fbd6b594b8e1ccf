"""Scores classes that had no training images, alone or beside the trained ones."""

import torch
from torch import Tensor, nn

from idapl.methods.frozen.head.classifying import ClassScorer
from idapl.methods.frozen.head.scores import others_of_its_class
from idapl.methods.parts.gate import gated
from idapl.methods.parts.scorers import LinearScorer, constant


def sketched(rows: Tensor) -> Tensor:
    """Folds scaled rows into one, which keeps their distances roughly: (images, width)."""
    return torch.stack([row.roll(97 * n, 1) for n, row in enumerate(rows.unbind(1))]).sum(0)


def spacing(sketches: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
    """The median and the deviation of the log distance to the nearest image of another group.

    It is empty unless classes have several images, since it should be a distance within a class.
    """
    if others_of_its_class(labels, groups).median() == 0:
        return torch.empty(0)
    distances = torch.cdist(sketches, sketches).masked_fill(groups[:, None] == groups, torch.inf)
    logs = distances.amin(1).clamp(min=1e-3).log()
    return torch.stack([logs.median(), logs.std().clamp(min=0.05)])


class Strangeness(nn.Module):
    """The log-odds, from its looks alone, that an image is of no trained class: (images, 1)."""

    def __init__(self, centre: Tensor, factor: Tensor, sketches: Tensor, spacing: Tensor) -> None:
        super().__init__()
        self.centre, self.factor = constant(centre), constant(factor)
        self.sketches, self.spacing = constant(sketches), constant(spacing)

    def forward(self, inputs: Tensor) -> Tensor:
        if not len(self.spacing):
            return torch.zeros_like(inputs[:, 0, :1])
        own = sketched((inputs - self.centre) * self.factor)
        others = self.sketches.square().sum(1) - 2 * own @ self.sketches.T
        squares = own.square().sum(1, keepdim=True) + others.amin(1, keepdim=True)
        deviations = (squares.clamp(min=1e-6).log() / 2 - self.spacing[0]) / self.spacing[1]
        return (deviations - 1).clamp(-4, 4)  # even odds one deviation further than is usual


class MixedScorer(nn.Module):
    """Names and strangeness share the probability between trained and new classes.

    `trained` divides the first share, so it cannot crowd out new classes; names divide the other.
    """

    is_seen: Tensor  # (classes,)

    def __init__(
        self, trained: ClassScorer, by_name: LinearScorer, strangeness: Strangeness, is_seen: Tensor
    ) -> None:
        super().__init__()
        self.trained, self.by_name, self.strangeness = trained, by_name, strangeness
        self.register_buffer("is_seen", is_seen)

    def forward(self, inputs: Tensor) -> Tensor:
        names = self.by_name(inputs[:, 0, : self.by_name.weight.shape[1]])
        gate = torch.where(self.is_seen, names - self.strangeness(inputs), names)
        within = torch.where(self.is_seen, self.trained(inputs), names)
        return gated(gate, within, self.is_seen)

    def unfamiliar(self, inputs: Tensor) -> Tensor:
        """As for the trained classes alone: it speaks of the training images, not of the list."""
        return self.trained.unfamiliar(inputs)

    def unfamiliar_score(self, inputs: Tensor) -> Tensor:
        """Likewise."""
        return self.trained.unfamiliar_score(inputs)
