"""What a backbone expects of images and what it can do, known before any weights are read."""

import enum
import functools
from collections.abc import Iterable
from dataclasses import dataclass

from idapl.backbone import architectures, catalogue
from idapl.backbone.sources import find_source
from idapl.errors import IdaplError


class Capability(enum.Enum):
    """Something that a method may need beyond frozen features, which every backbone gives."""

    TEXT_PROMPTS = "learned text prompts"
    DEEP_PROMPTS = "deep prompts in both towers"
    REGIONS = "region features"
    TUNED_TOWERS = "towers that can be tuned"


_OFFERED_BY = {
    Capability.TEXT_PROMPTS: "a text tower of open_clip's own, such as that of ViT-B/16 or "
    "ViT-B-16-SigLIP2:webli",
    Capability.DEEP_PROMPTS: "a plain ViT with a causal text tower, such as ViT-B/16 or "
    "ViT-L-14:laion2b_s32b_b82k",
    Capability.REGIONS: "a backbone such as RN50, ViT-B/16 or ViT-B-16-SigLIP2:webli",
    Capability.TUNED_TOWERS: "a plain transformer in both towers, such as ViT-B/16 or "
    "ViT-B-16-SigLIP2:webli",
}


@dataclass(frozen=True)
class BackboneDescription:
    """A backbone's own preprocessing, and its capabilities."""

    name: str
    image_size: int
    resizable: bool  # the image tower also takes other sizes, and resizes its positions for them
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str  # bicubic or bilinear
    resize_mode: str  # shortest (then crop), squash, or longest (then pad with black)
    capabilities: frozenset[Capability]

    def require(self, capabilities: Iterable[Capability], method_name: str) -> None:
        """Refuses a method that needs what this backbone lacks, and names what would work."""
        lacking = set(capabilities) - self.capabilities
        for capability in (Capability.DEEP_PROMPTS, *Capability):  # the narrowest advice first
            if capability in lacking:
                raise IdaplError(
                    f"{method_name} needs {capability.value}, which {self.name} does not offer. "
                    f"Choose {_OFFERED_BY[capability]}, or a method on frozen features, such as "
                    "ZeroshotCLIP."
                )


@functools.cache
def describe_backbone(name: str) -> BackboneDescription:
    """Downloads and loads no weights. For an `hf-hub:` name it may fetch the configuration."""
    source = find_source(name)
    architecture, constants = source.architecture, catalogue.part("constants")
    image = architectures.image_family(architecture)
    capabilities = {Capability.REGIONS}
    if architectures.has_own_text_tower(architecture):
        capabilities.add(Capability.TEXT_PROMPTS)
        if image == "vit" and architectures.has_causal_text_tower(architecture):
            capabilities.add(Capability.DEEP_PROMPTS)
        if image in ("vit", "siglip") and architectures.has_plain_text_blocks(architecture):
            capabilities.add(Capability.TUNED_TOWERS)
    given = {key: value for key, value in source.preprocessing.items() if value is not None}
    return BackboneDescription(
        name=name,
        image_size=architectures.image_size(architecture),
        resizable=image != "other",
        mean=_per_channel(given.get("mean", constants.OPENAI_DATASET_MEAN)),
        std=_per_channel(given.get("std", constants.OPENAI_DATASET_STD)),
        # open_clip tests with bicubic where training drew the kind at random.
        interpolation="bilinear" if given.get("interpolation") == "bilinear" else "bicubic",
        resize_mode=given.get("resize_mode", "shortest"),
        capabilities=frozenset(capabilities),
    )


def _per_channel(value: float | Iterable[float]) -> tuple[float, ...]:
    return tuple(map(float, value)) if isinstance(value, Iterable) else (float(value),) * 3
