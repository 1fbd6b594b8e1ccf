"""CoOp's `train.py` command line, on our own runner."""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

from idapl.cli.main import guarded
from idapl.errors import IdaplError

_UNUSED = ("head", "source_domains", "target_domains")


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code of `python train.py ARGUMENTS`."""
    return guarded(lambda: run(arguments))


def run(arguments: Sequence[str] | None) -> None:
    """Trains, evaluates or only checks, as the flags say."""
    options = _parser().parse_intermixed_args(arguments)
    if unused := [name for name in _UNUSED if getattr(options, name)]:
        raise IdaplError(f"--{unused[0].replace('_', '-')} means nothing to CLIP's trainers.")

    from idapl.config.tree import as_pairs, read_yaml  # with the engine, so that --help is quick
    from idapl.engine import runs
    from idapl.engine.models.opening import open_for_testing
    from idapl.engine.settings.coop_flags import check_flags, flag_settings, request_of
    from idapl.support.arguments import as_path
    from idapl.support.logs import Console, logging_to

    check_flags(options)
    files: dict[str, Any] = {}
    for file in filter(None, (options.dataset_config_file, options.config_file)):
        files |= read_yaml(as_path(file, "A file of settings"))
    request = request_of(options, files, flag_settings(options) | as_pairs(options.opts))
    with logging_to(Console(), logging.DEBUG):
        if options.eval_only:
            source = as_path(options.model_dir, "--model-dir") if options.model_dir else None
            data = runs.OUR_RUNNER.test_data
            runs.test(*open_for_testing(request, source, options.load_epoch, data))
        else:
            cfg = request.config()
            (runs.prepare if options.no_train else runs.train)(cfg, notes=request.notes(cfg))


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
