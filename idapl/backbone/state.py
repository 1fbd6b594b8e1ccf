"""A backbone's tensors, sorted by tower, and the fingerprints of their content."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from idapl.backbone.architectures import Architecture
from idapl.backbone.building import empty_text_tower, filled, fitted
from idapl.backbone.skeletons import VIT_DEFAULTS, has_image_skeleton, has_text_skeleton
from idapl.backbone.weights import Weights
from idapl.errors import IdaplError
from idapl.support.files import digest
from idapl.support.store.facts import remembered

_IMAGE = "visual."
_CAPTIONING = ("text_decoder.", "map_viz2txt_kv")  # what CoCa and MaMMUT write captions with
# Settings of an image tower that its tensors imply, or that act in training only.
_IMPLIED = {"image_size", "layers", "width", "patch_size", "mlp_ratio"}
_IDLE = {"patch_dropout", "timm_drop", "timm_drop_path", "timm_model_pretrained"}


class State:
    """Reads and hashes a tower's tensors when they are first wanted, and a file's only once."""

    def __init__(self, name: str, weights: Weights, image_tower: nn.Module) -> None:
        self.name, self.architecture = name, weights.architecture
        self._version, tensors = weights.version, weights.tensors
        if not (has_image_skeleton(self.architecture) and has_text_skeleton(self.architecture)):
            tensors = _converted(tensors, image_tower)
        image, self._text, self._logits = {}, {}, {}
        for key, tensor in tensors.items():
            if key.startswith(_IMAGE):
                image[key.removeprefix(_IMAGE)] = tensor
            elif key in ("logit_scale", "logit_bias"):
                self._logits[key] = tensor
            elif not key.startswith(_CAPTIONING):
                self._text[key.removeprefix("text.")] = tensor
        self.image = fitted(image_tower, image, name)
        if self.architecture.get("init_logit_bias") is None:
            self._logits.pop("logit_bias", None)
        if "logit_scale" not in self._logits:
            raise IdaplError(f"The weights of {name} do not fit its architecture: see logit_scale.")

    @property
    def logit_scale(self) -> float:
        """The factor from cosines to logits."""
        return self._logits["logit_scale"].float().exp().item()

    @property
    def logit_bias(self) -> float:
        """What a model trained with a sigmoid loss adds to each logit; 0 for the others."""
        return self._logits["logit_bias"].item() if "logit_bias" in self._logits else 0.0

    def text_tower(self) -> Any:
        """open_clip's text tower, frozen."""
        tower = empty_text_tower(self.architecture)
        return filled(tower, fitted(tower, self._text, self.name))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of both towers and the logits' constants. Saved models hold it, so it must not change."""

        def text() -> dict[str, Tensor]:
            return fitted(empty_text_tower(self.architecture), self._text, self.name) | self._logits

        hashes = self._hashes("text", text)
        hashes |= {_IMAGE + key: value for key, value in self._image_hashes.items()}
        return digest(self._quick_gelu, [hashes[key] for key in sorted(hashes)])

    @functools.cached_property
    def image_fingerprint(self) -> str:
        """Of the image tower's tensors, and of the settings that say what it does with them."""
        defaults = _vision_defaults(self.architecture)
        settings = {
            key: value
            for key, value in self.architecture["vision_cfg"].items()
            if key not in _IMPLIED | _IDLE and value != defaults.get(key)
        }
        return digest(self._quick_gelu, settings, self._image_hashes)

    @property
    def _quick_gelu(self) -> bool:
        return self.architecture.get("quick_gelu", False)

    @functools.cached_property
    def _image_hashes(self) -> dict[str, str]:
        return self._hashes("image", lambda: self.image)

    def _hashes(self, tower: str, tensors: Callable[[], dict[str, Tensor]]) -> dict[str, str]:
        decisive = tower, self.architecture
        return remembered("weights", self._version, lambda: _hashes(tensors()), *decisive)


def _converted(tensors: dict[str, Tensor], image_tower: nn.Module) -> dict[str, Tensor]:
    """Some models were published in other layouts. Converting reads only the image tower."""
    from open_clip.convert import convert_state_dict  # slow to import
    from open_clip.naflex_convert import convert_naflex_state_dict

    model = SimpleNamespace(visual=image_tower)
    return convert_naflex_state_dict(model, convert_state_dict(model, tensors))


def _vision_defaults(architecture: Architecture) -> dict[str, Any]:
    if has_image_skeleton(architecture):
        return VIT_DEFAULTS
    from open_clip import CLIPVisionCfg  # slow to import

    return dataclasses.asdict(CLIPVisionCfg())


def _hashes(tensors: dict[str, Tensor]) -> dict[str, str]:
    """Of the values in fp32, so that it does not matter how a file stores them."""
    keys = [key for key, tensor in tensors.items() if tensor.is_floating_point()]
    with ThreadPoolExecutor() as pool:
        return dict(zip(keys, pool.map(_hash, (tensors[key] for key in keys)), strict=True))


def _hash(tensor: Tensor) -> str:
    values: Any = tensor.float().flatten().contiguous().numpy()
    return hashlib.sha256(values).hexdigest()
