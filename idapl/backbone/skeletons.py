"""The layers of the usual towers, under open_clip's names, so that it need not be imported.

A skeleton only holds tensors until one of our own towers takes them. It has no forward pass.
"""

import re
from typing import Any

import torch
from torch import nn

from idapl.backbone.architectures import Architecture, image_family, image_size

# The settings that a skeleton follows, with open_clip's defaults.
VIT_DEFAULTS = {"layers": 12, "width": 768, "head_width": 64, "mlp_ratio": 4.0, "patch_size": 16}
_TEXT_DEFAULTS: dict[str, Any] = dict.fromkeys(["hf_tokenizer_name", "tokenizer_kwargs"])
_TEXT_DEFAULTS |= {"context_length": 77, "vocab_size": 49408, "width": 512, "heads": 8}
_TEXT_DEFAULTS |= {"layers": 12, "mlp_ratio": 4.0, "norm_kwargs": None, "act_kwargs": None}
_TEXT_DEFAULTS |= {"pool_type": "argmax", "no_causal_mask": False, "proj_bias": False}
_SIGLIP_KEYS = {"image_size", "timm_model_name", "timm_model_pretrained", "timm_pool", "timm_proj"}
_SIGLIP_BASE = re.compile(r"vit_base_patch16_siglip_(224|256|384|512)")


class QuickGELU(nn.Module):
    """Stands for x σ(1.702 x), which our blocks compute in a way of their own."""


class ResidualAttentionBlock(nn.Module):
    """As open_clip's, without layer scales."""

    def __init__(self, width: int, heads: int, ratio: float, gelu: nn.Module, **norm: Any) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width, **norm), nn.LayerNorm(width, **norm)
        self.attn = _holding(
            num_heads=heads,
            in_proj_weight=_empty(3 * width, width),
            in_proj_bias=_empty(3 * width),
            out_proj=nn.Linear(width, width),
        )
        wide = int(width * ratio)
        self.mlp = _holding(c_fc=nn.Linear(width, wide), gelu=gelu, c_proj=nn.Linear(wide, width))


def has_image_skeleton(architecture: Architecture) -> bool:
    """True of plain ViTs, and of SigLIP's B/16."""
    vision, family = architecture["vision_cfg"], image_family(architecture)
    base = family == "siglip" and _SIGLIP_BASE.fullmatch(vision["timm_model_name"])
    return bool(base and set(vision) <= _SIGLIP_KEYS) or family == "vit"


def has_text_skeleton(architecture: Architecture) -> bool:
    """True of CLIP's and SigLIP's text towers."""
    text = architecture.get("text_cfg")
    if text is None or not text.keys() <= _TEXT_DEFAULTS.keys():
        return False
    return text.get("pool_type", "argmax") in ("argmax", "last")


def image_skeleton(architecture: Architecture) -> nn.Module:
    """Of an architecture that `has_image_skeleton`."""
    vision = VIT_DEFAULTS | architecture["vision_cfg"]
    if base := _SIGLIP_BASE.fullmatch(vision.get("timm_model_name", "")):
        return _siglip_base(side=int(base[1]))
    width, patch = vision["width"], vision["patch_size"]
    shape = width, width // vision["head_width"], vision["mlp_ratio"], _gelu(architecture)
    return _holding(
        conv1=nn.Conv2d(3, width, patch, patch, bias=False),
        class_embedding=_empty(width),
        positional_embedding=_empty(1 + (image_size(architecture) // patch) ** 2, width),
        ln_pre=nn.LayerNorm(width),
        transformer=_blocks(vision["layers"], *shape),
        ln_post=nn.LayerNorm(width),
        proj=_empty(width, architecture["embed_dim"]),
    )


def text_skeleton(architecture: Architecture) -> nn.Module:
    """Of an architecture that `has_text_skeleton`."""
    text = _TEXT_DEFAULTS | architecture["text_cfg"]
    width, features, norm = text["width"], architecture["embed_dim"], text["norm_kwargs"] or {}
    gelu = _gelu(architecture, **text["act_kwargs"] or {})
    projection = nn.Linear if text["proj_bias"] else _empty
    return _holding(
        token_embedding=nn.Embedding(text["vocab_size"], width),
        positional_embedding=_empty(text["context_length"], width),
        transformer=_blocks(text["layers"], width, text["heads"], text["mlp_ratio"], gelu, **norm),
        ln_final=nn.LayerNorm(width, **norm),
        text_projection=projection(width, features),
        attn_mask=None if text["no_causal_mask"] else "causal",
        pool_type=text["pool_type"],
        pad_id=0,
        eos_id=None,
        use_pad_mask=False,
    )


def _siglip_base(side: int) -> nn.Module:
    """As timm builds it."""
    width, heads, depth, patch = 768, 12, 12, 16

    def norm() -> nn.Module:
        return nn.LayerNorm(width, eps=1e-6)

    def layers(**outputs: int) -> dict[str, Any]:
        return {name: nn.Linear(width, count * width) for name, count in outputs.items()}

    def mlp() -> nn.Module:
        return _holding(**layers(fc1=4), act=nn.GELU(), fc2=nn.Linear(4 * width, width))

    def block() -> nn.Module:
        attention = _holding(num_heads=heads, **layers(qkv=3, proj=1))
        return _holding(norm1=norm(), attn=attention, norm2=norm(), mlp=mlp())

    pool = {"latent": _empty(1, 1, width), "norm": norm(), "mlp": mlp()}
    trunk = _holding(
        patch_embed=_holding(proj=nn.Conv2d(3, width, patch, patch)),
        pos_embed=_empty(1, (side // patch) ** 2, width),
        blocks=nn.ModuleList(block() for _ in range(depth)),
        norm=norm(),
        attn_pool=_holding(num_heads=heads, **pool, **layers(q=1, kv=2, proj=1)),
    )
    return _holding(trunk=trunk)


def _gelu(architecture: Architecture, **options: Any) -> nn.Module:
    return QuickGELU(**options) if architecture.get("quick_gelu") else nn.GELU(**options)


def _blocks(count: int, *shape: Any, **norm: Any) -> nn.Module:
    blocks = (ResidualAttentionBlock(*shape, **norm) for _ in range(count))
    return _holding(resblocks=nn.ModuleList(blocks))


def _holding(**attributes: Any) -> nn.Module:
    module = nn.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def _empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))
