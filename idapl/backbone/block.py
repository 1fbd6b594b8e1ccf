"""One frozen transformer block, shared by the text and image towers."""

from collections.abc import Callable
from typing import Any

import torch
from open_clip.transformer import QuickGELU
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from idapl.backbone.linear import FrozenLinear

# Not cuDNN's, which is compiled anew for each shape, and packed rows come in many shapes.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Block(nn.Module):
    """open_clip's residual block. Products run in `dtype`; the residual stream stays fp32."""

    def __init__(self, source: Any, dtype: torch.dtype) -> None:
        super().__init__()
        attention, up, down = source.attn, source.mlp.c_fc, source.mlp.c_proj
        self.heads = attention.num_heads
        self.ln_1, self.ln_2 = source.ln_1, source.ln_2
        self.qkv = FrozenLinear(attention.in_proj_weight, attention.in_proj_bias, dtype)
        self.out = FrozenLinear(attention.out_proj.weight, attention.out_proj.bias, dtype)
        # QuickGELU(x) = SiLU(1.702 x) / 1.702: with the factor in the weights it is one kernel.
        quick = isinstance(source.mlp.gelu, QuickGELU)
        factor = 1.702 if quick else 1.0
        self.mlp = nn.Sequential(
            FrozenLinear(up.weight * factor, up.bias * factor, dtype, silu=quick),
            nn.Identity() if quick else source.mlp.gelu,
            FrozenLinear(down.weight / factor, down.bias, dtype),
        )

    def forward(
        self,
        x: Tensor,
        *,
        mask: Tensor | None = None,
        keep: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """x is (rows, tokens, width). `keep` drops, after attention, tokens that nothing reads."""
        q, k, v = self.qkv(self.ln_1(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        with sdpa_kernel(ATTENTION_KERNELS):
            mixed = F.scaled_dot_product_attention(
                q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), attn_mask=mask
            )
        mixed = mixed.transpose(1, 2).flatten(2)
        if keep:
            x, mixed = keep(x), keep(mixed)
        x = x + self.out(mixed)
        return x + self.mlp(self.ln_2(x))

    def values(self, x: Tensor) -> Tensor:
        """What attention would return if every token attended to itself alone."""
        return self.out(self.qkv(self.ln_1(x)).chunk(3, dim=-1)[2].contiguous()).float()
