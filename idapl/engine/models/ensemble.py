"""TaI-DPT's ensemble: a weighted sum of two multi-label models' min-max normalised scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from idapl.categories import Category, resolve
from idapl.config.tree import Config
from idapl.data.dataset import Dataset
from idapl.engine.models.model import Model
from idapl.engine.models.thresholds import fit_thresholds
from idapl.errors import IdaplError
from idapl.support.files import digest


@dataclass
class Ensemble:
    """Scores as a `Model` does. Each member keeps its own backbone and preprocessing."""

    members: list[Model]
    weight: float  # λ, of the first member
    # Each member's lowest and highest score. The authors take them from the test set; ours come
    # from training images and are stored, so that a single image can be scored.
    ranges: list[tuple[float, float]]
    record: dict[str, Any] = field(default_factory=dict)
    thresholds: Tensor | None = None
    multi_label = True
    yardstick = ()

    @property
    def cfg(self) -> Config:
        return self.members[0].cfg

    @property
    def classes(self) -> list[Category]:
        return self.members[0].classes

    def fingerprint(self) -> str:
        return digest([member.fingerprint() for member in self.members], self.weight, self.ranges)

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        return sorted({name for m in self.members for name in m.extra_resources(classes)})

    def score_files(
        self, paths: Sequence[Path], classes: Sequence[Category], as_displayed: bool
    ) -> Iterator[Tensor]:
        yield self.merge(_all_scores(m, paths, classes, as_displayed) for m in self.members)

    def prepare(self, image: Image.Image) -> list[Tensor]:
        return [pixels for member in self.members for pixels in member.prepare(image)]

    def image_scorer(self, classes: Sequence[Category]) -> Callable[[list[Tensor]], Tensor]:
        scorers = [m.image_scorer(resolve(classes, m.classes)) for m in self.members]
        return lambda pixels: self.merge(s([p]) for s, p in zip(scorers, pixels, strict=True))

    def merge(self, scores: Iterable[Tensor]) -> Tensor:
        pairs = zip(scores, self.ranges, strict=True)
        first, second = ((score - low) / (high - low) for score, (low, high) in pairs)
        return second.lerp(first, self.weight)


def fit_ensemble(first: Model, second: Model, weight: float, dataset: Dataset) -> Ensemble:
    """Takes the score ranges and the thresholds from the training images of `dataset`."""
    if not 0 <= weight <= 1:
        raise IdaplError(f"The weight must be from 0 to 1, not {weight}.")
    if not (first.multi_label and second.multi_label):
        raise IdaplError("An ensemble joins two multi-label models.")
    if not dataset.train:
        raise IdaplError(f"{dataset.name} has no training images to fit the ensemble on.")
    labels = {c.identity: n for n, c in enumerate(resolve(dataset.classes, first.classes))}
    theirs = {c.identity for c in resolve(second.classes, first.classes)}
    if not labels.keys() == theirs == {c.identity for c in first.classes}:
        raise IdaplError("The two models and the data must have the same classes.")
    dataset = dataset.only([labels[category.identity] for category in first.classes])
    paths = [sample.path for sample in dataset.train]
    scores = [_all_scores(m, paths, first.classes, dataset.as_displayed) for m in (first, second)]
    ensemble = Ensemble([first, second], weight, [(s.min().item(), s.max().item()) for s in scores])
    ensemble.thresholds = fit_thresholds(ensemble.merge(scores), dataset.targets(dataset.train))
    records = first.record, second.record
    ensemble.record = first.record | {
        "method": " + ".join(record["method"] for record in records),
        "changes": first.record["changes"] | {"weight": weight},
        "images": first.record["images"] | second.record["images"],
        "extra_resources": sorted({r for record in records for r in record["extra_resources"]}),
        **{key: sum(record[key] for record in records) for key in ("parameters", "seconds")},
    }
    return ensemble


def _all_scores(
    model: Model, paths: Sequence[Path], classes: Sequence[Category], as_displayed: bool
) -> Tensor:
    return torch.cat(list(model.score_files(paths, resolve(classes, model.classes), as_displayed)))
