"""The training batches. Each epoch's are a pure function of the seed, so resuming is exact."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from idapl.config.tree import Config
from idapl.data.captions.reader import CaptionReader
from idapl.data.dataset import Dataset
from idapl.data.image_reader import ImageReader, content_digests
from idapl.engine.settings.inputs import preprocessing
from idapl.methods.method import Batch, Method
from idapl.support.files import digest
from idapl.support.progress import Progress
from idapl.support.tensors import sent

_FRESH_VIEWS_TO_FIT = 4  # where every epoch has its own, `fit` is offered the first few


def derived_seed(seed: int, purpose: object) -> int:
    """A seed of its own for each use of the run's."""
    return int(digest(seed, purpose)[:15], 16)


class Feed:
    """Batches for the loop, and the `Examples` that a method is fitted to."""

    contents: list[str]  # what each example holds, whatever its file is called
    views: int | None = None  # stored views an image; 0 is a fresh one every epoch
    view_count = 1

    def __init__(self, cfg: Config, method: Method, targets: Tensor) -> None:
        self.seed, self.device, self.targets = cfg.SEED, method.clip.device, targets
        self.groups = torch.arange(len(targets))
        method.expect(multi_label=targets.ndim == 2)
        self.batch_size = max(1, min(cfg.DATALOADER.TRAIN_X.BATCH_SIZE, len(targets)))
        self.steps = len(targets) // self.batch_size  # the last partial batch is dropped
        if targets.ndim == 2 and cfg.DATASET.KNOWN_LABELS < 1:
            draws = torch.rand(targets.shape, generator=self._generator("known labels"))
            self.targets = targets.masked_fill(draws >= cfg.DATASET.KNOWN_LABELS, -1)

    @property
    def seconds(self) -> float:
        """Spent so far on reading and encoding, which depends on what other runs have stored."""
        raise NotImplementedError

    def announce(self, stepping: bool, fitting: bool) -> None:
        """Tells the progress bar what is to be encoded outside the steps."""

    def prepare(self) -> None:
        """Encodes ahead what every epoch will read."""
        raise NotImplementedError

    def epoch(self, epoch: int) -> Iterator[Batch]:
        """The shuffled, whole batches of one epoch."""
        return self._batches(self._order(epoch), epoch)

    def plain(self) -> Iterator[Batch]:
        """Every example once, without augmentation."""
        return self._batches(torch.arange(len(self.targets)), None)

    def view(self, number: int) -> Iterator[Batch]:
        """Every example once, as that epoch sees it."""
        return self._batches(torch.arange(len(self.targets)), number)

    def validation(self) -> Iterator[Batch]:
        """The validation images, without augmentation."""
        return iter(())

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Any]:
        raise NotImplementedError

    def _order(self, epoch: int) -> Tensor:
        order = torch.randperm(len(self.targets), generator=self._generator(epoch))
        return order[: self.steps * self.batch_size]

    def _batches(self, order: Tensor, epoch: int | None) -> Iterator[Batch]:
        targets = sent(self.targets[order], self.device).split(self.batch_size)
        return zip(self._inputs(order.tolist(), epoch), targets, strict=True)

    def _generator(self, purpose: object) -> torch.Generator:
        return torch.Generator().manual_seed(derived_seed(self.seed, purpose))


class ImageFeed(Feed):
    """Images, through the method's encoder. `dataset.val` must hold only images that may choose."""

    def __init__(self, cfg: Config, method: Method, dataset: Dataset) -> None:
        super().__init__(cfg, method, dataset.targets(dataset.train))
        clip, encoder = method.clip, method.encoder(training=True)
        self.dataset, self.storable = dataset, encoder.storable
        self.paths = [sample.path for sample in dataset.train]
        self.groups = torch.tensor(dataset.groups(dataset.train), dtype=torch.long)
        self.contents = content_digests(self.paths, dataset.as_displayed)
        self.views = cfg.DATALOADER.VIEWS if self.storable else 0
        plain, varied = (preprocessing(cfg, clip, training) for training in (False, True))
        self.unaugmented = ImageReader(clip, encoder, plain, dataset.as_displayed)
        self.augmented = ImageReader(clip, encoder, varied, dataset.as_displayed, not self.views)
        self.view_count = self.views or _FRESH_VIEWS_TO_FIT
        if method.takes_steps(method.settings):  # later views would be encoded for `fit` alone
            self.view_count = min(self.view_count, cfg.OPTIM.MAX_EPOCH)

    @property
    def seconds(self) -> float:
        return self.unaugmented.seconds + self.augmented.seconds

    def announce(self, stepping: bool, fitting: bool) -> None:
        for view in range(self.view_count if self.views and stepping else 0):
            self.augmented.announce(self.paths, (self.seed, view))
        validating = [sample.path for sample in self.dataset.val]
        self.unaugmented.announce(self.paths + validating if fitting else validating)

    def prepare(self) -> None:
        readings = [self.view(number) for number in range(self.view_count if self.views else 0)]
        if self.storable:
            readings.append(self.validation())
        for reading in readings:
            for _ in reading:
                pass

    def validation(self) -> Iterator[Batch]:
        if not (samples := self.dataset.val):
            return iter(())
        inputs = self.unaugmented.batches([sample.path for sample in samples], self.batch_size)
        targets = self.dataset.targets(samples).to(self.device).split(self.batch_size)
        return zip(inputs, targets, strict=True)

    def first_batch(self, epoch: int) -> tuple[Batch, float]:
        """That epoch's first batch, and the seconds that one of its images takes to get."""
        order = self._order(epoch)
        list(self._batches(order[:4], epoch))  # the tower's first pass is slower
        timed, began = order[-16:], time.monotonic()
        list(self._batches(timed, epoch))
        per_image = (time.monotonic() - began) / len(timed)
        [batch] = self._batches(order[: self.batch_size], epoch)
        return batch, per_image

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Tensor]:
        paths = [self.paths[i] for i in order]
        if epoch is None:
            return self.unaugmented.batches(paths, self.batch_size)
        view = epoch % self.views if self.views else epoch
        return self.augmented.batches(paths, self.batch_size, (self.seed, view))


class CaptionFeed(Feed):
    """Captions, as the frozen text tower's state at every token."""

    def __init__(self, cfg: Config, method: Method, dataset: Dataset) -> None:
        super().__init__(cfg, method, dataset.targets(dataset.captions))
        self.contents = [caption.text for caption in dataset.captions]
        self.reader = CaptionReader(method.clip)

    @property
    def seconds(self) -> float:
        return self.reader.seconds

    def prepare(self) -> None:
        with Progress("Encoding captions", len(self.contents), "caption") as bar:
            for _, targets in self.plain():
                bar.update(len(targets))

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Any]:
        return self.reader.batches([self.contents[i] for i in order], self.batch_size)
