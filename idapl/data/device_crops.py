"""Fresh views beside a GPU: each image is decoded once, and kept, cropped and resized there.

Resizing is two matrix products, with the weights of Pillow's antialiased filters. It differs from
Pillow's by rounding, and does not depend on which images were kept. To bound memory, a very large
image is first shrunk, but not so far that the smallest square crop would be enlarged.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor

from idapl.data.images import Placement, Preprocessing
from idapl.support.batching import in_threads
from idapl.support.tensors import sent

_MEMORY_SHARE = 0.25  # of what is free on the GPU; images beyond that are decoded for every view
_GROUP_PIXELS = 2**25  # of the crops that are resized together, padded to one size


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp_(min=0)


def _cubic(distance: Tensor) -> Tensor:
    """Keys's, with a = -1/2."""
    near = (1.5 * distance - 2.5) * distance.square() + 1
    far = (1 - distance) * (2 - distance).clamp_(min=0).square() / 2
    return torch.where(distance < 1, near, far)


FILTERS = {"bilinear": _triangle, "bicubic": _cubic}


def room_on(device: torch.device) -> float | None:
    """The bytes of images to keep there. None where Pillow crops faster than they are encoded."""
    if device.type != "cuda":
        return None
    return _MEMORY_SHARE * torch.cuda.mem_get_info(device.index)[0]


class DeviceCrops:
    """`Preprocessing.cropped`, a batch at a time."""

    def __init__(
        self, preprocessing: Preprocessing, as_displayed: bool, device: torch.device, room: float
    ) -> None:
        """`room` is how many bytes of images it may keep."""
        self.preprocessing, self.as_displayed = preprocessing, as_displayed
        self.device, self.room = device, room
        self.kept: dict[Path, Tensor] = {}  # (height, width, 3)

    def batches(
        self, batches: Iterable[Sequence[Path]], rng: Callable[[Path], Random]
    ) -> Iterator[Tensor]:
        """Bytes, (images, size, size, 3). `rng` draws an image's augmentation."""
        batches = list(batches)
        missing = [[path for path in batch if path not in self.kept] for batch in batches]
        for batch, paths, decoded in zip(
            batches, missing, in_threads(self._decoded, missing), strict=True
        ):
            arrived = dict(zip(paths, map(self._keep, paths, decoded), strict=True))
            images = [arrived[path] if path in arrived else self.kept[path] for path in batch]
            placements = [
                self.preprocessing.placement(image.shape[1], image.shape[0], rng(path))
                for path, image in zip(batch, images, strict=True)
            ]
            yield self._squares(images, placements)

    def _decoded(self, path: Path) -> Tensor:
        image = self.preprocessing.opened(path, self.as_displayed)
        if (factor := min(image.size) // self.preprocessing.least_side) > 1:
            image = image.resize((image.width // factor, image.height // factor), reducing_gap=3)
        return torch.from_numpy(np.array(image))

    def _keep(self, path: Path, image: Tensor) -> Tensor:
        """The image, on the device if there is room."""
        if path not in self.kept and image.nbytes <= self.room:
            self.kept[path] = sent(image, self.device)
            self.room -= image.nbytes
        return self.kept.get(path, image)

    def _squares(self, images: list[Tensor], placements: list[Placement]) -> Tensor:
        """Crops of like sizes go together, so that one large image does not inflate all."""
        sides = [max(*place.box_size, self.preprocessing.size) for place in placements]
        order, parts, done = sorted(range(len(sides)), key=lambda n: -sides[n]), [], 0
        while done < len(order):
            group = order[done : done + max(1, _GROUP_PIXELS // sides[order[done]] ** 2)]
            parts.append(self._resized([images[n] for n in group], [placements[n] for n in group]))
            done += len(group)
        return torch.cat(parts)[sent(torch.tensor(order).argsort(), self.device)].movedim(1, -1)

    def _resized(self, images: list[Tensor], placements: list[Placement]) -> Tensor:
        """(images, 3, size, size)."""
        width, height = map(max, zip(*(place.box_size for place in placements), strict=True))
        # What lies beside a smaller crop gets no weight.
        crops = torch.empty(len(images), height, width, 3, dtype=torch.uint8, device=self.device)
        for crop, image, place in zip(crops, images, placements, strict=True):
            left, top, right, bottom = place.box
            crop[: bottom - top, : right - left] = sent(image[top:bottom, left:right], self.device)
        numbers = [[p.box_size, p.size, p.corner, (p.mirrored, False)] for p in placements]
        of_x, of_y = sent(torch.tensor(numbers).float(), self.device).permute(2, 1, 0)
        (across, columns), (down, rows) = self._weights(of_x, width), self._weights(of_y, height)
        pixels = crops.movedim(-1, 1).to(torch.float32, memory_format=torch.contiguous_format)
        # Like Pillow, round to bytes after each direction.
        pixels = _levels(pixels.flatten(1, 2) @ across.mT).unflatten(1, (3, height))
        pixels = _levels(down[:, None] @ pixels).byte()
        fill = sent(torch.tensor(self.preprocessing.fill, dtype=torch.uint8), self.device)
        return pixels.where((rows & columns.mT)[:, None], fill[:, None, None])

    def _weights(self, numbers: Tensor, longest: int) -> tuple[Tensor, Tensor]:
        """Along one direction: (images, size, longest), and what is covered, (images, size, 1)."""
        length, target, corner, mirrored = numbers[..., None, None]
        size, interpolation = self.preprocessing.size, self.preprocessing.interpolation
        places = torch.arange(size, device=self.device)[:, None] + 0.5
        places = torch.where(mirrored > 0, size - places, places) - corner
        sources, scale = torch.arange(longest, device=self.device) + 0.5, length / target
        distance = (sources - places * scale).abs_().div_(scale.clamp(min=1))
        weights = FILTERS[interpolation](distance).mul_(sources < length)
        covered = (places > 0) & (places < target)
        return weights.div_(weights.sum(-1, keepdim=True).where(covered, 1)), covered


def _levels(pixels: Tensor) -> Tensor:
    return pixels.add_(0.5).floor_().clamp_(0, 255)
