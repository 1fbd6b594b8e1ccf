"""Decodes an image file, and renders it in 8-bit RGB as a viewer would."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from idapl.errors import IdaplError

MAX_PIXELS = 120_000_000  # a 108-megapixel phone photo fits
BIT_DEPTHS = (8, 10, 12, 14, 16)  # what cameras put into 16-bit files

_END_OF_JPEG = b"\xff\xd9"
_UPRIGHT = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_UPRIGHT |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}

Source = Path | bytes | Image.Image  # a file, the content of one, or an image that is open

pi_heif.register_heif_opener()


def open_image(
    source: Source,
    as_displayed: bool,
    bit_depth: int = 16,
    colour_profiles: bool = False,
    least_side: int = 0,
) -> Image.Image:
    """An RGB image: as a viewer shows it, or as CoOp reads the benchmarks (`convert` alone)."""
    with decoded(source, least_side) as image:
        if as_displayed:
            return displayed(image, bit_depth, colour_profiles)
        return image.convert("RGB")


@contextlib.contextmanager
def decoded(source: Source, least_side: int = 0) -> Iterator[Image.Image]:
    """The image in its own mode. Any failure inside the block becomes an error that names it.

    With `least_side`, a JPEG is halved up to three times while both sides stay that long.
    """
    name = source if isinstance(source, Path) else "An image in memory"
    try:
        if isinstance(source, Image.Image):
            source.load()
            yield source
            return
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(source if isinstance(source, Path) else io.BytesIO(source))
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield _loaded(image, source, least_side)
    except Image.DecompressionBombError:
        raise IdaplError(f"{name}: over the limit of {MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        raise IdaplError(f"{name}: not an image in a format that can be read.") from None
    except Exception as error:  # each decoder has exceptions of its own
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise IdaplError(f"{name}: {cause.rstrip('.')}.") from None


def displayed(
    image: Image.Image, bit_depth: int = 16, colour_profiles: bool = False
) -> Image.Image:
    """Upright, in 8-bit RGB, with white behind transparent pixels."""
    # Not ImageOps.exif_transpose, which rewrites all the tags and fails on a malformed one.
    image.load()  # turns a TIFF upright by itself
    profile = image.info.get("icc_profile") if colour_profiles else None
    if turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
        image = image.transpose(Image.Transpose[turn])
    if (peak := peak_value(image)) is not None:
        image = _eight_bit(image, peak, bit_depth)
    if image.mode == "RGB" and not (profile or image.has_transparency_data):
        return image  # `convert` would copy it
    opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image = _in_srgb(image, profile) if profile else image.convert("RGB")
    if opacity is None:
        return image
    image.putalpha(opacity)
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def peak_value(image: Image.Image) -> int | None:
    """The brightest pixel of a 16-bit image. None for an 8-bit one."""
    if not image.mode.startswith(("I", "F")):
        return None
    pixels = np.asarray(image)
    if image.mode == "F" or pixels.min() < 0 or pixels.max() >= 2**16:
        raise ValueError("32-bit pixels have no agreed white level; save it with 8 or 16 bits")
    return int(pixels.max())


def depth_holding(peak: int) -> int:
    """The least bit depth in which a pixel can have this value."""
    return next(depth for depth in BIT_DEPTHS if peak < 2**depth)


def _loaded(image: Image.Image, source: Path | bytes, least_side: int) -> Image.Image:
    try:
        _drafted(image, least_side).load()
    except OSError:
        if image.format != "JPEG":
            raise
        # If only the end marker is missing, bytes put before a new one change no pixel.
        content = source.read_bytes() if isinstance(source, Path) else source
        closed, padded = (content + filler + _END_OF_JPEG for filler in (b"", bytes(range(255))))
        if Image.open(io.BytesIO(closed)).tobytes() != Image.open(io.BytesIO(padded)).tobytes():
            raise
        return _drafted(Image.open(io.BytesIO(closed)), least_side)
    return image


def _drafted(image: Image.Image, least_side: int) -> Image.Image:
    if least_side:
        image.draft(None, (least_side, least_side))
    return image


def _eight_bit(image: Image.Image, peak: int, bit_depth: int) -> Image.Image:
    """Pillow's `convert` would clip everything above 255 to white."""
    if peak >= 2**bit_depth:
        raise ValueError(
            f"its pixels reach {peak}, but the model reads {bit_depth}-bit images, which end at "
            f"{2**bit_depth - 1}. Scale the image, or train with INPUT.BIT_DEPTH "
            f"{depth_holding(peak)}"
        )
    pixels = np.asarray(image)
    scaled = (pixels / 257).round() if bit_depth == 16 else pixels >> (bit_depth - 8)
    return Image.fromarray(scaled.astype(np.uint8))


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    if image.mode not in ("CMYK", "L"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    transform = _transform(profile, image.mode)
    return transform.apply(image) if transform else image.convert("RGB")


@functools.lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or meant for another mode, which viewers ignore too."""
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
