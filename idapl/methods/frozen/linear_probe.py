"""A linear probe (Radford et al., 2021): logistic regression on frozen image features."""

import logging
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.errors import IdaplError
from idapl.methods.method import Examples, Method, Ruling, gathered
from idapl.methods.parts.logistic import LogisticRegression
from idapl.methods.parts.scorers import LinearScorer
from idapl.methods.parts.unaugmented import without_augmentation
from idapl.support.progress import Progress

logger = logging.getLogger(__name__)

_POWERS, _HALVINGS = range(-6, 7, 2), 8
_FOLDS = 4
_ENOUGH_HELD_OUT = 2000  # images; further folds would not change the choice
_ONE_SHOT_C = 100.0  # scikit-learn's default of 1, for features as long as CLIP's own (about 10)


class LinearProbe(Method):
    """It reads no class name, so it knows only the classes that it was trained on."""

    node = "PROBE"
    C = Setting(0.0, least=0, most=1e9)  # the inverse of the penalty's weight; 0 chooses it
    reads_validation = True

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.weight = nn.Parameter(torch.zeros(len(classes), clip.feature_width))
        self.bias = nn.Parameter(torch.zeros(len(classes)))

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | without_augmentation(cls.__name__)

    def fit(self, examples: Examples) -> None:
        features, labels = gathered(examples.plain())
        regression = LogisticRegression(features, labels, len(self.classes))
        if self.C:
            c = self.C
        elif validation := list(examples.validation()):
            c = validated_c(regression, *gathered(validation))
        else:
            c = cross_validated_c(features, labels, len(self.classes))
        logger.debug(f"Logistic regression with C {c:.4g}")
        self.load_state_dict(regression.solution(c)._asdict())

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        if unseen := [c.name for c in classes if c.identity not in self.label_of]:
            raise IdaplError(
                f"{type(self).__name__} scores only the classes that it was trained on, and "
                f"{unseen[0]!r} is not among them. For unseen classes, choose a method that "
                "reads their names, such as TipAdapter or IDAPLPlus."
            )
        rows = [self.label_of[category.identity] for category in classes]
        return LinearScorer(self.weight[rows], self.bias[rows])


def validated_c(regression: LogisticRegression, features: Tensor, labels: Tensor) -> float:
    """CoOp's search for accuracy: every other power of ten, then halvings around the best."""

    def correct(power: float) -> int:
        return int((regression.solution(10**power)(features).argmax(1) == labels).sum())

    with Progress("Choosing the penalty", len(_POWERS) + _HALVINGS, "fit") as bar:
        coarse = {}
        for power in _POWERS:  # upwards, since each fit starts from the last
            coarse[power] = correct(power)
            bar.update()
        best: float = max(reversed(coarse), key=coarse.__getitem__)
        low, high = best - 1, best + 1
        for _ in range(_HALVINGS):
            if correct(low) < correct(high):
                best, low = high, (low + high) / 2
            else:
                best, high = low, (low + high) / 2
            bar.update()
    return 10**best


def cross_validated_c(features: Tensor, labels: Tensor, classes: int) -> float:
    """The power of ten with the least cross-entropy on training images that are left out in turn.

    Each class is spread over the folds. The only image of a class is never left out.
    """
    folds = torch.empty_like(labels)
    folds[labels.argsort(stable=True)] = torch.arange(len(labels), device=labels.device) % _FOLDS
    folds[labels.bincount()[labels] == 1] = -1
    needed = math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(labels))
    left_out = [folds == fold for fold in folds[folds >= 0].unique()[:needed]]
    if not left_out:
        return _ONE_SHOT_C
    regressions = [LogisticRegression(features[~out], labels[~out], classes) for out in left_out]
    best, least = 0.0, math.inf
    for c in (10.0**power for power in range(7)):
        loss = sum(
            F.cross_entropy(fitted.solution(c)(features[out]), labels[out], reduction="sum").item()
            for fitted, out in zip(regressions, left_out, strict=True)
        )
        if loss >= least:
            break
        best, least = c, loss
    return best
