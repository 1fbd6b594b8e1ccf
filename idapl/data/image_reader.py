"""Images as a method reads them: stored features where its tower is frozen, else pixels."""

import dataclasses
import functools
import hashlib
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.data.images import Preprocessing, open_image
from idapl.data.store import Store
from idapl.errors import IdaplError
from idapl.support.batching import chunks, in_threads
from idapl.support.files import digest, file_digest
from idapl.support.progress import progress

View = tuple[int, int] | None  # (seed, index) of an augmented view; None is the test view


def content_digest(path: Path, as_displayed: bool) -> str:
    """Of a benchmark's file, its bytes; of a user's image, its pixels as displayed."""
    try:
        status = path.stat()
        return _digest(path, as_displayed, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    except OSError as error:
        raise IdaplError(f"{path}: {error.strerror}.") from None


@functools.cache
def _digest(path: Path, as_displayed: bool, *_version: int) -> str:
    if not as_displayed:
        return file_digest(path)
    image = open_image(path, as_displayed)
    return digest(image.size, hashlib.sha256(image.tobytes()).hexdigest())


def content_digests(paths: Sequence[Path], as_displayed: bool) -> list[str]:
    def of(part: list[Path]) -> list[str]:
        return [content_digest(path, as_displayed) for path in part]

    digests: list[str] = []
    with progress("Reading images", len(paths), "image") as bar:
        for parts in in_threads(of, chunks(chunks(paths, 16), 16)):
            digests += [value for part in parts for value in part]
            bar.update(len(digests) - bar.n)
    return digests


class ImageReader:
    def __init__(
        self, clip: Clip, encoder: Encoder, preprocessing: Preprocessing, as_displayed: bool
    ) -> None:
        self.clip, self.encoder = clip, encoder
        self.preprocessing, self.as_displayed = preprocessing, as_displayed
        settings = dataclasses.asdict(preprocessing)
        self.store = Store(clip.fingerprint, clip.precision, encoder.kind, settings, as_displayed)

    def batches(self, paths: Sequence[Path], size: int, view: View = None) -> Iterator[Tensor]:
        """The encoder's output for `paths`, `size` at a time, on the backbone's device."""
        if not self.encoder.storable:
            yield from self._pixels(chunks(paths, size), view)
            return
        # Whole slabs go to the device at once, yet memory does not grow with the data set.
        with progress("Encoding images", len(paths), "image") as bar:
            for slab in chunks(paths, size * max(1, self.encoder.slab // size)):
                yield from self._features(slab, view, bar.update).split(size)

    def _features(self, paths: list[Path], view: View, advance: Callable[[int], object]) -> Tensor:
        keys = {path: self._name(path, view)[:32] for path in paths}
        found = {path: self.store.get(key) for path, key in keys.items()}
        missing = [path for path, features in found.items() if features is None]
        advance(len(paths) - len(missing))
        batches = list(chunks(missing, self.clip.batch_size))
        for batch, pixels in zip(batches, self._pixels(batches, view), strict=True):
            # Kernels round by batch size. One size gives an image one value, whenever encoded.
            full = pixels[torch.arange(self.clip.batch_size).clamp(max=len(batch) - 1)]
            encoded = self.encoder(full)[: len(batch)].cpu()
            if not encoded.isfinite().all():
                raise IdaplError(f"The image tower overflows in {self.clip.precision}. Use fp32.")
            for path, features in zip(batch, encoded, strict=True):
                self.store.put(keys[path], features)
                found[path] = features
            advance(len(batch))
        return torch.stack([found[path] for path in paths]).to(self.clip.device)  # type: ignore[misc]

    def _pixels(self, batches: Iterable[Sequence[Path]], view: View) -> Iterator[Tensor]:
        def load(path: Path) -> Tensor:
            rng = random.Random(self._name(path, view)) if view else None
            return self.preprocessing.cropped(open_image(path, self.as_displayed), rng)

        for crops in in_threads(load, batches):
            yield self.preprocessing.normalised(torch.stack(crops).to(self.clip.device))

    def _name(self, path: Path, view: View) -> str:
        return digest(content_digest(path, self.as_displayed), view)
