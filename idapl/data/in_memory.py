"""Images as Python callers hold them: paths, PIL images, arrays, tensors, bytes and open files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np
from PIL import Image
from torch import Tensor

from idapl.data.decoding import MAX_PIXELS, Source, decoded
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path

ImageLike = PathLike | Image.Image | np.ndarray | Tensor | bytes | IO[bytes]
Images = ImageLike | Iterable[ImageLike]
_CHANNELS = (1, 3, 4)
_KINDS = "a path, a PIL image, an array, a tensor, bytes or an open file"


def each_image(images: Any) -> Iterator[ImageLike]:
    """One image, or those of a list or a batch. A lazy iterable is read as it is needed."""
    if _is_one(images):
        return iter([images])
    if hasattr(images, "columns"):
        raise IdaplError('Give the column that holds the images, such as frame["path"].')
    if not isinstance(images, Iterable):
        raise IdaplError(f"images must be {_KINDS}, or a list of them; not {_kind(images)}.")
    return (one for item in images for one in ([*item] if _is_batch(item) else [item]))


def as_source(image: ImageLike) -> Source:
    """In a form that can be decoded, and that no longer depends on the caller's buffer or file."""
    if _is_record(image):
        image = image["bytes"] or image["path"]  # type: ignore[index, call-overload]
    if isinstance(image, str | os.PathLike):
        return as_path(image, "An image")
    if isinstance(image, Image.Image):
        with decoded(image):  # a GIF's frames are all one object
            return image.copy()
    if isinstance(image, np.ndarray | Tensor):
        return _from_array(image)
    if hasattr(image, "read"):
        image = _content(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    raise IdaplError(f"An image must be {_KINDS}, not {_kind(image)}.")


def _kind(value: object) -> str:
    return type(value).__name__


def _is_record(image: Any) -> bool:
    """As Hugging Face's Parquet files hold an image."""
    return isinstance(image, Mapping) and image.keys() == {"bytes", "path"}


def _is_batch(images: Any) -> bool:
    return isinstance(images, np.ndarray | Tensor) and images.ndim == 4


def _is_one(images: Any) -> bool:
    if isinstance(images, np.ndarray) and images.dtype.kind in "OUS":  # a list of other things
        return not images.ndim
    if isinstance(images, np.ndarray | Tensor):
        return not _is_batch(images)
    whole = str | os.PathLike | Image.Image | bytes | bytearray | memoryview
    return isinstance(images, whole) or _is_record(images) or _is_file(images)


def _is_file(image: Any) -> bool:
    """A video reader has `read` too, but cannot seek."""
    return hasattr(image, "read") and (hasattr(image, "seek") or not isinstance(image, Iterable))


def _content(file: Any) -> bytes:
    """All of it, as Pillow would read it: a buffer that was just written stands at its end."""
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)
        content = file.read()
    except UnicodeDecodeError:
        content = ""
    except (OSError, ValueError) as error:
        raise IdaplError(f"An open file cannot be read: {error}.") from None
    if isinstance(content, str):
        raise IdaplError('An image file must be opened in binary mode, with open(path, "rb").')
    return content


def _from_array(image: np.ndarray | Tensor) -> Image.Image:
    """Where both ends could be the channels, a tensor's come first and an array's last."""
    shape, axes = tuple(image.shape), (0, 2) if isinstance(image, Tensor) else (2, 0)
    channels = [axis for axis in axes if len(shape) == 3 and shape[axis] in _CHANNELS]
    if 0 in shape or not (len(shape) == 2 or channels):
        raise IdaplError(
            f"An array of shape {shape} is no image. One is (height, width), or has 1, 3 or 4 "
            "channels first or last. Give a batch of grey images as list(array)."
        )
    if isinstance(image, Tensor):
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    pixels = np.moveaxis(image, channels[0], 2) if channels else image[..., None]
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise IdaplError(f"An array of shape {shape} is over the limit of {MAX_PIXELS:,} pixels.")
    if pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    sixteen_bit = pixels.ndim == 2 and pixels.dtype == np.uint16
    return Image.fromarray(np.array(pixels if sixteen_bit else _eight_bit(pixels), order="C"))


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "biuf":
        raise IdaplError(f"An image's pixels must be numbers, not {pixels.dtype}.")
    low, high = float(pixels.min()), float(pixels.max())
    if pixels.dtype.kind in "bf" and low > -1e-3 and high < 1 + 1e-3:
        return (pixels * np.float32(255)).round().astype(np.uint8)
    if low >= 0 and high <= 255 and (pixels == pixels.round()).all():
        return pixels.astype(np.uint8)
    raise IdaplError(
        f"An image's pixels run from {low:.4g} to {high:.4g}. They must be fractions from 0 to 1, "
        "or whole numbers from 0 to 255. Do not normalise them: the model does that."
    )
