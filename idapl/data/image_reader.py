"""Images as a method reads them: stored features where its tower is frozen, else pixels."""

import dataclasses
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.data.fingerprints import fingerprint, read_each
from idapl.data.images import Preprocessing
from idapl.errors import IdaplError
from idapl.support.batching import chunks, in_threads
from idapl.support.files import digest
from idapl.support.progress import Progress, plan
from idapl.support.stopwatch import Timed
from idapl.support.store import Store

View = tuple[int, int] | None  # (seed, index) of an augmented view; None is the test view
_UNIT = "encoded image"


def content_digest(path: Path, as_displayed: bool) -> str:
    """Of a benchmark's file, its bytes; of a user's image, its pixels as displayed."""
    return fingerprint(path, as_displayed).digest


def content_digests(paths: Sequence[Path], as_displayed: bool) -> list[str]:
    """`content_digest` of many images at once."""
    return read_each(lambda path: content_digest(path, as_displayed), paths)


class ImageReader(Timed):
    """Batches of one encoder's inputs. `seconds` is the time spent reading and encoding them."""

    def __init__(
        self, clip: Clip, encoder: Encoder, preprocessing: Preprocessing, as_displayed: bool
    ) -> None:
        self.clip, self.encoder = clip, encoder
        self.preprocessing, self.as_displayed = preprocessing, as_displayed
        settings = dataclasses.asdict(preprocessing)
        self.store = Store(clip.fingerprint, clip.precision, encoder.kind, settings, as_displayed)

    def batches(self, paths: Sequence[Path], size: int, view: View = None) -> Iterator[Tensor]:
        """The encoder's output for `paths`, `size` at a time, on the backbone's device."""
        return self._timed(self._batches(paths, size, view))

    def announce(self, paths: Sequence[Path], view: View = None) -> None:
        """Tells the progress bar of those of `paths` that will have to be encoded."""
        if self.encoder.storable:
            plan(sum(self._key(path, view) not in self.store for path in paths), _UNIT)

    def _batches(self, paths: Sequence[Path], size: int, view: View) -> Iterator[Tensor]:
        if not self.encoder.storable:
            yield from self._pixels(chunks(paths, size), view)
            return
        # Whole slabs go to the device at once, yet memory does not grow with the data set.
        for slab in chunks(paths, size * max(1, self.encoder.slab // size)):
            yield from self._features(slab, view).split(size)

    def _features(self, paths: list[Path], view: View) -> Tensor:
        keys = {path: self._key(path, view) for path in paths}
        found = {path: self.store.get(key) for path, key in keys.items()}
        missing = [path for path, features in found.items() if features is None]
        with Progress("Encoding images", len(missing), _UNIT) as bar:
            for batch, encoded in self._encoded(missing, view):
                for path, features in zip(batch, encoded, strict=True):
                    self.store.put(keys[path], features)
                    found[path] = features
                bar.update(len(batch))
        return torch.stack([found[path] for path in paths]).to(self.clip.device)  # type: ignore[misc]

    def _encoded(self, paths: list[Path], view: View) -> Iterator[tuple[list[Path], Tensor]]:
        batches = list(chunks(paths, self.clip.batch_size))
        for batch, pixels in zip(batches, self._pixels(batches, view), strict=True):
            # Kernels round by batch size. One size gives an image one value, whenever encoded.
            full = pixels[torch.arange(self.clip.batch_size).clamp(max=len(batch) - 1)]
            encoded = self.encoder(full)[: len(batch)].cpu()
            if not encoded.isfinite().all():
                raise IdaplError(f"The image tower overflows in {self.clip.precision}. Use fp32.")
            yield batch, encoded

    def _pixels(self, batches: Iterable[Sequence[Path]], view: View) -> Iterator[Tensor]:
        def load(path: Path) -> Tensor:
            rng = random.Random(self._name(path, view)) if view else None
            image = self.preprocessing.opened(path, self.as_displayed)
            return self.preprocessing.cropped(image, rng)

        for crops in in_threads(load, batches):
            yield self.preprocessing.normalised(torch.stack(crops).to(self.clip.device))

    def _name(self, path: Path, view: View) -> str:
        return digest(content_digest(path, self.as_displayed), view)

    def _key(self, path: Path, view: View) -> str:
        """Images with one digest still render differently if their depths or profiles differ."""
        image = fingerprint(path, self.as_displayed)
        return digest(image.digest, image.peak, image.profile, view)[:32]
