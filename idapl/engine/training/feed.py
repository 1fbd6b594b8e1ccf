"""The training batches. Each epoch's are a pure function of the seed, so resuming is exact."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from idapl.config.tree import Config
from idapl.data.captions.reader import CaptionReader
from idapl.data.dataset import Dataset
from idapl.data.image_reader import ImageReader, content_digests
from idapl.engine.configuration import preprocessing
from idapl.methods.method import Batch, Method
from idapl.support.files import digest
from idapl.support.progress import progress


class Feed:
    contents: list[str]  # what each example holds, whatever its file is called
    views: int | None = None  # stored views an image; 0 is a fresh one every epoch

    def __init__(self, cfg: Config, method: Method, targets: Tensor) -> None:
        self.seed, self.device, self.targets = cfg.SEED, method.clip.device, targets
        self.batch_size = max(1, min(cfg.DATALOADER.TRAIN_X.BATCH_SIZE, len(targets)))
        self.steps = len(targets) // self.batch_size  # the last partial batch is dropped
        if targets.ndim == 2 and cfg.DATASET.KNOWN_LABELS < 1:
            draws = torch.rand(targets.shape, generator=self._generator("known labels"))
            self.targets = targets.masked_fill(draws >= cfg.DATASET.KNOWN_LABELS, -1)

    def prepare(self) -> None:
        """Encodes ahead what every epoch will read."""
        raise NotImplementedError

    def epoch(self, epoch: int) -> Iterator[Batch]:
        order = torch.randperm(len(self.targets), generator=self._generator(epoch))
        return self._batches(order[: self.steps * self.batch_size], epoch)

    def in_order(self, epoch: int | None = None) -> Iterator[Batch]:
        """Every example once: as `epoch` sees it, or without augmentation."""
        return self._batches(torch.arange(len(self.targets)), epoch)

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Any]:
        raise NotImplementedError

    def _batches(self, order: Tensor, epoch: int | None) -> Iterator[Batch]:
        targets = self.targets[order].to(self.device).split(self.batch_size)
        return zip(self._inputs(order.tolist(), epoch), targets, strict=True)

    def _generator(self, purpose: object) -> torch.Generator:
        return torch.Generator().manual_seed(int(digest(self.seed, purpose)[:15], 16))


class ImageFeed(Feed):
    def __init__(self, cfg: Config, method: Method, dataset: Dataset) -> None:
        super().__init__(cfg, method, dataset.targets(dataset.train))
        clip, encoder = method.clip, method.encoder(training=True)
        self.paths = [sample.path for sample in dataset.train]
        self.plain, self.augmented = (
            ImageReader(clip, encoder, preprocessing(cfg, clip, training), dataset.as_displayed)
            for training in (False, True)
        )
        self.views = cfg.DATALOADER.VIEWS if encoder.storable else 0
        self.epochs = cfg.OPTIM.MAX_EPOCH
        self.contents = content_digests(self.paths, dataset.as_displayed)

    def prepare(self) -> None:
        for view in range(min(self.views or 0, self.epochs)):
            for _ in self.in_order(view):
                pass

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Tensor]:
        paths = [self.paths[i] for i in order]
        if epoch is None:
            return self.plain.batches(paths, self.batch_size)
        view = epoch % self.views if self.views else epoch
        return self.augmented.batches(paths, self.batch_size, (self.seed, view))


class CaptionFeed(Feed):
    def __init__(self, cfg: Config, method: Method, dataset: Dataset) -> None:
        super().__init__(cfg, method, dataset.targets(dataset.captions))
        self.contents = [caption.text for caption in dataset.captions]
        self.reader = CaptionReader(method.clip)

    def prepare(self) -> None:
        with progress("Encoding captions", len(self.contents), "caption") as bar:
            for _, targets in self.in_order():
                bar.update(len(targets))

    def _inputs(self, order: Sequence[int], epoch: int | None) -> Iterator[Any]:
        return self.reader.batches([self.contents[i] for i in order], self.batch_size)
