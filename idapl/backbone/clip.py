"""A frozen CLIP on one device, in one precision."""

import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import open_clip
import torch
from torch import Tensor, nn

from idapl.backbone.description import BackboneDescription, describe_backbone
from idapl.backbone.image import ImageTower, ResNet, VisionTransformer
from idapl.backbone.names import absolute_name
from idapl.backbone.text import TextTower
from idapl.backbone.weights import Weights, find_weights
from idapl.errors import IdaplError
from idapl.support.files import digest

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_PLAIN_MODEL = {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"}
_PLAIN_TEXT = {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"}
_PLAIN_VISION = {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"}


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    fingerprint: str  # of the weights, wherever they came from
    image_fingerprint: str
    description: BackboneDescription
    text: TextTower
    image: VisionTransformer | ResNet | ImageTower
    logit_scale: float
    logit_bias: float
    feature_width: int
    device: torch.device
    precision: str

    @property
    def batch_size(self) -> int:
        """Images to encode at once: few stay within a CPU's caches, many keep a GPU busy."""
        return 4 if self.device.type == "cpu" else 128


@functools.lru_cache(maxsize=2)  # the runs of one process share it; an ensemble needs two
def load_clip(name: str, device: str = "cpu", precision: str = "fp32") -> Clip:
    weights = find_weights(name)
    if (
        set(weights.architecture) - _PLAIN_MODEL
        or set(weights.architecture["text_cfg"]) - _PLAIN_TEXT
    ):
        raise IdaplError(f"The text tower of {name} is not supported: it differs from CLIP's.")
    model = _build(name, weights)
    vision, dtype = weights.architecture["vision_cfg"], DTYPES[precision]
    fingerprint = _fingerprint(model, weights.architecture.get("quick_gelu", False))
    image: VisionTransformer | ResNet | ImageTower
    if not set(vision) <= _PLAIN_VISION:
        image = ImageTower(model.visual)
    elif isinstance(vision["layers"], int):
        image = VisionTransformer(model.visual, dtype)
    else:
        image = ResNet(model.visual, dtype)
    return Clip(
        name=absolute_name(name),
        fingerprint=fingerprint,
        image_fingerprint=_fingerprint(model.visual, weights.architecture.get("quick_gelu", False)),
        text=TextTower(model, dtype).to(device),
        image=image.to(device),
        logit_scale=model.logit_scale.exp().item(),
        feature_width=model.embed_dim,
        logit_bias=0.0,
        description=describe_backbone(name),
        device=torch.device(device),
        precision=precision,
    )


def _build(name: str, weights: Weights) -> Any:
    # On the meta device no time goes into random weights. Other towers may compute buffers.
    plain = set(weights.architecture["vision_cfg"]) <= _PLAIN_VISION
    with torch.device("meta" if plain else "cpu"):
        model = open_clip.CLIP(**weights.architecture).requires_grad_(False).eval()
    state = {}
    for key, expected in model.state_dict().items():
        if key not in weights.tensors or weights.tensors[key].shape != expected.shape:
            raise IdaplError(f"The weights of {name} do not fit its architecture: see {key}.")
        state[key] = weights.tensors[key].to(expected.dtype)
    if extra := [key for key in weights.tensors if key.endswith(".weight") and key not in state]:
        raise IdaplError(f"The weights of {name} do not fit its architecture: see {extra[0]}.")
    model.load_state_dict(state, assign=True)
    return model


def _fingerprint(model: nn.Module, quick_gelu: bool) -> str:
    def of(tensor: Tensor) -> str:
        return hashlib.sha256(tensor.flatten().numpy()).hexdigest()  # type: ignore[arg-type]

    tensors = [t for _, t in sorted(model.state_dict().items()) if t.is_floating_point()]
    with ThreadPoolExecutor() as pool:
        return digest(quick_gelu, list(pool.map(of, tensors)))
