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
from idapl.engine.export.resizing import IMAGES
from idapl.engine.models.saving import Scoring
from idapl.engine.predicting.prediction import Prediction, predictions
from idapl.errors import IdaplError
from idapl.support.arguments import as_path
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

    def __init__(self, model: Scoring, classes: Sequence[Category], paths: Sequence[Path]) -> None:
        """Without any files or folders in `paths`, it draws images of its own."""
        self.names = [category.name for category in classes]
        self.preprocessing = model.members[0].preprocessing
        self.gives_probabilities = model.gives_probabilities
        self.drawn = [] if paths else list(_drawn_images())
        self.expected: list[Prediction] = []
        for prediction in predictions(model, paths or self.drawn, classes, top_k=None):
            if prediction.error:
                raise IdaplError(f"An image to check on cannot be read. {prediction.error}")
            self.expected.append(prediction)

    def passed_by(self, content: bytes) -> Agreement:
        """Refuses an ONNX model whose scores or thresholds are not ours."""
        same, greatest = 0, 0.0
        with Progress("Checking the file", len(self.expected), "image") as bar:
            for expected, found in zip(self.expected, self._outputs(content), strict=True):
                difference = self._difference(dict(expected.top), found["scores"], expected)
                if expected.thresholds is not None:
                    self._difference(expected.thresholds, found["thresholds"], expected)
                same += self._decides_alike(expected, found)
                greatest = max(greatest, difference)
                bar.update()
        return Agreement(len(self.expected), same, greatest)

    def _outputs(self, content: bytes) -> Iterator[dict[str, np.ndarray]]:
        """For each image, its row of every output."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        files = (as_path(expected.path or "", "An image") for expected in self.expected)
        images = self.drawn or (self.preprocessing.opened(f, as_displayed=True) for f in files)
        try:
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            names = [output.name for output in session.get_outputs()]
            for _, alike in itertools.groupby(map(np.asarray, images), key=np.shape):
                for batch in chunks(alike, _BATCH):
                    for rows in zip(*session.run(names, {IMAGES: np.stack(batch)}), strict=True):
                        yield dict(zip(names, rows, strict=True))
        except IdaplError:
            raise
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise IdaplError(f"onnxruntime cannot run the exported model: {error}") from error

    def _difference(self, by_name: dict[str, float], found: np.ndarray, of: Prediction) -> float:
        expected = np.array([by_name[name] for name in self.names])
        differences = np.abs(found - expected)
        allowed = _OF_THE_GREATEST * np.abs(expected).max() + _LEAST_ALLOWED
        if self.gives_probabilities:
            allowed = np.minimum(allowed, _OF_A_PROBABILITY * expected + _NEGLIGIBLE)
        if not (differences <= allowed).all():
            worst = (differences / allowed).argmax()
            raise IdaplError(
                f"The exported model differs from ours, and was not written. It gives "
                f"{self.names[worst]!r} {found[worst]:.3g} in place of {expected[worst]:.3g} on "
                f"{of.path or 'a generated image'}."
            )
        return float(differences.max())

    def _decides_alike(self, expected: Prediction, found: dict[str, np.ndarray]) -> bool:
        if expected.unfamiliar != found.get("unfamiliar"):
            return False
        if expected.labels is None:
            return expected.label == self.names[found["scores"].argmax()]
        return set(expected.labels) == set(itertools.compress(self.names, found["labels"]))


def _drawn_images() -> Iterator[Image.Image]:
    """Patches of colour under fine noise, so that a wrong crop, filter or channel order shows."""
    rng = np.random.default_rng(0)
    for width, height in _DRAWN_SIZES:
        patches = Image.fromarray(rng.integers(40, 216, (4, 5, 3), dtype=np.uint8))
        smooth = np.asarray(patches.resize((width, height), Image.Resampling.BILINEAR))
        yield Image.fromarray((smooth + rng.integers(-40, 40, smooth.shape)).astype(np.uint8))
