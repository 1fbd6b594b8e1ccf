"""A trained model as Python users hold it."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from idapl.categories import Category, resolve
from idapl.data.dataset import Dataset
from idapl.data.descriptions import described
from idapl.data.images import displayed, open_image
from idapl.data.own.folders import find_images
from idapl.data.sources import data_argument
from idapl.engine import runs
from idapl.engine.configuration import backbone, configure
from idapl.engine.evaluation.evaluation import Results
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring, portable_settings
from idapl.engine.models.thresholds import thresholds_for
from idapl.errors import IdaplError
from idapl.support.batching import chunks, in_threads
from idapl.support.logs import warnings_shown

logger = logging.getLogger(__name__)
PathLike = str | Path
ImageLike = PathLike | Image.Image


@dataclass(frozen=True)
class Prediction:
    """Scores are probabilities over the classes or, from a multi-label model, its raw scores."""

    path: str | None  # None for an image given in memory
    label: str | None = None  # the best class
    score: float | None = None
    top: list[tuple[str, float]] = field(default_factory=list)  # best first
    labels: list[str] | None = None  # multi-label: the classes above their thresholds
    thresholds: dict[str, float] | None = None  # multi-label: those, for this image
    error: str | None = None  # why the image could not be read


class Classifier:
    def __init__(self, model: Scoring, folder: Path, results: Results) -> None:
        self.model, self.folder = model, folder
        self.results = results  # what training ended with

    @property
    def classes(self) -> list[str]:
        return [category.name for category in self.model.classes]

    @property
    def settings(self) -> dict[str, Any]:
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
        if top_k is not None and top_k < 1:
            raise IdaplError(f"Top-k must be 1 or more, not {top_k}.")
        categories = self._categories(classes, descriptions)
        sources = _expanded([images] if isinstance(images, ImageLike) else images)
        return self._predictions(sources, categories, top_k)

    def evaluate(
        self,
        data: PathLike,
        *,
        out: PathLike | None = None,
        descriptions: PathLike | None = None,
        root: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Results:
        """Scores a folder, a CSV file or a benchmark. `out` defaults to a folder in the run's."""
        where = {
            "DATASET.NAME": data_argument(data, root),
            "DATASET.ROOT": root or "",
            "DATASET.DESCRIPTIONS": descriptions or "",
            "DATASET.SUBSAMPLE_CLASSES": "all",
            "TEST.SPLIT": "test",
            "TEST.EVERY": 1,
            "OUTPUT_DIR": out or self.folder / "eval",
        }
        cfg = configure(self.settings, where, settings or {})
        dataset = runs.load_for_testing(cfg, self.model)
        return runs.test(self.model, dataset, cfg, in_subfolder=out is None)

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
        """(3, size, size)."""
        model = self._single()
        return model.pixels(*model.prepare(_opened(image)))

    @torch.no_grad()
    def nearest_words(self, count: int = 3) -> dict[str, list[list[str]]]:
        """For each learned context vector and name token, the closest entries of the vocabulary."""
        method = self._single().method
        return {
            name: [
                [method.clip.text.decode([token]) for token in nearest]
                for part in vectors.split(256)
                for nearest in torch.cdist(part, method.clip.text.words)
                .topk(count, largest=False)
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
        if isinstance(names, str) or (names is not None and not names):
            raise IdaplError(f"Classes must be a list of names, not {names!r}.")
        known = self.model.classes
        categories = known if names is None else resolve([*map(Category.named, names)], known)
        if descriptions is None:
            return categories
        dataset = described(Dataset("", categories), Path(descriptions))
        with warnings_shown():
            for note in dataset.notes:
                logger.warning(note)
        return list(dataset.classes)

    def _predictions(
        self, sources: Iterator[ImageLike], categories: list[Category], top_k: int | None
    ) -> Iterator[Prediction]:
        model, names = self.model, [category.name for category in categories]
        scorer = model.image_scorer([*categories, *model.yardstick])

        def scored(pixels: list[Tensor]) -> Iterable[tuple[Tensor, list[float] | None]]:
            rows = scorer(pixels)
            if model.thresholds is None:
                return ((row, None) for row in rows)
            cuts = thresholds_for(categories, model.classes, model.thresholds, rows)
            return zip(rows, cuts.tolist(), strict=True)

        def filled(blank: Prediction, row: Tensor, cuts: list[float] | None) -> Prediction:
            scores = row[: len(names)] if model.multi_label else row.softmax(0)
            order, values = scores.argsort(descending=True, stable=True).tolist(), scores.tolist()
            top = [(names[label], values[label]) for label in order[:top_k]]
            best = dataclasses.replace(blank, label=top[0][0], score=top[0][1], top=top)
            if cuts is None:
                return best
            labels = [names[label] for label in order if values[label] > cuts[label]]
            return dataclasses.replace(
                best, labels=labels, thresholds=dict(zip(names, cuts, strict=True))
            )

        def prepare(source: ImageLike) -> tuple[Prediction, list[Tensor]]:
            path = None if isinstance(source, Image.Image) else str(source)
            try:
                return Prediction(path), model.prepare(_opened(source))
            except IdaplError as error:
                return Prediction(path, error=str(error)), []

        for batch in in_threads(prepare, chunks(sources, backbone(model.cfg).batch_size)):
            readable = [pixels for _, pixels in batch if pixels]
            columns = [torch.stack(column) for column in zip(*readable, strict=True)]
            rows = iter(scored(columns) if readable else ())
            for prediction, pixels in batch:
                yield filled(prediction, *next(rows)) if pixels else prediction


def _opened(image: ImageLike) -> Image.Image:
    if not isinstance(image, Image.Image):
        return open_image(Path(image), as_displayed=True)
    try:
        return displayed(image)
    except (OSError, ValueError) as error:
        raise IdaplError(f"Unreadable image: {error}.") from None


def _expanded(sources: Iterable[ImageLike]) -> Iterator[ImageLike]:
    """A folder stands for its images. One without any stays, and is reported as unreadable."""
    for source in sources:
        if isinstance(source, Image.Image) or not Path(source).is_dir():
            yield source
        else:
            images = find_images(Path(source))
            yield next(images, source)
            yield from images
