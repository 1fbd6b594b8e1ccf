"""Models and a run's folder as release 0.1.0 saved them, and the inputs that they were made from.

`predictions.json` holds what that release predicted for `picture(0)`, under the trained classes
and under `MIXED`.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from tests.support import TINY_VIT, random_clip

FOLDER = Path(__file__).parent
MIXED = ["yak", "gnu", "red fox"]


def write_backbone(folder):
    """The tiny CLIP, with weights that no library's version can change."""
    state = {}
    for name, tensor in random_clip(TINY_VIT).state_dict().items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.1, 0.1, tensor.shape)
        level = 3 if name == "logit_scale" else int("ln_" in name and name.endswith("weight"))
        state[name] = torch.tensor(level + noise, dtype=torch.float32)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_VIT}))
    safetensors.torch.save_file(state, folder / "open_clip_model.safetensors")
    return str(folder)
