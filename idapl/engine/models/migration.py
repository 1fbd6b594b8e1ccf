"""Reads what earlier releases saved as if it had been saved today."""

import json
from pathlib import Path
from typing import Any

from torch import Tensor

from idapl.backbone.names import name_from_format_1
from idapl.config.defaults import PATHS, SHARED
from idapl.config.setting import Settings
from idapl.engine.models.trained_on import packed
from idapl.engine.settings.effects import unused_schedule
from idapl.errors import IdaplError
from idapl.methods.registry import method_named

# What format 1 always did, where today's defaults differ.
FORMAT_1_HAD = {
    "INPUT.COLOUR_PROFILES": False,
    "INPUT.FAST_JPEG": False,
    "DATASET.SHOTS_FIRST": False,
}
WARM_UP = "TRAINER.IDAPL.WARMUP_STEPS"  # format 1's default was 100
# It had none of these, and trained as their defaults do.
LATER_KEYS = (
    "OPTIM.STEPS_PER_SHOT",
    "OPTIM.ADAM_EPS",
    "OPTIM.LR_EVERY",
    "OPTIM.MIN_LR",
    "INPUT.PAD",
)


def is_format_1(settings: Settings) -> bool:
    """Of a run's whole settings, or its identity."""
    return "TRAINER.NAME" in settings and not settings.keys() & LATER_KEYS


def from_format_1(
    text: str, tensors: dict[str, Tensor], path: Path
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A model's header and tensors. It has no checksum, so only plain damage can be told."""
    zeroed = any(t.numel() > 1 for t in tensors.values()) and not any(
        map(Tensor.any, tensors.values())
    )
    try:
        header = json.loads(text)
    except ValueError:
        header = None
    if not header or zeroed or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise IdaplError(f"{path} is damaged. Copy it again.")
    tensors = {key.replace("thresholds", ".thresholds"): t for key, t in tensors.items()}
    if "members" not in header:
        _upgrade(header, tensors, "")
        return header, tensors
    header["record"].pop("images")
    for number, member in enumerate(header["members"]):
        _upgrade(member, tensors, f"{number}/")
    return header, tensors


def upgraded_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """A run's identity with the values that were in effect; format 1 kept those asked for."""
    if not is_format_1(identity):
        return identity
    method = method_named(identity["TRAINER.NAME"])
    dropped = {*PATHS, "initial weights", *unused_schedule(identity, identity)}
    kept = {key: value for key, value in identity.items() if key not in dropped}
    later = {key: SHARED[key].default for key in LATER_KEYS}
    later |= {key: own.default for key, own in method.declared_settings.items() if not own.scoring}
    rulings = method.overruled(later | identity)
    upgraded = later | kept | {key: ruling.value for key, ruling in rulings.items()}
    if not warm_up_in(identity):  # its default has changed, which leaves such a run the same
        upgraded.pop(WARM_UP, None)
    return upgraded


def warm_up_in(identity: dict[str, Any]) -> bool:
    """Whether the run had a discriminator, and so read that setting."""
    return bool(identity.get("TRAINER.IDAPL.DISCRIMINATOR"))


def _upgrade(header: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> None:
    header["settings"] |= FORMAT_1_HAD | {"INPUT.BIT_DEPTH": 16}
    header["backbone"]["name"] = name_from_format_1(header["backbone"]["name"])
    if images := header["record"].pop("images"):
        tensors[f"{prefix}.trained_on"] = packed(images)
