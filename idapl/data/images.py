"""Turns an image file into the pixels that CLIP reads."""

import math
import random
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as TF

from idapl.data.decoding import Source, open_image

LONGEST_STRIP = 100  # times its shorter side; a centre crop starts by cutting off the rest
_SHRUNK = 0.75  # with margins, the least share of its length that a side keeps


@dataclass(frozen=True)
class Preprocessing:
    """All that decides which pixels an image gives."""

    size: int
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stretch: bool = False  # squeeze the whole image into the square, in place of a centre crop
    crop_area: tuple[float, ...] | None = None  # range of a random crop's share of the image
    flip: bool = False
    bit_depth: int = 16  # how many bits of a 16-bit file are in use
    colour_profiles: bool = False  # convert an image with an embedded profile to sRGB
    pad: bool = False  # fit the whole image into the square and leave the rest black
    margins: bool = False  # augment with the whole image at a random size, shape and place

    def opened(self, source: Source, as_displayed: bool) -> Image.Image:
        """The image in RGB, or an IdaplError that says why it cannot be read."""
        return open_image(source, as_displayed, self.bit_depth, self.colour_profiles)

    def cropped(self, image: Image.Image, rng: random.Random | None = None) -> Tensor:
        """Bytes, (size, size, 3). `rng` draws the augmentation."""
        mode, square = InterpolationMode(self.interpolation), [self.size, self.size]
        if rng and self.crop_area:
            image = TF.resize(image.crop(_random_box(image, self.crop_area, rng)), square, mode)
        elif self.pad or (rng and self.margins):
            image = self._framed(image, rng if self.margins else None)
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

    def _framed(self, image: Image.Image, rng: random.Random | None) -> Image.Image:
        """The whole image inside the square: centred, or shrunk and placed by `rng`."""
        sides = [float(self.size)] * 2
        if self.pad:
            sides = [side / (max(image.size) / self.size) for side in image.size]
        if rng:
            sides = [side * rng.uniform(_SHRUNK, 1) for side in sides]
        width, height = (max(1, round(side)) for side in sides)
        spare = self.size - width, self.size - height
        left, top = (rng.randint(0, room) if rng else room // 2 for room in spare)
        # The mean colour is zero once normalised. Black is what open_clip pads with.
        fill = "black" if self.pad else tuple(round(255 * value) for value in self.mean)
        square = Image.new("RGB", (self.size, self.size), fill)
        mode = InterpolationMode(self.interpolation)
        square.paste(TF.resize(image, [height, width], mode), (left, top))
        return square


def _trimmed(image: Image.Image) -> Image.Image:
    """The middle of a very long strip, which would take gigabytes to enlarge whole."""
    limit = LONGEST_STRIP * min(image.size)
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
