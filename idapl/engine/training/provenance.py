"""What a run records about how it was made."""

import dataclasses
import json
import platform
import sys
from importlib.metadata import version
from typing import Any

import torch

import idapl
from idapl.backbone.clip import Clip
from idapl.config.defaults import INCIDENTAL
from idapl.config.tree import flatten
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digests
from idapl.engine.configuration import changes_from_recipe
from idapl.engine.models.model import Model
from idapl.engine.training.feed import Feed
from idapl.methods.method import Method
from idapl.support.files import digest


def run_identity(method: Method, dataset: Dataset, feed: Feed) -> dict[str, Any]:
    """All that decides the learned tensors. Two runs are the same run if this is equal."""
    cfg = method.cfg
    ignored = INCIDENTAL | set(method.scoring_keys)
    identity = {key: value for key, value in flatten(cfg).items() if key not in ignored} | {
        "weights": method.clip.fingerprint,
        "precision": method.clip.precision,
        "classes or descriptions": digest([dataclasses.astuple(c) for c in method.classes]),
        "training data": digest(
            feed.contents, [i.labels for i in dataset.captions or dataset.train]
        ),
    }
    if cfg.MODEL.INIT_WEIGHTS:
        identity["initial weights"] = Model(method).fingerprint()
    if cfg.TEST.FINAL_MODEL == "best_val":
        images = content_digests([sample.path for sample in dataset.val], dataset.as_displayed)
        identity["validation data"] = digest(images, [sample.labels for sample in dataset.val])
    return json.loads(json.dumps(identity))  # as it reads back from a file


def training_record(method: Method, dataset: Dataset, feed: Feed) -> dict[str, Any]:
    cfg = method.cfg
    parameters = {key: p for key, p in method.named_parameters() if p.requires_grad}
    learns = bool(parameters)
    return {
        "method": cfg.TRAINER.NAME,
        "backbone": cfg.MODEL.BACKBONE.NAME,
        "dataset": dataset.name,
        "classes": cfg.DATASET.SUBSAMPLE_CLASSES,
        "official_split": dataset.official,
        "seed": cfg.SEED,
        "shots": cfg.DATASET.NUM_SHOTS,
        "views": feed.views if learns else None,
        "changes": {
            k: v for k, v in changes_from_recipe(cfg).items() if k not in method.scoring_keys
        },
        "examples": len(feed.targets) if learns else 0,
        "parameters": sum(parameters[key].numel() for key in parameters.keys() & method.learned()),
        "extra_resources": [
            *["class descriptions"] * any(category.descriptions for category in method.classes),
            *["captions"] * bool(dataset.captions),
            *["replacement class names"] * bool(cfg.DATASET.NAMES),
            *["validation images"] * (cfg.TEST.FINAL_MODEL == "best_val"),
            *["initial weights"] * bool(cfg.MODEL.INIT_WEIGHTS),
        ],
        "environment": environment(method.clip),
        "images": {  # the shot list: the start of each image's digest, and its file
            content[:16]: "/".join(sample.path.parts[-3:])
            for sample, content in zip(dataset.train, feed.contents, strict=False)
        },
    }


def environment(clip: Clip) -> dict[str, Any]:
    cuda = clip.device.type == "cuda"
    return {
        "idapl": idapl.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "torchvision", "open_clip_torch", "pillow")},
        "device": torch.cuda.get_device_name()
        if cuda
        else f"CPU, {torch.get_num_threads()} threads",
        "precision": clip.precision,
    }


def peak_memory_mib(device: torch.device) -> float | None:
    """Of the GPU, or else of the whole process so far. Windows does not tell."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    if sys.platform == "win32":
        return None
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
