"""Runs a reference program from its checkout, as it is, in this process.

In memory only: its download of CLIP is replaced by a local file and, without a GPU, its fixed
CUDA calls and half casts do nothing. `idapl coop` supplies what current torch needs.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import packaging.version
import torch

from idapl.backbone.weights import find_weights


class Program(NamedTuple):
    variable: str  # names its checkout
    name: str  # of the trainer there
    folder: str = ""  # that holds train.py
    # Its own YAML file and its script's settings. Without them, it reads our recipe.
    recipe: str = ""
    settings: tuple = ()
    dassl: str = ""  # a fork of its own
    backbone: str = "ViT-B/16"


_FORK, _ONE_BY_ONE = "Dassl.ProGrad.pytorch", "vit_b16_c16_ep10_batch1"
PROGRAMS = {
    "CoOp": Program("COOP_DIR", "CoOp"),
    "CoCoOp": Program("COOP_DIR", "CoCoOp"),
    "MaPLe": Program("MAPLE_DIR", "MaPLe"),
    "PromptSRC": Program("PROMPTSRC_DIR", "PromptSRC"),
    "CoOpIDAPL": Program("IDAPL_DIR", "CoOp_IDAPL"),
    "KgCoOp": Program(
        "KGCOOP_DIR",
        "KgCoOp",
        "KgCoOp",
        "KgCoOp/vit_b16_ep100_ctxv1",
        ("TRAINER.COOP.W", 8.0),
        _FORK,
    ),
    "ProGrad": Program("PROGRAD_DIR", "ProGrad", "ProGrad.public", "ProGrad/rn50_ep100", (), _FORK),
    "PLOT": Program("PLOT_DIR", "PLOT", "plot-coop", "PLOT/rn50", backbone="RN50"),
    # Its authors published one file, for RN50 alone. CLIP-A-self's hold a copy that runs.
    "CLIPAdapter": Program("VDT_DIR", "CLIP_Adapter", "", f"CLIP_Adapter/{_ONE_BY_ONE}"),
    "CLIPASelf": Program(
        "VDT_DIR",
        "CLIP_Adapter_gpt",
        recipe=f"CLIP_Adapter_gpt/{_ONE_BY_ONE}",
        settings=("TRAINER.CLIP_ADAPTER.WORD_ADAPTER_TYPE", "self_attn"),
    ),
    "RAMT": Program("RAMT_DIR", "MaskTuning", "code", "MASK/vit_b16"),
}
_OF_THE_TASK = ("DATASET.", "SEED")


def checkout_of(trainer):
    folder = os.environ.get(PROGRAMS[trainer].variable) if trainer in PROGRAMS else None
    return Path(folder).resolve() if folder and os.environ.get("DASSL_DIR") else None


def backbone_of(trainer):
    """The one on which a method is compared with its reference program."""
    return PROGRAMS[trainer].backbone if trainer in PROGRAMS else "ViT-B/16"


def save_weights(backbone, path):
    """CLIP's state as a plain file, which the reference programs read as they do OpenAI's."""
    if not path.exists():
        torch.save(find_weights(backbone).tensors, path)
    return path


def build_trainer(trainer, weights, data, settings, changes=()):
    """Its Dassl trainer, on a data set under `data`. It moves this process to a folder there."""
    checkout, theirs = checkout_of(trainer), PROGRAMS[trainer]
    home = checkout / theirs.folder
    dassl = checkout / theirs.dassl if theirs.dassl else Path(os.environ["DASSL_DIR"]).resolve()
    sys.path[:0] = [str(home), str(dassl)]
    from idapl.plugin import adjustments

    if not torch.cuda.is_available():
        adjustments.stay_in_fp32_on_the_cpu()
    adjustments.apply()
    os.chdir(tempfile.mkdtemp(dir=data))  # some read and write beside their working folder
    Path("gpt4_data").symlink_to(Path(data) / "gpt4_data")
    # CLIP-A-self takes `packaging` from a module that setuptools has dropped.
    sys.modules.setdefault("pkg_resources", SimpleNamespace(packaging=packaging))
    program = SimpleNamespace(**runpy.run_path(str(home / "train.py")))
    for name in sys.modules.keys() & {"clip.clip", "trainers.clip_custom"}:
        sys.modules[name]._download = lambda *_: str(weights)
    cfg = program.get_cfg_default()
    program.extend_cfg(cfg)
    if theirs.recipe:
        cfg.merge_from_file(home / f"configs/trainers/{theirs.recipe}.yaml")
        cfg.merge_from_list(theirs.settings)
        settings = {key: settings[key] for key in settings if key.startswith(_OF_THE_TASK)}
    own = {"TRAINER.NAME": theirs.name, "DATASET.ROOT": str(data)}
    own |= {"MODEL.BACKBONE.NAME": theirs.backbone}
    own |= {"TRAINER.COOP.GPT_DATA": str(data)} if trainer == "CoOpIDAPL" else {}
    for key, value in (settings | own).items():
        if key.endswith(".PREC"):
            value = "fp16" if torch.cuda.is_available() else "fp32"
        # The authors' defaults are the paper's values.
        if not key.startswith(("TRAINER.IDAPL.", "DATASET.TRAIN_ON", "DATALOADER.VIEWS")):
            cfg.merge_from_list([key, value])
    cfg.merge_from_list(changes)
    program.set_random_seed(cfg.SEED)
    return program.build_trainer(cfg)
