"""What a run records about how it was made."""

import platform
from importlib.metadata import version
from typing import Any

import idapl
from idapl.backbone.names import without_directories
from idapl.data.dataset import Dataset
from idapl.engine.device import device_name
from idapl.engine.models.model import Model
from idapl.engine.models.trained_on import shortened
from idapl.engine.settings.resolving import changes_from_recipe
from idapl.engine.settings.testing import scoring_keys
from idapl.engine.training.feed import Feed
from idapl.engine.training.identity import run_identity

_LIBRARIES = ("torch", "torchvision", "open_clip_torch", "pillow")


def training_record(model: Model, dataset: Dataset, feed: Feed) -> dict[str, Any]:
    """What is known before the first step. It goes into the model, so holds no path."""
    cfg = model.cfg
    learns = model.method.learns(model.method.settings)
    augmented = any(name.startswith("random") for name in cfg.INPUT.TRANSFORMS)
    changes = changes_from_recipe(cfg, own_data=dataset.as_displayed)
    resources = {
        "class descriptions": any(category.descriptions for category in model.classes),
        "captions": dataset.captions,
        "replacement class names": cfg.DATASET.NAMES,
        "validation images": dataset.val,
        "initial weights": cfg.MODEL.INIT_WEIGHTS,
    }
    return {
        "method": cfg.TRAINER.NAME,
        "backbone": without_directories(cfg.MODEL.BACKBONE.NAME),
        "dataset": dataset.name,
        "classes": cfg.DATASET.SUBSAMPLE_CLASSES,
        "official_split": dataset.official,
        "seed": cfg.SEED,
        "shots": cfg.DATASET.NUM_SHOTS,
        "views": feed.views if learns and augmented else None,
        "changes": {k: v for k, v in changes.items() if k not in scoring_keys(cfg.TRAINER.NAME)},
        "examples": len(feed.targets) if learns else 0,
        "extra_resources": [name for name, used in resources.items() if used],
        "environment": environment(str(model.clip.device), model.clip.precision),
        "identity": run_identity(model, dataset, feed),
    }


def shot_list(dataset: Dataset, feed: Feed) -> dict[str, str]:
    """The start of each training image's digest, and its file."""
    return {
        shortened(content): "/".join(sample.path.parts[-3:])
        for sample, content in zip(dataset.train, feed.contents, strict=False)
    }


def environment(device: str, precision: str) -> dict[str, Any]:
    """The versions and the hardware of this run."""
    return {
        "idapl": idapl.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
        "device": device_name(device),
        "precision": precision,
    }
