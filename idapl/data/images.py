"""Turns an image file into the pixels that CLIP reads."""

import math
import random
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as TF

from idapl.errors import IdaplError

MAX_PIXELS = 120_000_000  # a 108-megapixel phone photo fits
_UPRIGHT = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_UPRIGHT |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}


def open_image(path: Path, as_displayed: bool) -> Image.Image:
    """An RGB image: as a viewer shows it, or as CoOp reads the benchmarks (`convert` alone)."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return displayed(image) if as_displayed else image.convert("RGB")
    except Image.DecompressionBombError:
        raise IdaplError(f"{path}: over the limit of {MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        raise IdaplError(f"{path}: not an image in a format that Pillow reads.") from None
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's PNG reader raises the last
        raise IdaplError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


def displayed(image: Image.Image) -> Image.Image:
    """Upright, in 8-bit RGB, with white behind transparent pixels."""
    # Not ImageOps.exif_transpose, which rewrites all the tags and fails on a malformed one.
    image.load()  # turns a TIFF upright by itself
    if turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
        image = image.transpose(Image.Transpose[turn])
    if image.mode.startswith("I;16"):  # `convert` would clip everything above 255 to white
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no agreed white level; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@dataclass(frozen=True)
class Preprocessing:
    size: int
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stretch: bool = False  # squeeze the whole image into the square, in place of a centre crop
    crop_area: tuple[float, ...] | None = None  # range of a random crop's share of the image
    flip: bool = False

    def cropped(self, image: Image.Image, rng: random.Random | None = None) -> Tensor:
        """Bytes, (size, size, 3). `rng` draws the augmentation."""
        mode, square = InterpolationMode(self.interpolation), [self.size, self.size]
        if rng and self.crop_area:
            image = TF.resize(image.crop(_random_box(image, self.crop_area, rng)), square, mode)
        elif self.stretch:
            image = TF.resize(image, square, mode)
        else:
            image = TF.center_crop(TF.resize(_trimmed(image), [self.size], mode), square)
        if rng and self.flip and rng.random() < 0.5:
            image = ImageOps.mirror(image)
        return torch.from_numpy(np.array(image))

    def normalised(self, crops: Tensor) -> Tensor:
        """(..., 3, size, size). Left until a batch is on its device, as bytes travel faster."""
        mean, std = torch.tensor([self.mean, self.std], device=crops.device)[..., None, None]
        return crops.movedim(-1, -3).contiguous().float().div_(255).sub_(mean).div_(std)


def _trimmed(image: Image.Image) -> Image.Image:
    """The middle of a very long strip, which would take gigabytes to enlarge whole."""
    limit = 100 * min(image.size)
    width, height = min(image.width, limit), min(image.height, limit)
    return image if (width, height) == image.size else image.crop(_centred(image, width, height))


def _random_box(
    image: Image.Image, area: tuple[float, ...], rng: random.Random
) -> tuple[int, int, int, int]:
    """A crop distributed as torchvision's RandomResizedCrop, from a generator of our own."""
    for _ in range(10):
        pixels = image.width * image.height * rng.uniform(*area)
        aspect = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        width, height = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < width <= image.width and 0 < height <= image.height:
            left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
            return left, top, left + width, top + height
    longest = round(min(image.size) * 4 / 3)
    return _centred(image, min(image.width, longest), min(image.height, longest))


def _centred(image: Image.Image, width: int, height: int) -> tuple[int, int, int, int]:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return left, top, left + width, top + height
