"""Images as a method reads them: stored features where its tower is frozen, else pixels."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.data.device_crops import FILTERS, DeviceCrops, room_on
from idapl.data.fingerprints import fingerprint, read_each
from idapl.data.images import Preprocessing
from idapl.errors import IdaplError
from idapl.support.batching import chunks, in_threads
from idapl.support.files import digest
from idapl.support.progress import Progress, plan
from idapl.support.stopwatch import Timed
from idapl.support.store.features import Store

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
        self,
        clip: Clip,
        encoder: Encoder,
        preprocessing: Preprocessing,
        as_displayed: bool,
        fresh: bool = False,
    ) -> None:
        """`fresh` says that each view is read only once, and each image many times."""
        self.clip, self.encoder = clip, encoder
        self.preprocessing, self.as_displayed = preprocessing, as_displayed
        settings = dataclasses.asdict(preprocessing)
        self.store = Store(clip.fingerprint, clip.precision, encoder.kind, settings, as_displayed)
        # Another run may want the same fresh view, but a GPU encodes it faster than it is fetched.
        room = room_on(clip.device) if fresh else None
        self.through_store = encoder.storable and room is None and not (fresh and encoder.bulky)
        self.crops: DeviceCrops | None = None
        if room is not None and preprocessing.interpolation in FILTERS:
            self.crops = DeviceCrops(preprocessing, as_displayed, clip.device, room)

    def batches(self, paths: Sequence[Path], size: int, view: View = None) -> Iterator[Tensor]:
        """The encoder's output for `paths`, `size` at a time, on the backbone's device."""
        return self._timed(self._batches(paths, size, view))

    def announce(self, paths: Sequence[Path], view: View = None) -> None:
        """Tells the progress bar of those of `paths` that will have to be encoded."""
        if self.through_store:
            plan(sum(self._key(path, view) not in self.store for path in paths), _UNIT)

    def _batches(self, paths: Sequence[Path], size: int, view: View) -> Iterator[Tensor]:
        def parts(most: int) -> list[list[Path]]:
            return list(chunks(paths, size * max(1, most // size)))

        if not self.encoder.storable:
            outputs = self._pixels(parts(self.clip.batch_size), view)
        else:  # whole slabs go to the device at once, yet memory does not grow with the data set
            read = self._stored if self.through_store else self._unstored
            outputs = (read(slab, view) for slab in parts(self.encoder.slab))
        for output in outputs:
            yield from output.split(size)

    def _unstored(self, paths: list[Path], view: View) -> Tensor:
        pixels = self._pixels(list(chunks(paths, self.clip.batch_size)), view)
        return self._finite(torch.cat([self.encoder(batch) for batch in pixels]))

    def _stored(self, paths: list[Path], view: View) -> Tensor:
        keys = {path: self._key(path, view) for path in paths}
        self.store.refresh()
        found = self.store.get(keys.values())
        missing = {key: path for path, key in keys.items() if key not in found}
        batches = list(chunks(missing.values(), self.clip.batch_size))
        with Progress("Encoding images", len(missing), _UNIT) as bar:
            for batch, pixels in zip(batches, self._pixels(batches, view), strict=True):
                # Kernels round by batch size. One size gives an image one value, whenever encoded.
                full = pixels[torch.arange(self.clip.batch_size).clamp(max=len(batch) - 1)]
                encoded = self._finite(self.encoder(full)[: len(batch)].cpu())
                self.store.put(fresh := {keys[p]: f for p, f in zip(batch, encoded, strict=True)})
                found |= fresh
                bar.update(len(batch))
        return torch.stack([found[keys[path]] for path in paths]).to(self.clip.device)

    def _finite(self, features: Tensor) -> Tensor:
        if not features.isfinite().all():
            raise IdaplError(f"The image tower overflows in {self.clip.precision}. Use fp32.")
        return features

    def _pixels(self, batches: list[list[Path]], view: View) -> Iterator[Tensor]:
        def rng(path: Path) -> random.Random:
            return random.Random(digest(content_digest(path, self.as_displayed), view))

        def load(path: Path) -> Tensor:
            image = self.preprocessing.opened(path, self.as_displayed)
            return self.preprocessing.cropped(image, rng(path) if view else None)

        if self.crops and view:
            squares = self.crops.batches(batches, rng)
        else:
            squares = (torch.stack(b).to(self.clip.device) for b in in_threads(load, batches))
        return map(self.preprocessing.normalised, squares)

    def _key(self, path: Path, view: View) -> str:
        """Images with one digest still render differently if one of these differs."""
        image = fingerprint(path, self.as_displayed)
        return repr((image.digest, image.peak, image.profile, image.jpeg, view))
