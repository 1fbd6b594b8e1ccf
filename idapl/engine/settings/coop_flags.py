"""What the flags of CoOp's `train.py` ask for, whether it is our copy or a checkout's."""

from argparse import Namespace
from typing import Any

from idapl.config.setting import Settings
from idapl.engine.settings.recipes import class_recipe, recipe
from idapl.engine.settings.resolving import Request
from idapl.errors import IdaplError

FLAGS = {
    "root": "DATASET.ROOT",
    "output_dir": "OUTPUT_DIR",
    "resume": "RESUME",
    "seed": "SEED",
    "trainer": "TRAINER.NAME",
    "backbone": "MODEL.BACKBONE.NAME",
    "transforms": "INPUT.TRANSFORMS",
}


def flag_settings(options: Namespace) -> dict[str, Any]:
    """The settings that the flags stand for. Unlike in CoOp, seed 0 counts."""
    values = {key: getattr(options, flag) for flag, key in FLAGS.items()}
    return {key: value for key, value in values.items() if value not in (None, "")}


def check_flags(options: Namespace) -> None:
    """Refuses flags that CoOp would pass over."""
    if not options.eval_only and (options.model_dir or options.load_epoch is not None):
        raise IdaplError(
            "--model-dir and --load-epoch choose a model to evaluate: add --eval-only. To go on "
            "training from a run, use --resume or MODEL.INIT_WEIGHTS."
        )
    if options.eval_only and options.resume:
        raise IdaplError("--resume has no effect with --eval-only. Name the run with --model-dir.")


def request_of(
    options: Namespace, files: Settings, given: Settings, own_data: bool | None = None
) -> Request:
    """Without `--config-file`, the trainer's default recipe takes that file's place."""
    asked = {**files, **given}
    if not (name := asked.get("TRAINER.NAME")):
        return Request({}, files, given, own_data)
    if options.config_file:
        return Request({}, {**class_recipe(name), **files}, given, own_data)
    defaults = recipe(name, train_on=asked.get("DATASET.TRAIN_ON", "images"))
    return Request(defaults, files, given, own_data)
