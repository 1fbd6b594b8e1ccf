"""`model.safetensors`: the learned tensors, and a header with all else that predicting needs."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from idapl.categories import Category
from idapl.config.tree import flatten
from idapl.engine.configuration import Settings, configure, preprocessing
from idapl.engine.models.ensemble import Ensemble
from idapl.engine.models.model import Model, build_method, load_learned
from idapl.errors import IdaplError
from idapl.support.files import write_atomically

FORMAT = 1
MODEL_FILE = "model.safetensors"
_LOCAL = ("OUTPUT_DIR", "RESUME", "USE_CUDA", "DATASET.ROOT")  # true of one machine only

Scoring = Model | Ensemble


def save_model(model: Scoring, path: Path) -> None:
    header, tensors = _taken_apart(model)
    tensors = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    metadata = {"format": str(FORMAT), "idapl": json.dumps(header)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load_model(path: Path, overrides: Settings | None = None) -> Scoring:
    """`path` is a run's folder or its model file."""
    path = path / MODEL_FILE if path.is_dir() else path
    header = read_header(path)
    return _put_together(header, safetensors.torch.load_file(path), overrides or {}, path)


def read_header(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise IdaplError(f"No model at {path}. Train it first, or repeat the command to finish it.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        version, header = int(metadata["format"]), json.loads(metadata["idapl"])
    except (safetensors.SafetensorError, KeyError, ValueError):
        raise IdaplError(f"{path} is damaged, or is not a model saved by idapl.") from None
    if version > FORMAT:
        raise IdaplError(f"{path} has format {version}, which needs a newer release of idapl.")
    return header


def portable_settings(model: Scoring) -> dict[str, Any]:
    return {key: value for key, value in flatten(model.cfg).items() if key not in _LOCAL}


def _taken_apart(model: Scoring) -> tuple[dict[str, Any], dict[str, Tensor]]:
    header: dict[str, Any] = {"record": model.record}
    tensors = {} if model.thresholds is None else {"thresholds": model.thresholds}
    if isinstance(model, Ensemble):
        header |= {"weight": model.weight, "ranges": model.ranges, "members": []}
        for number, member in enumerate(model.members):
            inner_header, inner_tensors = _taken_apart(member)
            header["members"].append(inner_header)
            tensors |= {f"{number}/{key}": tensor for key, tensor in inner_tensors.items()}
        return header, tensors
    clip = model.method.clip
    header |= {
        "method": model.cfg.TRAINER.NAME,
        "settings": portable_settings(model),
        "backbone": {"name": clip.name, "fingerprint": clip.fingerprint},
        "preprocessing": dataclasses.asdict(preprocessing(model.cfg, clip)),
        "classes": [dataclasses.asdict(category) for category in model.classes],
    }
    return header, tensors | model.method.learned()


def _put_together(
    header: dict[str, Any], tensors: dict[str, Tensor], overrides: Settings, path: Path
) -> Scoring:
    thresholds = tensors.pop("thresholds", None)
    if "members" in header:
        members: list[Any] = []
        for number, inner in enumerate(header["members"]):
            own = {key[2:]: value for key, value in tensors.items() if key[:2] == f"{number}/"}
            members.append(_put_together(inner, own, overrides, path))
        return Ensemble(members, header["weight"], header["ranges"], header["record"], thresholds)
    classes = [
        Category(**c | {"descriptions": tuple(c["descriptions"])}) for c in header["classes"]
    ]
    method = build_method(configure(header["settings"], overrides), classes)
    if method.clip.fingerprint != header["backbone"]["fingerprint"]:
        raise IdaplError(
            f"{path} was trained on the weights of {header['backbone']['name']}; those found under "
            f"{method.clip.name} differ."
        )
    load_learned(method, tensors, path)
    return Model(method, header["record"], thresholds)
