"""What a model made of each image, taken from its scores a batch at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from idapl.data.dataset import Sample
from idapl.data.image_reader import content_digests
from idapl.engine.evaluation.evaluation import Evaluation
from idapl.engine.evaluation.scoring import (
    cross_validated_scores,
    images_of,
    scored_batches,
    tag_margins,
)
from idapl.engine.models.trained_on import shortened
from idapl.engine.report.calibration import Calibration
from idapl.support.batching import chunks

_AT_ONCE = 512


class Outcome(NamedTuple):
    """One image. Probabilities are None where the method's scores only rank."""

    sample: Sample
    tested: bool  # False for a training image that is here only to have its label checked
    predicted: tuple[int, ...]
    confidence: float | None  # the probability of the best class
    disputed: int  # its label or, among tags, the one that the model most disagrees about
    probability: float | None  # of that class
    doubt: float  # how far the scores are from agreeing with the label; below 0 they do

    @property
    def correct(self) -> bool:
        """Whether the prediction has all of its labels and no other."""
        return set(self.predicted) == set(self.sample.labels)


class Outcomes:
    """Watches an evaluation. It keeps a few numbers an image, however many classes there are."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.model = evaluation, evaluation.model
        self.dataset, self.classes = evaluation.dataset, evaluation.classes
        self.samples = images_of(self.dataset, evaluation.cfg.TEST.SPLIT)
        self.rows: list[Outcome] = []
        self.calibration = Calibration()
        same_kind = self.dataset.multi_label == self.model.multi_label
        self.has_probabilities = same_kind and self.model.gives_probabilities
        evaluation.observers.append(lambda scores, _: self._add_tested(scores))

    def complete(self, training: Sequence[Sample]) -> None:
        """Scores the images unless it saw that done. Adds those of `training` that it can judge."""
        if not self.rows:
            for scores in scored_batches(self.model, self.dataset, self.samples, self.classes):
                self._add_tested(scores)
        for batch in chunks(self._judged(training).items(), _AT_ONCE):
            samples, places = zip(*batch, strict=True)
            self._add(cross_validated_scores(places, self.classes, self.model), samples, False)

    def ranked(self) -> list[Outcome]:
        """The likeliest wrong label first."""
        return sorted(self.rows, key=lambda row: -row.doubt)

    def _judged(self, training: Sequence[Sample]) -> dict[Sample, int]:
        """The untested ones that have cross-validated scores, with their places in the training."""
        model, stored = self.model, self.model.cross_validated
        if stored is None or self.dataset.multi_label != model.multi_label:
            return {}
        trained = {category.identity for category in model.classes}
        known = {n for n, category in enumerate(self.classes) if category.identity in trained}
        if model.multi_label and len(known) < len(self.classes):
            return {}
        tested, judged = set(self.samples), stored.judged.tolist()
        samples = [s for s in training if s not in tested and known.issuperset(s.labels)]
        contents = content_digests([sample.path for sample in samples], self.dataset.as_displayed)
        places = (model.trained_on.get(shortened(content)) for content in contents)
        pairs = zip(samples, places, strict=True)
        return {sample: place for sample, place in pairs if place is not None and judged[place]}

    def _add_tested(self, scores: Tensor) -> None:
        self._add(scores, self.samples[len(self.rows) : len(self.rows) + len(scores)], True)

    def _add(self, scores: Tensor, samples: Sequence[Sample], tested: bool) -> None:
        targets, scores = self.dataset.targets(samples), scores.float()
        if self.dataset.multi_label:
            margins = tag_margins(scores, self.classes, self.model)
            probabilities = scores[:, : len(self.classes)].sigmoid()
            predicted = [tuple(row.nonzero()[:, 0].tolist()) for row in margins > 0]
            doubts, disputed = torch.where(targets == 1, -margins, margins).max(1)
            claims, truths = probabilities, targets == 1
        else:
            probabilities, best, disputed = scores.softmax(1), scores.argmax(1), targets
            predicted = [(label,) for label in best.tolist()]
            rivals = scores.scatter(1, targets[:, None], -torch.inf).amax(1)
            doubts = rivals - scores.gather(1, targets[:, None])[:, 0]
            claims, truths = probabilities.amax(1), best == targets
        confidences = own = [None] * len(samples)
        if self.has_probabilities:
            confidences = probabilities.amax(1).tolist()
            own = probabilities.gather(1, disputed[:, None])[:, 0].tolist()
            if tested:
                self.calibration.add(claims, truths)
        columns = predicted, confidences, disputed.tolist(), own, doubts.tolist()
        for sample, *values in zip(samples, *columns, strict=True):
            self.rows.append(Outcome(sample, tested, *values))
