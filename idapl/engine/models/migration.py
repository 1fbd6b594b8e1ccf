"""Reads what earlier releases saved as if it had been saved today."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idapl.backbone.names import name_from_format_1
from idapl.config.defaults import PATHS, SHARED
from idapl.errors import IdaplError
from idapl.methods.registry import method_named

# How format 1 read every image.
_READING = {"INPUT.BIT_DEPTH": 16, "INPUT.COLOUR_PROFILES": False}
# It had none of these, and trained as their defaults do.
LATER_KEYS = (
    "OPTIM.STEPS_PER_SHOT",
    "OPTIM.ADAM_EPS",
    "OPTIM.LR_EVERY",
    "OPTIM.MIN_LR",
    "INPUT.PAD",
)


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
    if "TRAINER.NAME" not in identity or "INPUT.PAD" in identity:
        return identity
    rulings = method_named(identity["TRAINER.NAME"]).overruled(identity)
    kept = {key: value for key, value in identity.items() if key not in {*PATHS, "initial weights"}}
    later = {key: SHARED[key].default for key in LATER_KEYS}
    return later | kept | {key: ruling.value for key, ruling in rulings.items()}


def _upgrade(header: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> None:
    header["settings"] |= _READING
    header["backbone"]["name"] = name_from_format_1(header["backbone"]["name"])
    if images := header["record"].pop("images"):
        digests = bytearray.fromhex("".join(images))
        tensors[f"{prefix}.trained_on"] = torch.frombuffer(digests, dtype=torch.uint8)
