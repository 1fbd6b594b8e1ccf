"""One frozen transformer block, shared by the text and image towers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from idapl.backbone.as_built import AsBuilt
from idapl.backbone.linear import FrozenLinear, frozen, widened

# Not cuDNN's, which is compiled anew for each shape, and packed rows come in many shapes.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

Keep = Callable[[Tensor], Tensor]


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Attention with several heads. The inputs and the result are (rows, tokens, width)."""
    dtype = q.dtype
    q, k, v = (widened(part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in (q, k, v))
    with sdpa_kernel(ATTENTION_KERNELS):
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
    return mixed.to(dtype).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """The plain residual block. Products run in their weights' precision; the stream stays fp32."""

    def __init__(
        self,
        heads: int,
        ln_1: nn.Module,
        qkv: FrozenLinear,
        out: FrozenLinear,
        ln_2: nn.Module,
        mlp: nn.Sequential,
    ) -> None:
        super().__init__()
        self.heads, self.ln_1, self.qkv, self.out = heads, ln_1, qkv, out
        self.ln_2, self.mlp = ln_2, mlp

    def forward(self, x: Tensor, *, mask: Tensor | None = None, keep: Keep | None = None) -> Tensor:
        """x is (rows, tokens, width). `keep` drops, after attention, tokens that nothing reads."""
        q, k, v = self.qkv(self.ln_1(x)).unflatten(-1, (3, -1)).unbind(2)
        mixed = attend(q, k, v, self.heads, mask)
        if keep:
            x, mixed = keep(x), keep(mixed)
        x = x + self.out(mixed)
        return x + self.mlp(self.ln_2(x))

    def values(self, x: Tensor) -> Tensor:
        """What attention would return if every token attended to itself alone."""
        return self.out(self.qkv(self.ln_1(x)).chunk(3, dim=-1)[2].contiguous()).float()


class OtherBlock(AsBuilt):
    """A block of open_clip with further norms or scales, called as a `Block` is."""

    def forward(self, x: Tensor, *, mask: Tensor | None = None, keep: Keep | None = None) -> Tensor:
        with self.in_precision():
            x = self.source(x, attn_mask=mask).float()
        return keep(x) if keep else x


def open_clip_block(source: Any, dtype: torch.dtype) -> Block | OtherBlock:
    """Our own block in place of the plain kind."""
    # Classes are told by name, since open_clip may not have been imported.
    scaled = not isinstance(getattr(source, "ls_1", nn.Identity()), nn.Identity)
    if scaled or type(source).__name__ != "ResidualAttentionBlock":
        return OtherBlock(source, dtype)
    attention, mlp = source.attn, source.mlp
    return Block(
        attention.num_heads,
        source.ln_1,
        FrozenLinear(attention.in_proj_weight, attention.in_proj_bias, dtype),
        frozen(attention.out_proj, dtype),
        source.ln_2,
        frozen_mlp(mlp.c_fc, mlp.gelu, mlp.c_proj, dtype),
    )


def timm_block(source: Any, dtype: torch.dtype) -> Block:
    """Our own block in place of timm's plain kind."""
    attention, mlp = source.attn, source.mlp
    return Block(
        attention.num_heads,
        source.norm1,
        frozen(attention.qkv, dtype),
        frozen(attention.proj, dtype),
        source.norm2,
        frozen_mlp(mlp.fc1, mlp.act, mlp.fc2, dtype),
    )


def frozen_mlp(
    up: nn.Linear, activation: nn.Module, down: nn.Linear, dtype: torch.dtype
) -> nn.Sequential:
    """Two frozen products with an activation between them."""
    if type(activation).__name__ != "QuickGELU":
        return nn.Sequential(frozen(up, dtype), activation, frozen(down, dtype))
    # QuickGELU(x) = SiLU(1.702 x) / 1.702: with the factor in the weights it is one kernel.
    factor = 1.702
    return nn.Sequential(
        FrozenLinear(up.weight * factor, up.bias * factor, dtype, silu=True),
        FrozenLinear(down.weight / factor, down.bias, dtype),
    )
