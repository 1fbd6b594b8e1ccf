"""Finds and opens the model that `--model-dir` names, under CoOp's command line."""

from pathlib import Path
from typing import Any

from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.engine.models.foreign import find_checkpoint, load_checkpoint
from idapl.engine.models.model import Model, build_method
from idapl.engine.models.saving import MODEL_FILE, load_model, read_header
from idapl.errors import IdaplError
from idapl.methods.registry import method_named

_OF_THIS_COMMAND = ("USE_CUDA", "MODEL.BACKBONE.", "MODEL.PRECISION", "INPUT.", "DATALOADER.TEST.")


def open_for_testing(cfg: Config, dataset: Dataset, source: str, epoch: int | None) -> Model:
    """Without a source, only a method that learns nothing can be scored."""
    if source:
        return open_model(cfg, dataset, Path(source), epoch)
    method = build_method(cfg, dataset.classes)
    if method.learned():
        raise IdaplError(f"Evaluating {cfg.TRAINER.NAME} needs its weights: give --model-dir.")
    return Model(method, {"method": cfg.TRAINER.NAME, "parameters": 0})


def saved_settings(source: Path) -> dict[str, Any]:
    """The method, backbone and preprocessing of our model there, if there is one."""
    path = source / MODEL_FILE if source.is_dir() else source
    if path.suffix != ".safetensors" or not path.is_file():
        return {}
    settings = read_header(path).get("settings", {})
    return {k: v for k, v in settings.items() if k.startswith(("TRAINER.", "MODEL.", "INPUT."))}


def open_model(
    cfg: Config, dataset: Dataset, source: Path, epoch: int | None = None, strict: bool = True
) -> Model:
    """Ours or a reference program's, on `cfg`'s backbone and, if strict, with its TRAINER node."""
    path = source
    if source.is_dir():
        kept = source / f"model-epoch{epoch}.safetensors"
        path = kept if kept.exists() else source / MODEL_FILE
        path = path if path.exists() else find_checkpoint(source, epoch) or path
    if not path.is_file():
        raise IdaplError(f"No model at {path}. Train it first, or repeat the command to finish it.")
    if path.suffix != ".safetensors":
        return load_checkpoint(path, cfg, dataset.family or dataset.classes)

    header, wanted = read_header(path), flatten(cfg)
    if epoch is not None and header["record"].get("epoch") != epoch:
        raise IdaplError(f"{path} holds epoch {header['record'].get('epoch')}, not {epoch}.")
    free = method_named(cfg.TRAINER.NAME).scoring_keys
    overrides = {
        key: value
        for key, value in wanted.items()
        if key.startswith(_OF_THIS_COMMAND + free) or key.endswith(".PREC")
    }
    for key, value in header.get("settings", {"TRAINER.NAME": "an ensemble"}).items():
        if (
            key.startswith("TRAINER." if strict else "TRAINER.NAME")
            and key not in overrides
            and wanted.get(key) != value
        ):
            raise IdaplError(f"{path} was trained with {key} {value}, not {wanted.get(key)}.")
    model = load_model(path, overrides)
    assert isinstance(model, Model)
    return model
