"""CoOp's `train.py` command line, on our own runner."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idapl.cli.main import guarded
from idapl.errors import IdaplError

_FLAGS = {
    "root": "DATASET.ROOT",
    "output_dir": "OUTPUT_DIR",
    "resume": "RESUME",
    "seed": "SEED",
    "trainer": "TRAINER.NAME",
    "backbone": "MODEL.BACKBONE.NAME",
    "transforms": "INPUT.TRANSFORMS",
}
_UNUSED = ("head", "source_domains", "target_domains")


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: run(arguments))


def run(arguments: Sequence[str] | None) -> None:
    options = _parser().parse_intermixed_args(arguments)
    if unused := [name for name in _UNUSED if getattr(options, name)]:
        raise IdaplError(f"--{unused[0].replace('_', '-')} means nothing to CLIP's trainers.")

    from idapl.data.sources import load_for_training, load_images, selected
    from idapl.engine import runs
    from idapl.engine.models.opening import open_for_testing
    from idapl.engine.training.loop import Training
    from idapl.methods.registry import method_named
    from idapl.support.logs import Console, logging_to

    cfg = _configuration(options)
    multi_label = method_named(cfg.TRAINER.NAME).multi_label
    with logging_to(Console(), logging.DEBUG):
        if options.eval_only:
            dataset = selected(load_images(cfg, multi_label), cfg)
            model = open_for_testing(cfg, dataset, options.model_dir, options.load_epoch)
            runs.test(
                model, runs.load_for_testing(cfg, model) if dataset.as_displayed else dataset, cfg
            )
        elif options.no_train:
            Training(cfg, load_for_training(cfg, multi_label))
        else:
            runs.train(cfg)


def _configuration(options: argparse.Namespace) -> Any:
    """Defaults, data set's file, trainer's file, flags, pairs: the later overrides the earlier."""
    from idapl.config.tree import as_pairs, read_yaml
    from idapl.engine.configuration import configure_recipe, recipe
    from idapl.engine.models.opening import saved_settings

    given = {key: getattr(options, flag) for flag, key in _FLAGS.items()}
    given = {key: value for key, value in given.items() if value not in (None, "")}
    given |= as_pairs(options.opts)
    base = read_yaml(Path(options.dataset_config_file)) if options.dataset_config_file else {}
    if options.config_file:
        base |= read_yaml(Path(options.config_file))
    elif options.eval_only and (saved := saved_settings(Path(options.model_dir))):
        base |= saved
    elif "TRAINER.NAME" in given:
        base |= recipe(given["TRAINER.NAME"])
    if not (base | given).get("TRAINER.NAME"):
        raise IdaplError("Name a trainer, for example --trainer CoOpIDAPL.")
    return configure_recipe(base, given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("train.py", description="Train or evaluate, as in CoOp.")
    add = parser.add_argument
    add("--root", help="folder of the benchmarks (default: $DATA, else ./data)")
    add("--output-dir", help="folder of this run")
    add("--resume", help="folder of an unfinished run to go on from")
    add("--seed", type=int, help="default: 1")
    add("--trainer", help="for example CoOpIDAPL")
    add("--backbone", help="for example ViT-B/16")
    add("--transforms", nargs="+", help="augmentations")
    add("--config-file", help="the trainer's YAML file (default: its published recipe)")
    add("--dataset-config-file", help="the data set's YAML file")
    add("--eval-only", action="store_true", help="evaluate the model in --model-dir")
    add("--model-dir", default="", help="a run's folder, a model file or a reference checkpoint")
    add("--load-epoch", type=int, help="which epoch's weights (default: the final ones)")
    add("--no-train", action="store_true", help="check the settings and the data, and stop")
    add("--head", help=argparse.SUPPRESS)
    add("--source-domains", nargs="+", help=argparse.SUPPRESS)
    add("--target-domains", nargs="+", help=argparse.SUPPRESS)
    add("opts", nargs="*", metavar="KEY VALUE", help="settings that override the files")
    return parser
