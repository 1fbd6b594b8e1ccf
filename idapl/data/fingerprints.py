"""What identifies an image, whatever its file is called. A file is read for it only once."""

import functools
import hashlib
import stat
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import PIL
from PIL import Image

from idapl.data.decoding import decoded, depth_holding, displayed, peak_value
from idapl.errors import IdaplError
from idapl.support.batching import chunks, in_threads
from idapl.support.files import digest, file_digest
from idapl.support.progress import Progress
from idapl.support.store.facts import Version, remembered

THUMBNAIL = 16  # pixels a side
_SLOW = 1e-3  # seconds for an image
_BYTES = ("thumbnail", "centre", "colour")  # of a fingerprint

T = TypeVar("T")


class Fingerprint(NamedTuple):
    """Of a benchmark's file only the digest is taken, from its bytes."""

    digest: str  # of the pixels as displayed, before any colour profile
    thumbnail: bytes = b""  # in grey
    centre: bytes = b""  # the same of its middle, which shows finer patterns
    colour: bytes = b""  # the mean red, green and blue
    peak: int | None = None  # the brightest pixel, if the file has 16 bits
    profile: int | None = None  # a checksum of its colour profile
    several_pages: bool = False
    jpeg: bool = False  # a large one is shrunk as it is decoded


def fingerprint(path: Path, as_displayed: bool = True) -> Fingerprint:
    """Remembered until the file changes."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise IdaplError(f"{path}: not a file.")
        return _fingerprint(Version.of(path, status), as_displayed)
    except OSError as error:
        raise IdaplError(f"{path}: {error.strerror}.") from None


def read_each(read: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """`read` of every image, with a progress bar.

    Threads would only get in each other's way over images that are known, so they take over once
    a few in a row have been slow.
    """
    results: list[T] = []
    with Progress("Reading images", len(paths), "image") as bar:
        slow = 0
        while len(results) < len(paths) and slow < 3:
            began = time.perf_counter()
            results.append(read(paths[len(results)]))
            slow = slow + 1 if time.perf_counter() - began > _SLOW else 0
            bar.update(0 if len(results) % 256 else 256)
        bar.update(len(results) % 256)
        tasks = chunks(paths[len(results) :], min(16, 1 + len(paths) // 256))
        for parts in in_threads(lambda part: [*map(read, part)], chunks(tasks, 16)):
            results += [value for part in parts for value in part]
            bar.update(sum(map(len, parts)))
    return results


def attempted(paths: Sequence[Path]) -> dict[Path, Fingerprint | str]:
    """For each of a user's images, its fingerprint or why it cannot be read."""

    def attempt(path: Path) -> Fingerprint | str:
        try:
            return fingerprint(path)
        except IdaplError as error:
            return str(error)

    return dict(zip(paths, read_each(attempt, paths), strict=True))


@functools.cache
def _fingerprint(version: Version, as_displayed: bool) -> Fingerprint:
    def fields() -> dict[str, Any]:
        taken = _taken(Path(version.path), as_displayed)._asdict()
        return taken | {name: taken[name].hex() for name in _BYTES}

    found = remembered(
        "images", version, fields, as_displayed, Fingerprint._fields, PIL.__version__
    )
    return Fingerprint(**found | {name: bytes.fromhex(found[name]) for name in _BYTES})


def _taken(path: Path, as_displayed: bool) -> Fingerprint:
    if not as_displayed:
        return Fingerprint(file_digest(path))
    with decoded(path) as original:
        peak, profile = peak_value(original), original.info.get("icc_profile")
        # At its own depth, so that dark 16-bit images do not all round to the same black.
        image = displayed(original, depth_holding(peak or 0))
        small = _shrunk(image, 1)
        return Fingerprint(
            digest=digest(image.size, hashlib.sha256(image.tobytes()).hexdigest()),
            thumbnail=small.convert("L").tobytes(),
            centre=_shrunk(image, 1 / 4).convert("L").tobytes(),
            colour=small.reduce(THUMBNAIL).tobytes(),
            peak=peak,
            profile=zlib.crc32(profile) if profile else None,
            # A phone's JPEG has further frames too, but they are previews and depth maps.
            several_pages=original.format != "MPO" and getattr(original, "is_animated", False),
            jpeg=original.format in ("JPEG", "MPO"),
        )


def _shrunk(image: Image.Image, share: float) -> Image.Image:
    """A thumbnail of the middle `share` of each side."""
    start, end = (1 - share) / 2, (1 + share) / 2
    box = start * image.width, start * image.height, end * image.width, end * image.height
    return image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR, box, reducing_gap=8)
