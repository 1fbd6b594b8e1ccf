"""A frozen image-text model on one device, in one precision."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from idapl.backbone.architectures import has_own_text_tower, image_family
from idapl.backbone.building import empty_image_tower, filled
from idapl.backbone.description import describe_backbone
from idapl.backbone.image import ResNet, SiglipTransformer, VisionTransformer
from idapl.backbone.layout import Tokens
from idapl.backbone.names import absolute_name
from idapl.backbone.other_image import OtherImageTower
from idapl.backbone.sources import find_source
from idapl.backbone.state import State
from idapl.backbone.text import OtherTextTower, OwnTextTower, TextTower
from idapl.backbone.tokenizer import load_tokenizer
from idapl.backbone.weights import read_weights
from idapl.support.files import digest
from idapl.support.store.features import Store

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

ImageTower = VisionTransformer | ResNet | SiglipTransformer | OtherImageTower
_IMAGE_TOWERS: dict[str, type[ImageTower]] = {
    "vit": VisionTransformer,
    "resnet": ResNet,
    "siglip": SiglipTransformer,
    "other": OtherImageTower,
}


class Clip:
    """Any of open_clip's image-text models. Its text tower is built when it is first used."""

    def __init__(self, name: str, device: str, precision: str) -> None:
        self.name, self.description = absolute_name(name), describe_backbone(name)
        self.device, self.precision = torch.device(device), precision
        _keep_freed_memory()
        self._source = find_source(self.name)
        architecture = self._source.architecture
        with torch.inference_mode(False):  # later callers may want gradients through the towers
            visual = empty_image_tower(architecture)
            self._state = state = State(self.name, read_weights(self._source), visual)
            tower = _IMAGE_TOWERS[image_family(architecture)]
            self.image: ImageTower = tower(filled(visual, state.image), DTYPES[precision])
            self.image.to(device)
        self.logit_scale, self.logit_bias = state.logit_scale, state.logit_bias
        self.feature_width: int = architecture["embed_dim"]

    @functools.cached_property
    def text(self) -> TextTower:
        """The text tower, with its tokenizer."""
        tower = OwnTextTower if has_own_text_tower(self._state.architecture) else OtherTextTower
        with torch.inference_mode(False):
            source, tokenizer = self._state.text_tower(), load_tokenizer(self._source)
            return tower(source, tokenizer, DTYPES[self.precision]).to(self.device)

    def text_features(self, texts: Sequence[Tokens]) -> Tensor:
        """`text.encode`, stored. Neighbours change the rounding, so a list is one entry."""
        store, name = Store(self.fingerprint, self.precision, "texts"), digest(texts)
        if not (found := store.get([name])):
            store.put(found := {name: self.text.encode(texts).cpu()})
        return found[name].to(self.device)

    @property
    def fingerprint(self) -> str:
        """Of all the weights, wherever they came from."""
        return self._state.fingerprint

    @property
    def image_fingerprint(self) -> str:
        """Of the image tower alone. It reads nothing of the text tower."""
        return self._state.image_fingerprint

    @property
    def batch_size(self) -> int:
        """Images to encode at once: few stay within a CPU's caches, many keep a GPU busy."""
        return 4 if self.device.type == "cpu" else 128


def _keep_freed_memory() -> None:
    """glibc gives activations back to the system after each layer, and faults them in again.

    Having freed one block of up to 32 MiB, it keeps twice as much: see M_MMAP_THRESHOLD in
    mallopt(3). That is a sixth of the time of encoding on a CPU.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


@functools.lru_cache(maxsize=2)  # the runs of one process share it; an ensemble needs two
def load_clip(name: str, device: str = "cpu", precision: str = "fp32") -> Clip:
    """The backbone of that name, downloaded if need be."""
    return Clip(name, device, precision)
