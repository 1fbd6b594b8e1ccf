"""What tells one training from another, so that a folder is never taken over by a different run."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch

from idapl.config.defaults import INCIDENTAL
from idapl.config.tree import flatten
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digests
from idapl.engine.models.migration import upgraded_identity
from idapl.engine.models.model import Model
from idapl.engine.models.saving import MODEL_FILE, read_model
from idapl.engine.run_folder import CHECKPOINT_FILE, read_results, require_same
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import without_folders
from idapl.engine.settings.testing import file_keys, scoring_keys
from idapl.engine.training.checkpoint import read_checkpoint
from idapl.engine.training.feed import Feed
from idapl.errors import IdaplError
from idapl.methods.registry import source_of
from idapl.support.files import digest, file_digest
from idapl.support.tensors import tensor_digests


def run_identity(model: Model, dataset: Dataset, feed: Feed) -> dict[str, Any]:
    """All that decides the learned tensors. Two runs are the same run if this is equal."""
    cfg, examples = model.cfg, dataset.captions or dataset.train
    ignored = INCIDENTAL | scoring_keys(cfg.TRAINER.NAME)
    identity = {key: value for key, value in flatten(cfg).items() if key not in ignored} | {
        "weights": model.clip.fingerprint,
        "precision": model.clip.precision,
        "classes or descriptions": digest([dataclasses.astuple(c) for c in model.classes]),
        "training data": digest(feed.contents, [example.labels for example in examples]),
    }
    for key in file_keys(cfg.TRAINER.NAME) & identity.keys():
        path = Path(identity[key])
        identity[key] = file_digest(path) if path.is_file() else path.name
    images = content_digests([sample.path for sample in dataset.val], dataset.as_displayed)
    optional = {
        "initial tensors": cfg.MODEL.INIT_WEIGHTS
        and digest(tensor_digests(model.method.learned())),
        "validation data": images and digest(images, [sample.labels for sample in dataset.val]),
        "method source": source_of(cfg.TRAINER.NAME),
    }
    # As it reads back from a file.
    return json.loads(json.dumps(identity | {key: value or "" for key, value in optional.items()}))


def other_run_in(folder: Path, model: Model) -> str:
    """How the folder's run differs from this model's; empty if it holds that one, or none."""
    identity = model.record["identity"]
    try:
        if (folder / MODEL_FILE).exists():
            _require_same_model(folder, read_model(folder / MODEL_FILE)[0], model)
        elif results := read_results(folder):
            require_same_run(folder, results.training, identity)
        elif (folder / CHECKPOINT_FILE).exists():
            state = read_checkpoint(folder / CHECKPOINT_FILE, torch.device("cpu"))
            require_same_run(folder, state, identity)
    except IdaplError as error:
        return str(error)
    return ""


def _require_same_model(folder: Path, header: dict[str, Any], model: Model) -> None:
    """A saved model also fixes how it scores."""
    if "members" in header:
        raise IdaplError(f"{folder} holds an ensemble. Choose another output folder.")
    require_same_run(folder, header["record"], model.record["identity"])
    name = model.cfg.TRAINER.NAME
    saved, wanted = (
        without_folders({key: flatten(cfg)[key] for key in scoring_keys(name)})
        for cfg in (configure(header["settings"]), model.cfg)
    )
    require_same(folder, saved, wanted)


def require_same_run(folder: Path, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """`stored` is a training record or a checkpoint, of any release."""
    require_same(folder, upgraded_identity(stored.get("identity", {"origin": ""})), identity)
