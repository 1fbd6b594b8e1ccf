"""Masked image towers: twins in which some weights count as zero. The frozen ones never change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.linear import FrozenLinear
from idapl.backbone.restorable import Restorable
from idapl.backbone.tuning import twin
from idapl.support.files import digest
from idapl.support.tensors import tensor_digests


def maskable(tower: Any) -> list[FrozenLinear]:
    """The patch embedding, and then each block's two attention layers. It needs `TUNED_TOWERS`."""
    return [tower.embed, *(layer for block in tower.blocks for layer in (block.qkv, block.out))]


def learning_masks(tower: nn.Module, scores: Sequence[Tensor], threshold: float) -> nn.Module:
    """A twin for one step. It keeps the weights whose scores are now above the threshold.

    The gradient of each binary mask passes straight through to its scores.
    """
    pairs = zip(maskable(tower), scores, strict=True)
    return _with_layers(tower, [_LearningLinear(layer, own, threshold) for layer, own in pairs])


def packed_bits(masks: Sequence[Tensor]) -> Tensor:
    """One mask for each `maskable` layer, end to end and eight weights to a byte."""
    return torch.from_numpy(np.packbits(torch.cat([mask.flatten() for mask in masks]).cpu()))


class Masked(Encoder, Restorable):
    """Normalised features under masks that have been learned and no longer change."""

    def __init__(self, clip: Clip, bits: Tensor) -> None:
        super().__init__(clip)
        self.bits, layers = bits, maskable(self.tower)
        sizes = [layer.weight.numel() for layer in layers]
        kept = torch.from_numpy(np.unpackbits(bits.numpy(), count=sum(sizes))).to(clip.device)
        pairs = zip(layers, kept.split(sizes), strict=True)
        self.tower = _with_layers(self.tower, [_masked(layer, mask) for layer, mask in pairs])
        self.kind = f"masked {digest(tensor_digests({'bits': bits}))}"

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.tower(pixels), dim=-1)


def _masked(layer: FrozenLinear, mask: Tensor) -> FrozenLinear:
    return FrozenLinear(layer.weight * mask.view_as(layer.weight), layer.bias, layer.weight.dtype)


def _with_layers(tower: Any, layers: Sequence[nn.Module]) -> nn.Module:
    """`layers` stand in for the `maskable` ones."""
    triples = zip(tower.blocks, layers[1::2], layers[2::2], strict=True)
    blocks = nn.ModuleList(twin(block, qkv=qkv, out=out) for block, qkv, out in triples)
    return twin(tower, embed=layers[0], blocks=blocks)


class _LearningLinear(nn.Module):
    def __init__(self, frozen: FrozenLinear, scores: Tensor, threshold: float) -> None:
        super().__init__()
        self.masked = _masked(frozen, scores > threshold)
        self.carrier = scores * frozen.weight  # takes the masked weight's gradient to the scores

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.masked.weight.dtype)
        return _WeightGradient.apply(self.masked(x), x.detach(), self.carrier)


class _WeightGradient(torch.autograd.Function):
    """Passes on y = x Wᵀ + b, and gives `carrier` the gradient that W would get."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, x: Tensor, carrier: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        [x] = ctx.saved_tensors
        return grad, None, (grad.flatten(0, -2).T @ x.flatten(0, -2)).float()
