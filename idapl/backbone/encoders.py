"""The part of a method's image path that learns nothing, and so need run only once an image."""

import hashlib
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.image import ResNet, dense_map
from idapl.backbone.restorable import Restorable
from idapl.backbone.survey import WINDOWS_A_SIDE


class Encoder(nn.Module):
    """Turns pixels into what a method reads."""

    kind: str  # part of the key of stored features
    storable: ClassVar[bool] = True
    holds_pooled: ClassVar[bool] = False  # whether its first row is the frozen pooled feature
    slab: ClassVar[int] = 4096  # how many images' outputs to hold at once
    bulky: ClassVar[bool] = False  # too large to store a view that is read once

    def __init__(self, clip: Clip) -> None:
        super().__init__()
        self.tower: Any = clip.image
        self.feature_width = clip.feature_width

    def pooled(self, outputs: Tensor) -> Tensor:
        """One feature an image. That of an encoder that `holds_pooled` is `Pooled`'s."""
        return outputs if outputs.ndim == 2 else outputs[:, 0, : self.feature_width]


class Pooled(Encoder, Restorable):
    """Normalised features: (images, features)."""

    kind = "pooled"

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower(pixels), dim=-1)


class Dense(Encoder, Restorable):
    """Normalised features of the whole image and of its cells: (images, 2 + cells, features)."""

    kind = "dense"
    holds_pooled = True
    slab = 256
    bulky = True

    def __init__(self, clip: Clip) -> None:
        clip.description.require([Capability.REGIONS], "Dense scoring")
        super().__init__(clip)

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower.dense(pixels), dim=-1)


class Attended(Dense):
    """As `Dense`, for a ResNet whose cells each attend to the whole image."""

    kind = "attended cells"

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower.attended(pixels), dim=-1)


def regions(clip: Clip) -> Dense:
    """Cells that have seen the whole image. A transformer's have; a ResNet's do so in its pool."""
    return Attended(clip) if isinstance(clip.image, ResNet) else Dense(clip)


class Windows(Encoder, Restorable):
    """As `Dense`, with a grid of windows for cells: (images, 2 + windows, features)."""

    kind = "window grid"
    holds_pooled = True
    slab = 1024

    def forward(self, pixels: Tensor) -> Tensor:
        pooled, windows, _ = self.tower.survey(pixels, windows=True)
        return F.normalize(dense_map(pooled, windows), dim=-1)


class Layered(Encoder, Restorable):
    """Normalised rows: the pooled feature, summaries of inner layers, and `windows` if asked for.

    The result is (images, rows, the widest row's width). Narrower rows end in zeros.
    """

    holds_pooled = True
    slab = 512
    WINDOWS = slice(-(WINDOWS_A_SIDE**2), None)

    def __init__(self, clip: Clip, windows: bool = False) -> None:
        super().__init__(clip)
        self.windows = windows
        self.kind = "inner layers and window grid" if windows else "inner layers"

    def forward(self, pixels: Tensor) -> Tensor:
        pooled, windows, summaries = self.tower.survey(pixels, self.windows)
        parts = [row[:, None] for row in (pooled, *summaries)]
        if self.windows:
            parts.append(windows)
        width = max(part.shape[-1] for part in parts)
        padded = [F.pad(part, (0, width - part.shape[-1])) for part in parts]
        return F.normalize(torch.cat(padded, dim=1), dim=-1)


class Prompted(Encoder, Restorable):
    """Normalised features under image prompts that have been learned and no longer change."""

    def __init__(self, clip: Clip, prompts: Sequence[Tensor]) -> None:
        super().__init__(clip)
        self.prompts = nn.Parameter(torch.stack(list(prompts)).detach(), requires_grad=False)
        content = hashlib.sha256(self.prompts.cpu().numpy().tobytes()).hexdigest()
        self.kind = f"prompted {tuple(self.prompts.shape)} {content}"

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower(pixels, self.prompts.unbind()), dim=-1)


class Pixels(Encoder):
    """While image prompts are being learned, none of it can be computed ahead."""

    kind = "pixels"
    storable = False

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels
