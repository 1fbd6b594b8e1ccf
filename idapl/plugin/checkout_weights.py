"""Hands a checkout's own trainers the CLIP weights that we have, so that it downloads none."""

import atexit
import functools
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from idapl.backbone.sources import find_source
from idapl.backbone.weights import find_weights
from idapl.engine.settings.resolving import backbone_input, is_boilerplate
from idapl.errors import IdaplError


def lend_weights(name: str) -> bool:
    """Whether the checkout will load this backbone from us. One that only it knows stays its."""
    theirs: Any = sys.modules.get("clip.clip")
    if not hasattr(theirs, "_download"):
        return False
    try:
        architecture = find_source(name).architecture
    except IdaplError:
        if name in theirs._MODELS:
            return False
        raise
    inputs = backbone_input(name)
    colours = all(is_boilerplate(key, inputs[key]) for key in inputs if ".PIXEL_" in key)
    if not (architecture.get("quick_gelu") and colours):
        raise IdaplError(
            f"The checkout's own trainers build OpenAI's CLIP, whose activation or colour "
            f"statistics are not those of {name}. Leave out COOP_DIR to use ours."
        )
    address, download = theirs._MODELS.setdefault(name, name), theirs._download
    theirs._download = lambda url, *more: _as_file(name) if url == address else download(url, *more)
    return True


@functools.cache
def _as_file(name: str) -> str:
    """A plain state dictionary, which the checkouts read as they do OpenAI's file."""
    folder = tempfile.mkdtemp(prefix="idapl-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    torch.save(dict(find_weights(name).tensors), file := Path(folder) / "clip.pt")
    return str(file)
