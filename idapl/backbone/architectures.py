"""Reads open_clip's model configurations: which kinds of tower an architecture has."""

import math
import re
from typing import Any, Literal

from torch import Tensor

from idapl.errors import IdaplError

Architecture = dict[str, Any]  # the `model_cfg` of an open_clip_config.json

_PLAIN_VISION = {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"}
_TIMM_SIZES = {"img_size", "patch_size", "embed_dim", "depth", "num_heads", "mlp_ratio"}
_BLOCK_EXTRAS = {
    *("qk_norm", "scaled_cosine_attn", "scale_heads"),
    *("scale_attn_inner", "scale_attn", "scale_fc"),
}


def checked(architecture: Architecture, name: str) -> Architecture:
    """Refuses the models of open_clip that do not compare square images with texts."""
    vision = architecture.get("vision_cfg")
    if not vision or not text_settings(architecture) or "genlip_cfg" in architecture:
        raise IdaplError(f"{name} does not pair an image tower with a text tower.")
    poolings = vision.get("pool_type"), text_settings(architecture).get("pool_type")
    if "embed_dim" not in architecture or (
        "none" in poolings and not vision.get("attentional_pool")
    ):
        raise IdaplError(f"{name} does not give each image and text one feature of a stated width.")
    if vision.get("timm_model_name") and vision.get("attentional_pool"):
        raise IdaplError(f"{name} pools images outside its image tower, which is not supported.")
    size = vision.get("image_size")
    if isinstance(size, list) and size[0] != size[-1]:
        raise IdaplError(f"{name} takes images of {size[0]} × {size[-1]}; they must be square.")
    return architecture


def image_size(architecture: Architecture) -> int:
    """The side of the images that it was trained on."""
    size = architecture["vision_cfg"].get("image_size", 224)
    return size if isinstance(size, int) else size[0]


def image_family(architecture: Architecture) -> Literal["vit", "resnet", "siglip", "other"]:
    """The first three have fast towers of our own. The others run as open_clip builds them."""
    vision = architecture["vision_cfg"]
    if not vision.get("timm_model_name") and not isinstance(vision.get("layers", 12), int):
        return "resnet"
    if set(vision) <= _PLAIN_VISION:
        return "vit"
    siglip = (
        re.fullmatch(r"vit_\w+_siglip_\d+", vision.get("timm_model_name") or "")
        and (vision.get("timm_pool"), vision.get("timm_proj")) == ("map", "none")
        and set(vision.get("timm_model_kwargs") or {}) <= _TIMM_SIZES
    )
    return "siglip" if siglip else "other"


def text_settings(architecture: Architecture) -> dict[str, Any]:
    """MaMMUT has no text tower apart: its decoder encodes the texts."""
    return architecture.get("text_cfg") or architecture.get("multimodal_cfg") or {}


def has_own_text_tower(architecture: Architecture) -> bool:
    """Whether it is open_clip's transformer with learned positions, which takes learned prompts."""
    text = text_settings(architecture)
    return not text.get("hf_model_name") and text.get("text_arch", "clip") == "clip"


def has_causal_text_tower(architecture: Architecture) -> bool:
    """Whether, in open_clip's own tower, a token attends to the earlier ones only."""
    return "text_cfg" in architecture and not architecture["text_cfg"].get("no_causal_mask")


def has_plain_text_blocks(architecture: Architecture) -> bool:
    """Whether the blocks of open_clip's own tower have no further norms or scales."""
    text = text_settings(architecture)
    custom = text.get("block_type") == "custom" or any(map(text.get, _BLOCK_EXTRAS))
    return not custom and text.get("ls_init_value") is None


def openai_architecture(tensors: dict[str, Tensor]) -> Architecture:
    """OpenAI's files hold no configuration, but the shapes of their tensors imply it."""

    def count(prefix: str) -> int:
        return len({k.removeprefix(prefix).split(".")[0] for k in tensors if k.startswith(prefix)})

    vision: dict[str, Any]
    if "visual.proj" in tensors:
        width, _, patch, _ = tensors["visual.conv1.weight"].shape
        side = math.isqrt(len(tensors["visual.positional_embedding"]) - 1)
        layers = count("visual.transformer.resblocks.")
        vision = {"layers": layers, "width": width, "patch_size": patch, "image_size": side * patch}
    else:
        side = math.isqrt(len(tensors["visual.attnpool.positional_embedding"]) - 1)
        vision = {
            "layers": [count(f"visual.layer{stage}.") for stage in (1, 2, 3, 4)],
            "width": len(tensors["visual.layer1.0.conv1.weight"]),
            "image_size": side * 32,
        }
    length, width = tensors["positional_embedding"].shape
    layers = count("transformer.resblocks.")
    return {
        "embed_dim": tensors["text_projection"].shape[1],
        "quick_gelu": True,
        "vision_cfg": vision,
        "text_cfg": {
            "context_length": length,
            "width": width,
            "heads": width // 64,
            "layers": layers,
        },
    }
