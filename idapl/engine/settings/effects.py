"""Tells when a setting would have no effect, so that it is refused and not passed over."""

from collections.abc import Iterable
from typing import Any

from idapl.config.defaults import OF_DECODING
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.data.benchmarks.cards import find_card
from idapl.methods.registry import all_settings, method_named, methods

_OF_STEPS = ("OPTIM.", "TRAIN.", "DATALOADER.TRAIN_X.")
_OF_TRAINING_IMAGES = ("DATALOADER.VIEWS", "INPUT.RRCROP_SCALE")


def unused_schedule(settings: Settings, keys: Iterable[str]) -> list[str]:
    """Those of the keys that are about gradient steps, if under `settings` there are none."""
    if method_named(settings["TRAINER.NAME"]).takes_steps(settings):
        return []
    return sorted(key for key in keys if key.startswith(_OF_STEPS))


def without_unused_schedule(settings: Settings, layer: Settings) -> dict[str, Any]:
    """One command may serve many methods, so a schedule that goes unused is no error."""
    unused = unused_schedule(settings, layer)
    return {key: value for key, value in layer.items() if key not in unused}


def why_ignored(cfg: Config, key: str, value: Any, changed: bool = True) -> str:
    """A sentence that says why `value` has no effect on this run; empty if it has one.

    A value that repeats the recipe's, and so is not `changed`, need only be in force.
    """
    flat, name = flatten(cfg), cfg.TRAINER.NAME
    if key not in flat:
        readers = [other for other, m in methods().items() if key in m.declared_settings]
        return f"{name} does not read {key}, which is a setting of {', '.join(readers)}."
    if flat[key] != value and (ruling := method_named(name).overruled(flat).get(key)):
        return f"{key} {value} would have no effect: {ruling.reason}."
    if changed and (reason := _unmet_condition(flat, key) or _unfit_for_the_run(cfg, key)):
        return f"{key} would have no effect: {reason}."
    return ""


def _unmet_condition(flat: dict[str, Any], key: str) -> str:
    node = key.rpartition(".")[0]
    for sibling, values in all_settings()[key].only_if.items():
        if (actual := flat[f"{node}.{sibling}"]) not in values:
            return f"it needs {node}.{sibling} {' or '.join(map(str, values))}, not {actual}"
    return ""


def _unfit_for_the_run(cfg: Config, key: str) -> str:
    method, flat = method_named(cfg.TRAINER.NAME), flatten(cfg)
    if key.startswith("OPTIM.WARMUP_") and key != "OPTIM.WARMUP_EPOCH":
        return "OPTIM.WARMUP_EPOCH asks for no warm-up" if cfg.OPTIM.WARMUP_EPOCH < 1 else ""
    if key == "INPUT.RRCROP_SCALE" and "random_resized_crop" not in cfg.INPUT.TRANSFORMS:
        return 'INPUT.TRANSFORMS lacks "random_resized_crop"'
    if key == "INPUT.STRETCH" and cfg.INPUT.PAD:
        return "INPUT.PAD is True"
    if key in _OF_TRAINING_IMAGES and cfg.DATASET.TRAIN_ON == "captions":
        return "this run trains on captions"
    if key in _OF_TRAINING_IMAGES and not method.learns(flat):
        return f"{method.__name__} is not trained"
    if key == "TEST.FINAL_MODEL" and not method.takes_steps(flat):
        return f"{method.__name__} has no epochs to choose from"
    if key == "TRAIN.VAL_FREQ" and cfg.TEST.FINAL_MODEL == "best_val":
        return "TEST.FINAL_MODEL best_val validates after every epoch"
    if key == "DATASET.KNOWN_LABELS" and (method.multi_label is False or not method.learns(flat)):
        return f"{method.__name__} learns no multi-label task"
    if card := find_card(cfg.DATASET.NAME):
        if key in ("DATASET.HOLD_OUT", "DATASET.SHOTS_FIRST"):
            return f"{card.name} has its own test images"
        if key == "DATASET.CLASSES":
            return f"{card.name} has its own classes"
        if key in OF_DECODING:
            return "a benchmark's images are read exactly as CoOp reads them"
    return ""
