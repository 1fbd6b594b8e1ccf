"""Turns an image file into the pixels that CLIP reads."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from idapl.data.decoding import Source, open_image
from idapl.support.tensors import sent

LONGEST_STRIP = 100  # times its shorter side; a centre crop starts by cutting off the rest
_SHRUNK = 0.75  # with margins, the least share of its length that a side keeps


Box = tuple[int, int, int, int]  # left, top, right, bottom


class Placement(NamedTuple):
    """Where an image goes in the square. Pairs are (horizontal, vertical)."""

    box: Box  # the part of the image that is used
    size: tuple[int, int]  # to which that is resized
    corner: tuple[int, int] = (0, 0)  # of the result in the square; it may lie outside
    mirrored: bool = False  # whether the square is then turned left to right

    @property
    def box_size(self) -> tuple[int, int]:
        """Before resizing."""
        return self.box[2] - self.box[0], self.box[3] - self.box[1]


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
    fast_jpeg: bool = False  # shrink a large JPEG as it is decoded

    @property
    def least_side(self) -> int:
        """What a large image may be shrunk to at first. Resizing then still smooths it."""
        smallest_crop = math.sqrt(min(self.crop_area or [1]))
        return math.ceil(self.size / min(smallest_crop, 1 / 2))

    @property
    def fill(self) -> tuple[int, ...]:
        """The mean colour is zero once normalised. Black is what open_clip pads with."""
        return (0, 0, 0) if self.pad else tuple(round(255 * value) for value in self.mean)

    def opened(self, source: Source, as_displayed: bool) -> Image.Image:
        """The image in RGB, or an IdaplError that says why it cannot be read."""
        least_side = self.least_side if as_displayed and self.fast_jpeg else 0
        return open_image(source, as_displayed, self.bit_depth, self.colour_profiles, least_side)

    def placement(self, width: int, height: int, rng: random.Random | None = None) -> Placement:
        """Of an image of that size. `rng` draws the augmentation."""
        if rng and self.crop_area:
            place = Placement(_random_box(width, height, self.crop_area, rng), (self.size,) * 2)
        elif self.pad or (rng and self.margins):
            place = self._framed(width, height, rng if self.margins else None)
        elif self.stretch:
            place = Placement((0, 0, width, height), (self.size,) * 2)
        else:
            place = self._centre_crop(width, height)
        return place._replace(mirrored=bool(rng and self.flip and rng.random() < 0.5))

    def cropped(self, image: Image.Image, rng: random.Random | None = None) -> Tensor:
        """Bytes, (size, size, 3). `rng` draws the augmentation."""
        place = self.placement(*image.size, rng)
        part = image if place.box_size == image.size else image.crop(place.box)
        square = Image.new("RGB", (self.size, self.size), self.fill)
        resampling = Image.Resampling[self.interpolation.upper()]
        square.paste(part.resize(place.size, resampling), place.corner)
        return torch.from_numpy(np.array(ImageOps.mirror(square) if place.mirrored else square))

    def normalised(self, crops: Tensor) -> Tensor:
        """(..., 3, size, size). Left until a batch is on its device, as bytes travel faster."""
        mean, std = sent(torch.tensor([self.mean, self.std]), crops.device)[..., None, None]
        return crops.movedim(-1, -3).contiguous().float().div_(255).sub_(mean).div_(std)

    def _framed(self, width: int, height: int, rng: random.Random | None) -> Placement:
        """The whole image inside the square: centred, or shrunk and placed by `rng`."""
        sides = [float(self.size)] * 2
        if self.pad:
            sides = [side / (max(width, height) / self.size) for side in (width, height)]
        if rng:
            sides = [side * rng.uniform(_SHRUNK, 1) for side in sides]
        wide, high = (max(1, round(side)) for side in sides)
        spare = self.size - wide, self.size - high
        left, top = (rng.randint(0, room) if rng else room // 2 for room in spare)
        return Placement((0, 0, width, height), (wide, high), (left, top))

    def _centre_crop(self, width: int, height: int) -> Placement:
        """As torchvision's, but of a very long strip only the middle is enlarged."""
        short = min(width, height)
        sides = min(width, LONGEST_STRIP * short), min(height, LONGEST_STRIP * short)
        wide, high = (self.size * side // short for side in sides)
        left, top = (-round((side - self.size) / 2) for side in (wide, high))
        return Placement(_centred(width, height, *sides), (wide, high), (left, top))


def _random_box(width: int, height: int, area: tuple[float, ...], rng: random.Random) -> Box:
    """A crop distributed as torchvision's RandomResizedCrop, from a generator of our own."""
    for _ in range(10):
        pixels = width * height * rng.uniform(*area)
        aspect = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        wide, high = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < wide <= width and 0 < high <= height:
            left, top = rng.randint(0, width - wide), rng.randint(0, height - high)
            return left, top, left + wide, top + high
    longest = round(min(width, height) * 4 / 3)
    return _centred(width, height, min(width, longest), min(height, longest))


def _centred(width: int, height: int, wide: int, high: int) -> Box:
    left, top = (width - wide) // 2, (height - high) // 2
    return left, top, left + wide, top + high
