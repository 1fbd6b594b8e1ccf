"""TaI-DPT's ensemble: a weighted sum of two multi-label models' min-max normalised scores."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idapl.backbone.clip import Clip
from idapl.categories import Category, resolve
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.data.decoding import Source
from idapl.engine.models.model import Model, Scored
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
    gives_probabilities = False
    cross_validated = None

    @property
    def cfg(self) -> Config:
        """The first member's."""
        return self.members[0].cfg

    @property
    def clip(self) -> Clip:
        """The first member's."""
        return self.members[0].clip

    @property
    def classes(self) -> list[Category]:
        """Those that both members were trained on."""
        return self.members[0].classes

    @property
    def trained_on(self) -> Mapping[str, int]:
        """The digests of all members' training images."""
        return {**self.members[0].trained_on, **self.members[1].trained_on}

    def check(self) -> None:
        """As `Model.check`."""
        for member in self.members:
            member.check()

    def changed(self, settings: Settings) -> "Ensemble":
        """Each member takes the settings that it has. One that neither has is an error."""
        known = [flatten(member.cfg).keys() for member in self.members]
        strays = settings.keys() - set().union(*known)
        members = [
            member.changed({key: settings[key] for key in settings if key in strays or key in own})
            for member, own in zip(self.members, known, strict=True)
        ]
        return dataclasses.replace(self, members=members)

    def fingerprint(self) -> str:
        """As `Model.fingerprint`."""
        return digest([member.fingerprint() for member in self.members], self.weight, self.ranges)

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        """Those of either member."""
        return sorted({name for m in self.members for name in m.extra_resources(classes)})

    def score_files(
        self, paths: Sequence[Path], classes: Sequence[Category], as_displayed: bool
    ) -> Iterator[Tensor]:
        """Scores (images, classes), all in one batch."""
        yield self.merge(_all_scores(m, paths, classes, as_displayed) for m in self.members)

    def prepare(self, image: Source) -> list[Tensor]:
        """What each member reads of one image."""
        return [pixels for member in self.members for pixels in member.prepare(image)]

    def image_scorer(self, classes: Sequence[Category]) -> Callable[[list[Tensor]], Scored]:
        """As `Model.image_scorer`."""
        scorers = [m.image_scorer(resolve(classes, m.classes)) for m in self.members]

        def score(prepared: list[Tensor]) -> Scored:
            pairs = zip(scorers, prepared, strict=True)
            return Scored(self.merge(scorer([pixels]).scores for scorer, pixels in pairs))

        return score

    def merge(self, scores: Iterable[Tensor]) -> Tensor:
        """Its scores, from those of its members."""
        return merged(self.weight, self.ranges, scores)


def merged(weight: float, ranges: list[tuple[float, float]], scores: Iterable[Tensor]) -> Tensor:
    """The weighted sum of two members' scores, each scaled to its range."""
    pairs = zip(scores, ranges, strict=True)
    first, second = ((score - low) / (high - low) for score, (low, high) in pairs)
    return second.lerp(first, weight)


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
        "extra_resources": sorted({r for record in records for r in record["extra_resources"]}),
    }
    for key in {"parameters", "seconds", "encoding_seconds"} & first.record.keys():
        ensemble.record[key] += second.record.get(key, 0)
    return ensemble


def _all_scores(
    model: Model, paths: Sequence[Path], classes: Sequence[Category], as_displayed: bool
) -> Tensor:
    return torch.cat(list(model.score_files(paths, resolve(classes, model.classes), as_displayed)))
