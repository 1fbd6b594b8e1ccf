"""Keeps a run's output out of its data, where it would be read back as images or as a class."""

import os
from pathlib import Path

from idapl.config.tree import Config
from idapl.data.benchmarks.cards import find_card
from idapl.data.dataset import Dataset
from idapl.data.own.staging import shown
from idapl.errors import IdaplError


def require_apart(cfg: Config, dataset: Dataset | None = None) -> None:
    """Before the data is read, only its own folder is known; after, those that links lead to."""
    name, out = cfg.DATASET.NAME, Path(cfg.OUTPUT_DIR).resolve()
    samples = [*dataset.train, *dataset.val, *dataset.test] if dataset else []
    folders = {folder.resolve() for folder in {sample.path.parent for sample in samples}}
    if find_card(name):
        folders = {Path(os.path.commonpath(folders))} if folders else set()
    elif name and Path(name).is_dir():
        folders.add(Path(name).resolve())
    elif name:  # a table lists its images, so a run may lie beside it
        folders |= {Path(images).resolve() for images in [cfg.DATASET.IMAGES] if images}
        folders -= set(shown(Path(name)).resolve().parents)  # one from memory lies here
    if inside := next((folder for folder in (out, *out.parents) if folder in folders), None):
        raise IdaplError(
            f"{cfg.OUTPUT_DIR} lies inside the data, in {inside}. Choose another output folder."
        )
