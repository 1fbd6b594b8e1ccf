"""The last step of a prediction, which an exported model takes too."""

from collections.abc import Sequence

from torch import Tensor, nn

from idapl.categories import Category
from idapl.engine.models.saving import Scoring
from idapl.engine.models.thresholds import cuts_by_class, cuts_by_image


class Readout(nn.Module):
    """From what a model makes of `classes` and then of its yardstick, to what a user is told."""

    cuts: Tensor | None  # (classes,), of a multi-label model

    def __init__(self, model: Scoring, classes: Sequence[Category]) -> None:
        super().__init__()
        stored, self.gives_probabilities = model.thresholds, model.gives_probabilities
        cuts = None if stored is None else cuts_by_class(classes, model.classes, stored)
        self.register_buffer("cuts", cuts)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        """Scores and, from a multi-label model, their thresholds. Each is (images, classes)."""
        if self.cuts is None:
            return rows.softmax(1), None
        scores, thresholds = rows[:, : len(self.cuts)], cuts_by_image(self.cuts, rows)
        if self.gives_probabilities:  # in fp32, a score and its threshold could both round to 1
            return scores.double().sigmoid(), thresholds.double().sigmoid()
        return scores, thresholds
