"""The data as a method is trained on it, and the checks that come before any work."""

import dataclasses

from idapl.backbone.clip import Clip
from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.data.descriptions import renamed
from idapl.data.sources import with_descriptions
from idapl.engine.evaluation.fairness import for_choosing, require_validation
from idapl.errors import IdaplError
from idapl.methods.registry import method_named


def as_trained(dataset: Dataset, cfg: Config, clip: Clip) -> Dataset:
    """The classes that have training images, with their descriptions and training names.

    Its validation part holds only images that will choose something, and that may.
    """
    method, settings = method_named(cfg.TRAINER.NAME), flatten(cfg)
    present = sorted({label for sample in dataset.train for label in sample.labels})
    if not dataset.multi_label and 0 < len(present) < len(dataset.classes):
        dataset = dataset.only(present)
    if method.learns(settings):
        if not (dataset.train or dataset.captions):
            raise IdaplError(f"{dataset.name} has no training images; it serves evaluation only.")
        if len(dataset.classes) < 2:
            raise IdaplError(f"Training needs two classes or more; {dataset.name} has one.")

    if cfg.DATASET.KNOWN_LABELS < 1 and not dataset.multi_label:
        raise IdaplError(
            f"DATASET.KNOWN_LABELS needs multi-label data, which {dataset.name} is not."
        )

    chooses_epoch = cfg.TEST.FINAL_MODEL == "best_val" and method.takes_steps(settings)
    if chooses_epoch or method.reads_validation:
        dataset = for_choosing(dataset)
    else:
        dataset = dataclasses.replace(dataset, val=())
    if chooses_epoch:
        require_validation(dataset)

    if method.reads_descriptions(settings, training=True):
        dataset = with_descriptions(dataset, cfg, clip.text.readable)
        described = any(category.descriptions for category in dataset.classes)
        if method.takes_steps(settings) and not described:
            dataset = dataset.noting(
                "The classes are known by their names alone. A few sentences about each, given "
                "with --descriptions FILE, can raise the accuracy."
            )
    elif cfg.DATASET.DESCRIPTIONS and not method.reads_descriptions(settings, training=False):
        dataset = dataset.noting(f"With these settings, {cfg.TRAINER.NAME} reads no descriptions.")
    return renamed(dataset, cfg.DATASET.NAMES) if cfg.DATASET.NAMES else dataset
