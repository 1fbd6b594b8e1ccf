"""A trained model as Python users hold it."""

import logging
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image
from torch import Tensor, nn

from idapl.categories import Category, resolve
from idapl.config.tree import flatten
from idapl.data.dataset import Dataset
from idapl.data.descriptions import described
from idapl.data.sources import data_argument
from idapl.engine import runs
from idapl.engine.evaluation.results import Results
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring, portable_settings
from idapl.engine.prediction import ImageLike, Prediction, as_source, predictions
from idapl.engine.run_folder import EVALUATIONS
from idapl.engine.settings.effects import why_ignored
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.testing import split_for_testing
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path, expect, system_errors_explained
from idapl.support.logs import warnings_shown

if TYPE_CHECKING:
    from idapl.engine.export.writing import Exported

logger = logging.getLogger(__name__)


class Classifier:
    """A trained model, as `idapl.train`, `idapl.load` and `idapl.ensemble` return it.

    `results` is what its training ended with, and `folder` is where it is saved.
    """

    def __init__(self, model: Scoring, folder: Path, results: Results) -> None:
        self.model, self.folder, self.results = model, folder, results

    @property
    def classes(self) -> list[str]:
        """The names of the classes that it was trained on, in the order of its scores."""
        return [category.name for category in self.model.classes]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in effect, by dotted key."""
        return portable_settings(self.model)

    def predict(
        self,
        images: ImageLike | Iterable[ImageLike],
        classes: Sequence[str] | None = None,
        *,
        top_k: int | None = None,
        descriptions: PathLike | None = None,
    ) -> list[Prediction]:
        """One prediction for each file, PIL image, or image inside a folder.

        `classes` may be trained, new or mixed, in any order. An unreadable file gets a prediction
        with its `error` set, so that it costs no other result.
        """
        return list(self.stream(images, classes, top_k=top_k, descriptions=descriptions))

    def stream(
        self,
        images: ImageLike | Iterable[ImageLike],
        classes: Sequence[str] | None = None,
        *,
        top_k: int | None = None,
        descriptions: PathLike | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, one at a time, in constant memory."""
        expect(top_k, numbers.Integral | None, "top_k", "a whole number")
        if top_k is not None and top_k < 1:
            raise IdaplError(f"Top-k must be 1 or more, not {top_k}.")
        sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else images
        expect(sources, Iterable, "images", "a path, a PIL image or a list of them")
        return predictions(self.model, sources, self._categories(classes, descriptions), top_k)

    @system_errors_explained()
    def evaluate(
        self,
        data: PathLike,
        *,
        out: PathLike | None = None,
        descriptions: PathLike | None = None,
        root: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Results:
        """Scores a folder, a table or a benchmark. `out` defaults to a folder in the run's.

        `settings` may say which images to score, and change how they are scored, for this call
        alone. One that would have had to be given in training is an error.
        """
        expect(settings, Mapping | None, "settings", "a dictionary")
        arguments = {
            "DATASET.NAME": data_argument(data, root),
            "DATASET.ROOT": root,
            "DATASET.DESCRIPTIONS": descriptions,
            "OUTPUT_DIR": out,
        }
        given = {key: value for key, value in arguments.items() if value is not None}
        given |= settings or {}
        of_model, of_test = split_for_testing({"OUTPUT_DIR": self.folder / EVALUATIONS} | given)
        model = self.model.changed(of_model)
        cfg = configure(flatten(model.cfg), of_test)
        for key, value in parsed({key: given[key] for key in given.keys() & of_test}).items():
            if reason := why_ignored(cfg, key, value):
                raise IdaplError(reason)
        inside, curve = "OUTPUT_DIR" not in given, self.results.learning_curve
        return runs.test(model, cfg, in_subfolder=inside, reporting=True, curve=curve)

    @torch.no_grad()
    def class_features(self, classes: Sequence[str] | None = None) -> Tensor:
        """Normalised text features, (classes, features)."""
        return self._single().method.class_features(self._categories(classes)).cpu()

    def module(
        self, classes: Sequence[str] | None = None, *, descriptions: PathLike | None = None
    ) -> nn.Module:
        """A plain module, on the CPU in fp32, from a batch of `preprocess`ed images to logits."""
        return self._single().module(self._categories(classes, descriptions))

    def preprocess(self, image: ImageLike) -> Tensor:
        """An image as `module` takes it, (3, size, size)."""
        model = self._single()
        return model.preprocessing.normalised(*model.prepare(as_source(image)))

    @system_errors_explained()
    def export(
        self,
        out: PathLike,
        classes: Sequence[str] | None = None,
        check: PathLike | Iterable[PathLike] | None = None,
        overwrite: bool = False,
    ) -> "Exported":
        """Writes one ONNX file, once it agrees with `predict` on the files or folders `check`."""
        from idapl.engine.export.writing import export  # it takes the extra `onnx`

        return export(self.model, self._categories(classes), out, check, overwrite)

    @torch.no_grad()
    def nearest_words(self, count: int = 3) -> dict[str, list[list[str]]]:
        """For each learned context vector and name token, the closest entries of the vocabulary."""
        if not (isinstance(count, numbers.Integral) and 1 <= count <= 1000):
            raise IdaplError(f"count must be a whole number from 1 to 1000, not {count!r}.")
        method = self._single().method
        return {
            name: [
                [method.clip.text.decode([token]) for token in nearest]
                for part in vectors.split(256)
                for nearest in torch.cdist(part, method.clip.text.words)
                .topk(int(count), largest=False)
                .indices.tolist()
            ]
            for name, vectors in method.word_vectors().items()
        }

    def _single(self) -> Model:
        if not isinstance(self.model, Model):
            raise IdaplError("An ensemble has two sets of prompts; load one of its members.")
        return self.model

    def _categories(
        self, names: Sequence[str] | None, descriptions: PathLike | None = None
    ) -> list[Category]:
        categories = self.model.classes
        if names is not None:
            listed = [] if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
            if not (listed and all(isinstance(name, str) for name in listed)):
                raise IdaplError(f"Classes must be a list of names, not {names!r}.")
            categories = resolve([*map(Category.named, listed)], categories)
        if descriptions is None:
            return categories
        file, method = as_path(descriptions, "descriptions"), self.model.members[0].method
        dataset = described(Dataset("", categories), file, readable=method.clip.text.readable)
        if not method.reads_descriptions(method.settings, training=False):
            dataset = dataset.noting(f"{type(method).__name__} scores without descriptions.")
        with warnings_shown():
            for note in dataset.notes:
                logger.warning(note)
        return list(dataset.classes)
