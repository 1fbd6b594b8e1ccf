"""Labels unlabelled images, a batch at a time, in constant memory."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from idapl.categories import Category
from idapl.data.decoding import Source
from idapl.data.in_memory import ImageLike, as_source
from idapl.data.own.folders import find_images
from idapl.engine.models.model import Scored
from idapl.engine.models.readout import Readout
from idapl.engine.models.saving import Scoring
from idapl.errors import IdaplError
from idapl.support.arguments import as_path
from idapl.support.batching import chunks, in_threads


class Batch(NamedTuple):
    """Images on their way to the model."""

    blanks: list["Prediction"]  # a path or an error for each
    pixels: list[Tensor]  # what the model reads of those without an error; empty if none is left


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


class Verdicts(NamedTuple):
    """A batch's scores as users get them."""

    scores: Tensor  # (images, classes)
    thresholds: Tensor | None  # the same shape, from a multi-label model
    unfamiliar: Tensor | None  # (images,), from a method that can tell

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The three for each image."""
        more = ([None] * len(self.scores) if part is None else part.tolist() for part in self[1:])
        return zip(self.scores, *more, strict=True)


def predictions(
    model: Scoring,
    images: Iterable[ImageLike],
    classes: Sequence[Category],
    top_k: int | None,
    live: bool = False,
) -> Iterator[Prediction]:
    """One for each image, in order. If `live`, each comes before the next image is asked for."""
    names, score = [category.name for category in classes], scoring(model, classes)
    for some in ([image] for image in images) if live else [images]:
        for blanks, pixels in _batches(model, some):
            rows = score(pixels).rows() if pixels else iter(())
            for blank in blanks:
                yield blank if blank.error else told(blank.path, names, top_k, *next(rows))


def scoring(model: Scoring, classes: Sequence[Category]) -> Callable[[list[Tensor]], Verdicts]:
    """A function of a batch's pixels."""
    scorer, readout = model.image_scorer([*classes, *model.yardstick]), Readout(model, classes)
    return lambda pixels: read_out(readout, scorer(pixels))


def read_out(readout: Readout, scored: Scored) -> Verdicts:
    """Refuses scores that are not finite."""
    if not scored.scores.isfinite().all():
        raise IdaplError(
            "The model's scores are not finite: its file is damaged, or it needs "
            "MODEL.PRECISION fp32."
        )
    scores, thresholds = readout(scored.scores)
    return Verdicts(scores, thresholds, scored.unfamiliar)


def told(
    path: str | None,
    names: Sequence[str],
    top_k: int | None,
    scores: Tensor,
    cuts: list[float] | None,
    unfamiliar: bool | None,
) -> Prediction:
    """The prediction that a row of `Verdicts` comes to."""
    order, values = scores.argsort(descending=True, stable=True).tolist(), scores.tolist()
    top = [(names[label], values[label]) for label in order[:top_k]]
    best = Prediction(path, *top[0], top=top, unfamiliar=unfamiliar)
    if cuts is None:
        return best
    labels = [names[label] for label in order if values[label] > cuts[label]]
    return dataclasses.replace(best, labels=labels, thresholds=dict(zip(names, cuts, strict=True)))


def stacked(
    model: Scoring, images: Iterable[ImageLike], rows: Callable[[list[Tensor]], Tensor], width: int
) -> np.ndarray:
    """`rows` of every batch's pixels, (images, width). An unreadable image is an error."""
    parts, done = [torch.empty(0, width)], 0
    for blanks, pixels in _batches(model, images):
        for number, blank in enumerate(blanks, start=done):
            if blank.error:
                raise IdaplError(f"Image {number} cannot be read. {blank.error}")
        parts.append(rows(pixels).float().cpu())
        done += len(blanks)
    return torch.cat(parts).numpy()


def expanded(images: Iterable[ImageLike]) -> Iterator[ImageLike]:
    """With the images in each folder in its place. One without any stays, and is unreadable."""
    for image in images:
        if isinstance(image, str | os.PathLike) and os.path.isdir(os.path.expanduser(image)):  # noqa: PTH111, PTH112
            found = find_images(as_path(image, "A folder"))
            yield next(found, image)
            yield from found
        else:
            yield image


def _batches(model: Scoring, images: Iterable[ImageLike]) -> Iterator[Batch]:
    def take(image: ImageLike) -> tuple[Prediction, Source | None]:
        """Not in a thread: the caller may go on to reuse a buffer, or to close a file."""
        path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        try:
            return Prediction(path), as_source(image)
        except IdaplError as error:
            if path is None and not isinstance(image, Image.Image):
                raise  # a mistake in the program, and not one bad image
            return Prediction(path, error=str(error)), None

    def prepare(taken: tuple[Prediction, Source | None]) -> tuple[Prediction, list[Tensor]]:
        blank, source = taken
        try:
            return blank, [] if source is None else model.prepare(source)
        except IdaplError as error:
            return dataclasses.replace(blank, error=str(error)), []

    for batch in in_threads(prepare, chunks(map(take, expanded(images)), model.clip.batch_size)):
        readable = [pixels for _, pixels in batch if pixels]
        columns = [torch.stack(column) for column in zip(*readable, strict=True)]
        yield Batch([blank for blank, _ in batch], columns)
