"""Runs a reference program from its checkout, as it is, in this process.

In memory only: its download of CLIP is replaced by a local file and, without a GPU, its fixed
CUDA calls and half casts do nothing. `idapl coop` supplies what current torch needs.
"""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import torch

from idapl.backbone.weights import find_weights

# By our trainer's name: the variable that names its checkout, and its name there.
PROGRAMS = {
    "CoOp": ("COOP_DIR", "CoOp"),
    "CoCoOp": ("COOP_DIR", "CoCoOp"),
    "MaPLe": ("MAPLE_DIR", "MaPLe"),
    "PromptSRC": ("PROMPTSRC_DIR", "PromptSRC"),
    "CoOpIDAPL": ("IDAPL_DIR", "CoOp_IDAPL"),
}


def checkout_of(trainer):
    folder = os.environ.get(PROGRAMS[trainer][0]) if trainer in PROGRAMS else None
    return Path(folder) if folder and os.environ.get("DASSL_DIR") else None


def save_weights(backbone, path):
    """CLIP's state as a plain file, which the reference programs read as they do OpenAI's."""
    if not path.exists():
        torch.save(find_weights(backbone).tensors, path)
    return path


def build_trainer(trainer, weights, data, settings):
    """Its Dassl trainer, on the data set that `dtd` stands for under `data`."""
    checkout = checkout_of(trainer)
    sys.path[:0] = [str(checkout), os.environ["DASSL_DIR"]]
    from idapl.plugin import adjustments

    if not torch.cuda.is_available():
        adjustments.stay_in_fp32_on_the_cpu()
    adjustments.apply()
    import clip.clip

    clip.clip._download = lambda *_: str(weights)
    program = SimpleNamespace(**runpy.run_path(str(checkout / "train.py")))
    cfg = program.get_cfg_default()
    program.extend_cfg(cfg)
    own = {"TRAINER.NAME": PROGRAMS[trainer][1], "DATASET.ROOT": str(data)}
    own |= {"TRAINER.COOP.GPT_DATA": str(data)} if trainer == "CoOpIDAPL" else {}
    for key, value in (settings | own).items():
        if key.endswith(".PREC"):
            value = "fp16" if torch.cuda.is_available() else "fp32"
        # The authors' defaults are the paper's values.
        if not key.startswith(("TRAINER.IDAPL.", "DATASET.TRAIN_ON", "DATALOADER.VIEWS")):
            cfg.merge_from_list([key, value])
    program.set_random_seed(cfg.SEED)
    return program.build_trainer(cfg)
