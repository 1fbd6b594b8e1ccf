"""Labels unlabelled images, a batch at a time, in constant memory."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from idapl.categories import Category
from idapl.data.own.folders import find_images
from idapl.engine.models.readout import Readout
from idapl.engine.models.saving import Scoring
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path, expect
from idapl.support.batching import chunks, in_threads

ImageLike = PathLike | Image.Image


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one image.

    Scores are probabilities: over the classes or, from a multi-label model, of each label. TaIDPT,
    DualCoOp and their ensembles give raw scores instead.
    """

    path: str | None  # None for an image given in memory
    label: str | None = None  # the best class
    score: float | None = None
    top: list[tuple[str, float]] = field(default_factory=list)  # best first
    labels: list[str] | None = None  # multi-label: the classes above their thresholds
    thresholds: dict[str, float] | None = None  # multi-label: those, for this image
    error: str | None = None  # why the image could not be read
    unfamiliar: bool | None = None  # unlike all training images; None if the method cannot tell


def predictions(
    model: Scoring, images: Iterable[ImageLike], classes: Sequence[Category], top_k: int | None
) -> Iterator[Prediction]:
    """One for each image, in order. A folder stands for the images in it."""
    names = [category.name for category in classes]
    scorer = model.image_scorer([*classes, *model.yardstick])
    readout = Readout(model, classes)

    def scored(pixels: list[Tensor]) -> Iterable[tuple[Tensor, list[float] | None, bool | None]]:
        """For each image: its scores, their thresholds, and whether it is unfamiliar."""
        rows, unfamiliar = scorer(pixels)
        if not rows.isfinite().all():
            raise IdaplError(
                "The model's scores are not finite: its file is damaged, or it needs "
                "MODEL.PRECISION fp32."
            )
        unknown = [None] * len(rows)
        flags = unknown if unfamiliar is None else unfamiliar.tolist()
        scores, cuts = readout(rows)
        return zip(scores, unknown if cuts is None else cuts.tolist(), flags, strict=True)

    def filled(
        blank: Prediction, scores: Tensor, cuts: list[float] | None, unfamiliar: bool | None
    ) -> Prediction:
        order, values = scores.argsort(descending=True, stable=True).tolist(), scores.tolist()
        top = [(names[label], values[label]) for label in order[:top_k]]
        best = dataclasses.replace(
            blank, label=top[0][0], score=top[0][1], top=top, unfamiliar=unfamiliar
        )
        if cuts is None:
            return best
        labels = [names[label] for label in order if values[label] > cuts[label]]
        thresholds = dict(zip(names, cuts, strict=True))
        return dataclasses.replace(best, labels=labels, thresholds=thresholds)

    def prepare(image: ImageLike) -> tuple[Prediction, list[Tensor]]:
        path = None if isinstance(image, Image.Image) else os.fspath(image)
        try:
            return Prediction(path), model.prepare(as_source(image))
        except IdaplError as error:
            return Prediction(path, error=str(error)), []

    for batch in in_threads(prepare, chunks(_expanded(images), model.clip.batch_size)):
        readable = [pixels for _, pixels in batch if pixels]
        columns = [torch.stack(column) for column in zip(*readable, strict=True)]
        rows = iter(scored(columns) if readable else ())
        for prediction, pixels in batch:
            yield filled(prediction, *next(rows)) if pixels else prediction


def as_source(image: ImageLike) -> Path | Image.Image:
    """A PIL image as it is, and anything else as a path."""
    _expect_image(image)
    return image if isinstance(image, Image.Image) else as_path(image, "An image")


def _expect_image(image: object) -> None:
    expect(image, str | os.PathLike | Image.Image, "An image", "a path or a PIL image")


def _expanded(images: Iterable[ImageLike]) -> Iterator[ImageLike]:
    """A folder without any image stays, and is reported as unreadable."""
    for image in images:
        _expect_image(image)
        if isinstance(image, Image.Image) or not os.path.isdir(os.path.expanduser(image)):  # noqa: PTH111, PTH112
            yield image
        else:
            found = find_images(as_path(image, "A folder"))
            yield next(found, image)
            yield from found
