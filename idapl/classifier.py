"""A trained model as Python users hold it."""

import logging
import numbers
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from idapl.backbone.names import without_directories
from idapl.categories import Category, named_classes, resolve
from idapl.config.tree import flatten
from idapl.data.dataset import Dataset
from idapl.data.descriptions import described
from idapl.data.in_memory import ImageLike, Images, as_source, each_image
from idapl.data.own.staging import Data, on_disk
from idapl.data.sources import data_argument
from idapl.engine import runs
from idapl.engine.evaluation.results import Results
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring, as_bytes, from_bytes, portable_settings
from idapl.engine.predicting.prediction import Prediction, predictions, scoring, stacked
from idapl.engine.predicting.sorting import Sorter
from idapl.engine.predicting.suggesting import MOST_SUGGESTIONS, suggestions
from idapl.engine.run_folder import EVALUATIONS
from idapl.engine.settings.effects import why_ignored
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.testing import split_for_testing
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path, expect, system_errors_explained
from idapl.support.logs import warnings_shown
from idapl.support.wording import counted, listed

if TYPE_CHECKING:
    from idapl.engine.export.writing import Exported

logger = logging.getLogger(__name__)


class Classifier:
    """A model, as `idapl.train`, `load`, `zero_shot` and `ensemble` return it.

    `results` is what its training ended with, and `folder` is where it is saved, if anywhere.
    """

    def __init__(self, model: Scoring, folder: Path | None, results: Results) -> None:
        self.model, self.folder, self.results = model, folder, results

    def __repr__(self) -> str:
        method = " + ".join(member.cfg.TRAINER.NAME for member in self.model.members)
        backbone, classes = without_directories(self.model.clip.name), self.classes
        facts = [f"{method} on {backbone}"]
        facts.append(f"{counted(len(classes), 'class', 'classes')}: {listed(classes, 5)}")
        if (score := self.results.get(self.results.metric)) is not None:
            facts.append(f"{self.results.metric} {score:.1f}%")
        return f"<idapl.Classifier {'; '.join(facts)}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's file, and not the backbone."""
        return vars(self) | {"model": as_bytes(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=from_bytes(state["model"]))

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
        images: Images,
        classes: Sequence[str] | None = None,
        *,
        top_k: int | None = None,
        descriptions: PathLike | None = None,
    ) -> list[Prediction]:
        """One prediction for each image, and for each image inside a folder.

        An image is a path, a PIL image, an array, a tensor, bytes or an open file. `classes` may be
        trained, new or mixed, in any order. An unreadable file gets a prediction with its `error`
        set, so that it costs no other result.
        """
        return list(self._predictions(images, classes, top_k, descriptions, live=False))

    def stream(
        self,
        images: Images,
        classes: Sequence[str] | None = None,
        *,
        top_k: int | None = None,
        descriptions: PathLike | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, one at a time, in constant memory.

        From a generator, such as a camera's frames, each result comes before the next is asked for.
        """
        live = not isinstance(images, Collection)
        return self._predictions(images, classes, top_k, descriptions, live)

    def predict_proba(
        self,
        images: Images,
        classes: Sequence[str] | None = None,
        *,
        descriptions: PathLike | None = None,
    ) -> np.ndarray:
        """`predict`'s scores, (images, classes), in the order of `classes`.

        An unreadable image is an error here.
        """
        each, categories = each_image(images), self._categories(classes, descriptions)
        score = scoring(self.model, categories)
        return stacked(self.model, each, lambda pixels: score(pixels).scores, len(categories))

    def image_features(self, images: Images) -> np.ndarray:
        """Normalised features, (images, features). An unreadable image is an error."""
        model = self._single()
        return stacked(model, each_image(images), model.image_encoder(), model.clip.feature_width)

    @system_errors_explained()
    def sort_into(
        self,
        images: PathLike | Iterable[PathLike],
        folder: PathLike,
        classes: Sequence[str] | None = None,
        *,
        descriptions: PathLike | None = None,
    ) -> list[Prediction]:
        """As `predict`, and copies each file into a subfolder for its class, or `_unfamiliar`."""
        sorter = Sorter(folder, each_image(images), self.model.classes)
        return list(sorter.sorting(self.stream(sorter.images, classes, descriptions=descriptions)))

    @system_errors_explained()
    def suggest(
        self, images: PathLike | Iterable[PathLike], count: int = 20, *, top_k: int | None = None
    ) -> list[Prediction]:
        """Of these files and folders, the images whose labels would help most, the best first."""
        _require_count(count, MOST_SUGGESTIONS)
        _require_top_k(top_k)
        return suggestions(self._single(), each_image(images), int(count), top_k)

    @system_errors_explained()
    def evaluate(
        self,
        data: Data,
        *,
        out: PathLike | None = None,
        descriptions: PathLike | None = None,
        root: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Results:
        """Scores labelled images, in any form that `train` takes.

        `out` defaults to a folder in the run's; without either, nothing is written. `settings` may
        say which images to score, and change how they are scored, for this call alone. One that
        would have had to be given in training is an error.
        """
        expect(settings, Mapping | None, "settings", "a dictionary")
        arguments = {"DATASET.ROOT": root, "DATASET.DESCRIPTIONS": descriptions, "OUTPUT_DIR": out}
        given = {key: value for key, value in arguments.items() if value is not None}
        given |= settings or {}
        with on_disk(data, parsed(given)) as source:
            given = {"DATASET.NAME": data_argument(source, root)} | given
            if "OUTPUT_DIR" in given:
                return self._evaluate(given)
            if self.folder:
                inside = {"OUTPUT_DIR": self.folder / EVALUATIONS}
                return self._evaluate(given | inside, in_subfolder=True)
            with tempfile.TemporaryDirectory() as folder:
                results = self._evaluate(given | {"OUTPUT_DIR": folder}, reporting=False)
        del results["folder"]
        return results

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
        """One image, in any form that `predict` takes, as `module` takes it: (3, size, size)."""
        model = self._single()
        return model.preprocessing.normalised(*model.prepare(as_source(image)))

    @system_errors_explained()
    def export(
        self,
        out: PathLike,
        classes: Sequence[str] | None = None,
        check: Images | None = None,
        overwrite: bool = False,
    ) -> "Exported":
        """Writes one ONNX file, once it agrees with `predict` on the images `check`."""
        from idapl.engine.export.writing import export  # it takes the extra `onnx`

        return export(self.model, self._categories(classes), out, check, overwrite)

    @torch.no_grad()
    def nearest_words(self, count: int = 3) -> dict[str, list[list[str]]]:
        """For each learned context vector and name token, the closest entries of the vocabulary."""
        _require_count(count, 1000)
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

    def _evaluate(
        self, given: dict[str, Any], in_subfolder: bool = False, reporting: bool = True
    ) -> Results:
        of_model, of_test = split_for_testing(given)
        model = self.model.changed(of_model)
        cfg = configure(flatten(model.cfg), of_test)
        for key, value in parsed({key: given[key] for key in given.keys() & of_test}).items():
            if reason := why_ignored(cfg, key, value):
                raise IdaplError(reason)
        curve = self.results.learning_curve
        return runs.test(model, cfg, in_subfolder=in_subfolder, reporting=reporting, curve=curve)

    def _predictions(
        self,
        images: Images,
        classes: Sequence[str] | None,
        top_k: int | None,
        descriptions: PathLike | None,
        live: bool,
    ) -> Iterator[Prediction]:
        _require_top_k(top_k)
        each, categories = each_image(images), self._categories(classes, descriptions)
        return predictions(self.model, each, categories, top_k, live)

    def _single(self) -> Model:
        if not isinstance(self.model, Model):
            raise IdaplError(
                "An ensemble is two models, and this takes one. Load one of its members."
            )
        return self.model

    def _categories(
        self, names: Sequence[str] | None, descriptions: PathLike | None = None
    ) -> list[Category]:
        categories = self.model.classes
        if names is not None:
            categories = resolve(named_classes(names), categories)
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


def _require_top_k(top_k: int | None) -> None:
    expect(top_k, numbers.Integral | None, "top_k", "a whole number")
    if top_k is not None and top_k < 1:
        raise IdaplError(f"Top-k must be 1 or more, not {top_k}.")


def _require_count(count: int, most: int) -> None:
    if not (isinstance(count, numbers.Integral) and 1 <= count <= most):
        raise IdaplError(f"count must be a whole number from 1 to {most}, not {count!r}.")
