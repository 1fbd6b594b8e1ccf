"""`model.safetensors`: the learned tensors, and a header with all else that predicting needs.

The file is made to be shared, so it names no folder and no image.
"""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from idapl.backbone.names import is_local, without_directories
from idapl.categories import Category, Renamed
from idapl.config.setting import Settings
from idapl.config.tree import flatten
from idapl.engine.models import whereabouts
from idapl.engine.models.cross_validated import CrossValidated
from idapl.engine.models.ensemble import Ensemble
from idapl.engine.models.migration import from_format_1
from idapl.engine.models.model import Model, Saved
from idapl.engine.models.predictor import Predictor
from idapl.engine.models.trained_on import packed, unpacked
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import without_folders
from idapl.errors import IdaplError
from idapl.methods.registry import HOW_TO_SUPPLY, methods
from idapl.support.files import digest, write_atomically
from idapl.support.tensors import tensor_digests

FORMAT = 2
MODEL_FILE = "model.safetensors"
# True of one machine only.
_LOCAL = ("OUTPUT_DIR", "RESUME", "USE_CUDA", "MODEL.DEVICE", "DATASET.ROOT")

Scoring = Model | Ensemble
# No tensor of a method has a name that starts with a full stop, so those are the engine's.
Tensors = dict[str, Tensor]


def save_model(model: Scoring, path: Path) -> None:
    """Writes the file whole or not at all, with a checksum of all that it holds."""
    header, tensors = _taken_apart(model)
    tensors = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    text = json.dumps(header)
    metadata = {"format": str(FORMAT), "idapl": text, "checksum": _checksum(text, tensors)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))
    for member in model.members:
        whereabouts.remember(member.clip, path)


def load_model(path: Path, changes: Settings | None = None) -> Scoring:
    """Opens a run's folder or its model file, under these changes to its scoring settings."""
    path = path / MODEL_FILE if path.is_dir() else path
    moved = (changes or {}).get("MODEL.BACKBONE.NAME")
    model = _put_together(*read_model(path), path, moved).changed(changes or {})
    model.check()
    return model


def as_bytes(model: Scoring) -> dict[str, bytes]:
    """The files that `save_model` writes, by name."""
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, MODEL_FILE))
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def from_bytes(files: dict[str, bytes]) -> Scoring:
    """The reverse of `as_bytes`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return load_model(Path(folder))


def read_model(path: Path) -> tuple[dict[str, Any], Tensors]:
    """A file's header and tensors, checked, and in today's format."""
    require_model(path)
    if not (metadata := our_metadata(path)):
        raise IdaplError(f"{path} is damaged, or is not a model saved by idapl.")
    if metadata["format"] not in ("1", str(FORMAT)):
        raise IdaplError(f"{path} has format {metadata['format']}: it needs a newer idapl.")
    tensors = safetensors.torch.load(path.read_bytes())
    if metadata["format"] == "1" and "checksum" not in metadata:
        return from_format_1(metadata["idapl"], tensors, path)
    if metadata.get("checksum") != _checksum(metadata["idapl"], tensors):
        raise IdaplError(f"{path} is damaged: its checksum is wrong. Copy it again.")
    return json.loads(metadata["idapl"]), tensors


def require_model(path: Path) -> None:
    """Its file appears only when a training is complete."""
    if not path.is_file():
        raise IdaplError(f"No model at {path}. Train it first, or repeat the command to finish it.")


def our_metadata(path: Path) -> dict[str, str] | None:
    """The header's metadata: empty if the file is another program's, None if it is unreadable."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except (safetensors.SafetensorError, OSError):
        return None
    return metadata if {"format", "idapl"} <= metadata.keys() else {}


def portable_settings(model: Scoring) -> dict[str, Any]:
    """All of its settings but those that hold on one machine only."""
    return {key: value for key, value in flatten(model.cfg).items() if key not in _LOCAL}


def _checksum(header: str, tensors: Tensors) -> str:
    return digest(header, tensor_digests(tensors))


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def _shareable(record: dict[str, Any]) -> dict[str, Any]:
    """A record that came from a file of format 1 names folders."""
    shared = dict(record)
    for key in record.keys() & {"changes", "identity"}:
        shared[key] = without_folders(record[key])
    if "backbone" in record:
        shared["backbone"] = without_directories(record["backbone"])
    return shared


def _taken_apart(model: Scoring) -> tuple[dict[str, Any], Tensors]:
    header: dict[str, Any] = {"record": _shareable(model.record)}
    tensors = {} if model.thresholds is None else {".thresholds": model.thresholds}
    if isinstance(model, Ensemble):
        header |= {"weight": model.weight, "ranges": model.ranges, "members": []}
        for number, member in enumerate(model.members):
            inner_header, inner_tensors = _taken_apart(member)
            header["members"].append(inner_header)
            tensors |= {f"{number}/{key}": tensor for key, tensor in inner_tensors.items()}
        return header, tensors
    settings = without_folders(portable_settings(model))
    header |= {
        "method": model.cfg.TRAINER.NAME,
        "settings": settings,
        "backbone": model.backbone_record()
        | {"name": settings["MODEL.BACKBONE.NAME"], "local": is_local(model.clip.name)},
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "classes": [dataclasses.asdict(category) for category in model.classes],
    }
    if model.trained_on:
        tensors[".trained_on"] = packed(model.trained_on)
    if model.cross_validated is not None:
        tensors |= {f".cross_validated.{k}": t for k, t in model.cross_validated.tensors().items()}
    if predictor := model.predictor():
        header["predictor"], parts = predictor.taken_apart()
        tensors |= {f".predictor.{key}": tensor for key, tensor in parts.items()}
    return header, tensors | model.method.learned()


def _put_together(
    header: dict[str, Any], tensors: Tensors, path: Path, moved: object = None
) -> Scoring:
    """`moved` is where the user says that the backbone is now."""
    thresholds = tensors.get(".thresholds")
    if "members" in header:
        members: list[Any] = [
            _put_together(inner, _under(f"{number}/", tensors), path, moved)
            for number, inner in enumerate(header["members"])
        ]
        return Ensemble(members, header["weight"], header["ranges"], header["record"], thresholds)
    if header["method"] not in methods():
        raise IdaplError(f"{path} needs the method {header['method']!r}. {HOW_TO_SUPPLY}")
    backbone = moved or whereabouts.find(header["backbone"], path)
    cfg = configure(header["settings"], {"MODEL.BACKBONE.NAME": backbone})
    classes = [
        (Renamed if "trained_as" in c else Category)(**c | {"descriptions": (*c["descriptions"],)})
        for c in header["classes"]
    ]
    predictor = None
    if "predictor" in header:
        predictor = Predictor.put_together(header["predictor"], _under(".predictor.", tensors))
    learned = {key: tensor for key, tensor in tensors.items() if not key.startswith(".")}
    trained_on = unpacked(tensors[".trained_on"]) if ".trained_on" in tensors else {}
    saved = Saved(path, learned, header["backbone"], predictor)
    crossed = _under(".cross_validated.", tensors)
    cross_validated = CrossValidated(**crossed) if crossed else None
    return Model(cfg, classes, header["record"], thresholds, trained_on, cross_validated, saved)
