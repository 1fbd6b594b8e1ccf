"""Finds and opens the model that `--model-dir` or MODEL.INIT_WEIGHTS names: ours, or another's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.engine.models.foreign import find_checkpoint, load_checkpoint
from idapl.engine.models.model import Model
from idapl.engine.models.saving import MODEL_FILE, Scoring, load_model, read_model, require_model
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.resolving import Request, is_boilerplate
from idapl.engine.settings.testing import OF_SEEING, OF_THE_MACHINE, OF_THE_TEST, split_for_testing
from idapl.errors import IdaplError
from idapl.methods.registry import method_named

# CoOp's test scripts pass these, since its loaders draw shots even to evaluate.
_OF_THE_DRAW = ("SEED", "DATASET.NUM_SHOTS")


def find_model(source: Path, epoch: int | None = None) -> Path:
    """The file that holds that epoch of a run; by default, its final weights."""
    path = source
    if source.is_dir():
        kept = source / f"model-epoch{epoch}.safetensors"
        path = kept if kept.exists() else source / MODEL_FILE
        path = path if path.exists() else find_checkpoint(source, epoch) or path
    require_model(path)
    if epoch is not None and _in_our_format(path):
        if (held := read_model(path)[0]["record"].get("epoch")) != epoch:
            raise IdaplError(f"{path} holds epoch {held}, not {epoch}.")
    elif epoch is not None and path == source:
        raise IdaplError(f"{path} is one epoch's file. To choose an epoch, name its run's folder.")
    return path


def open_model(path: Path, cfg: Config, dataset: Dataset) -> Model:
    """The model in that file, which must be of `cfg`'s method, on `cfg`'s backbone."""
    if not _in_our_format(path):
        return load_checkpoint(path, cfg, dataset.family or dataset.classes)
    shared = OF_THE_MACHINE | {"TRAINER.NAME"}
    model = load_model(path, {key: value for key, value in flatten(cfg).items() if key in shared})
    if not isinstance(model, Model):
        raise IdaplError(f"{path} is an ensemble, which has no weights of its own.")
    return model


def open_for_testing(
    request: Request, source: Path | None, epoch: int | None, data: Callable[[Config], Dataset]
) -> tuple[Scoring, Config]:
    """What `--eval-only` scores, and the settings that say on which images."""
    path = find_model(source, epoch) if source else None
    if path and _in_our_format(path):
        of_model, of_test = split_for_testing(_asked_of_ours(request, path))
        model = load_model(path, of_model)
        return model, configure(flatten(model.cfg), of_test)
    cfg = request.config()  # nothing else tells the settings
    if path:
        return open_model(path, cfg, data(cfg)), cfg
    if epoch is not None or method_named(cfg.TRAINER.NAME).learns(flatten(cfg)):
        raise IdaplError(f"Evaluating {cfg.TRAINER.NAME} needs its weights: give --model-dir.")
    return Model(cfg, list(data(cfg).classes), {"method": cfg.TRAINER.NAME, "parameters": 0}), cfg


def _in_our_format(path: Path) -> bool:
    return path.suffix == ".safetensors"


def _asked_of_ours(request: Request, path: Path) -> dict[str, Any]:
    """Our model has its own settings. Of a recipe's file, only what bears on scoring is heeded."""
    files, given = parsed(request.files), parsed(request.given)
    heeded = OF_THE_TEST | OF_SEEING | OF_THE_MACHINE | {"TRAINER.NAME"}
    asked = {k: v for k, v in files.items() if k in heeded and not is_boilerplate(k, v)}
    if saved := read_model(path)[0].get("settings"):
        # The file must describe this model, in the values that it would put into effect.
        own = {k: v for k, v in (files | given).items() if k in saved and k.startswith("TRAINER.")}
        in_effect = flatten(configure(saved, own, {"TRAINER.NAME": saved["TRAINER.NAME"]}))
        asked |= {key: in_effect[key] for key in own.keys() - {"TRAINER.NAME"}}
    return asked | {key: value for key, value in given.items() if key not in _OF_THE_DRAW}
