"""Compares an exported model, as onnxruntime runs it, with our own predictions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image

from idapl.categories import Category
from idapl.data.decoding import Source
from idapl.engine.export.resizing import IMAGES
from idapl.engine.models.saving import Scoring
from idapl.engine.predicting.prediction import Verdicts, scoring
from idapl.errors import IdaplError
from idapl.support.batching import chunks
from idapl.support.progress import Progress

# The two resizings differ by one level in a few pixels of a thousand, which moves scores a little.
_OF_THE_GREATEST, _LEAST_ALLOWED = 0.03, 1e-3  # the share of an image's greatest score
# Where one class has nearly all the probability, only the others' tiny ones would show a fault.
_OF_A_PROBABILITY, _NEGLIGIBLE = 0.25, 1e-12
_DRAWN_SIZES = [(640, 480)] * 3 + [(301, 533), (57, 40)]
_BATCH = 3  # of consecutive images of one size


@dataclass(frozen=True)
class Agreement:
    """How close an exported model comes to `predict`."""

    images: int
    same: int  # of those: with the same label or labels, and unfamiliar to both or to neither
    difference: float  # the greatest between two scores


class Check:
    """Predicts at once, so that an unreadable image is refused before the slow export."""

    def __init__(self, model: Scoring, classes: Sequence[Category], images: list[Source]) -> None:
        """Without any `images`, it draws some."""
        self.model, self.classes, self.images = model, classes, images or list(_drawn_images())
        self.expected: list[Verdicts] = []  # each of one image
        score = scoring(model, classes)
        with Progress("Predicting", len(self.images), "image") as bar:
            for image in self.images:
                self.expected.append(score([pixels[None] for pixels in model.prepare(image)]))
                bar.update()

    def passed_by(self, content: bytes) -> Agreement:
        """Refuses an ONNX model whose scores or thresholds are not ours."""
        same, greatest = 0, 0.0
        pairs = zip(self.expected, self._outputs(content), strict=True)
        with Progress("Checking the file", len(self.images), "image") as bar:
            for number, (expected, found) in enumerate(pairs):
                scores = expected.scores[0].numpy()
                self._require_close(found["scores"], scores, number)
                if expected.thresholds is not None:
                    self._require_close(found["thresholds"], expected.thresholds[0].numpy(), number)
                same += _decide_alike(expected, found)
                greatest = max(greatest, float(np.abs(found["scores"] - scores).max()))
                bar.update()
        return Agreement(len(self.images), same, greatest)

    def _outputs(self, content: bytes) -> Iterator[dict[str, np.ndarray]]:
        """For each image, its row of every output."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        preprocessing = self.model.members[0].preprocessing
        arrays = (np.asarray(preprocessing.opened(one, as_displayed=True)) for one in self.images)
        try:
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            names = [output.name for output in session.get_outputs()]
            for _, alike in itertools.groupby(arrays, key=np.shape):
                for batch in chunks(alike, _BATCH):
                    for rows in zip(*session.run(names, {IMAGES: np.stack(batch)}), strict=True):
                        yield dict(zip(names, rows, strict=True))
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise IdaplError(f"onnxruntime cannot run the exported model: {error}") from error

    def _require_close(self, found: np.ndarray, expected: np.ndarray, number: int) -> None:
        allowed = _OF_THE_GREATEST * np.abs(expected).max() + _LEAST_ALLOWED
        if self.model.gives_probabilities:
            allowed = np.minimum(allowed, _OF_A_PROBABILITY * expected + _NEGLIGIBLE)
        excess = np.abs(found - expected) / allowed
        if not (excess <= 1).all():
            worst, image = excess.argmax(), self.images[number]
            place = image if isinstance(image, Path) else f"image {number} of the check"
            raise IdaplError(
                "The exported model differs from ours, and was not written. It gives "
                f"{self.classes[worst].name!r} {found[worst]:.3g} in place of "
                f"{expected[worst]:.3g} on {place}."
            )


def _decide_alike(expected: Verdicts, found: dict[str, np.ndarray]) -> bool:
    [(scores, thresholds, unfamiliar)] = expected.rows()
    if unfamiliar != found.get("unfamiliar"):
        return False
    if thresholds is None:
        return bool(scores.numpy().argmax() == found["scores"].argmax())
    return np.array_equal(scores.numpy() > thresholds, found["labels"])


def _drawn_images() -> Iterator[Source]:
    """Patches of colour under fine noise, so that a wrong crop, filter or channel order shows."""
    rng = np.random.default_rng(0)
    for width, height in _DRAWN_SIZES:
        patches = Image.fromarray(rng.integers(40, 216, (4, 5, 3), dtype=np.uint8))
        smooth = np.asarray(patches.resize((width, height), Image.Resampling.BILINEAR))
        yield Image.fromarray((smooth + rng.integers(-40, 40, smooth.shape)).astype(np.uint8))
