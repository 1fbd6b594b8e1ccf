"""What `idapl coop` changes, in memory, so that a checkout's own trainers run on today's torch."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dassl.optim
import dassl.utils
import torch
import yacs.config
from torch.optim.lr_scheduler import LambdaLR

from idapl.engine.training.optimisation import learning_rate
from idapl.support.logs import Console, logging_to
from idapl.support.torch_archives import read_archive


def apply() -> None:
    """Must run before train.py imports these names."""
    dassl.optim.build_lr_scheduler = _build_lr_scheduler
    dassl.utils.load_checkpoint = _load_checkpoint
    dassl.utils.setup_logger = _setup_logger
    yacs.config._check_and_coerce_cfg_value_type = _coerce


def stay_in_fp32_on_the_cpu() -> None:
    """The checkouts cast to fp16 and move to CUDA whatever the device. On a CPU the first makes a
    step many times slower, and the second fails."""
    for kind in (torch.Tensor, torch.nn.Module):

        def to(self: Any, *places: Any, move: Any = kind.to, **options: Any) -> Any:
            return move(self, *("cpu" if place == "cuda" else place for place in places), **options)

        for name, replacement in (("to", to), ("cuda", _unchanged), ("half", _unchanged)):
            setattr(kind, name, replacement)


@contextlib.contextmanager
def our_log_shown() -> Iterator[None]:
    """Importing Dassl silences all logging. It copies standard output to log.txt by itself."""
    silenced = logging.root.manager.disable
    logging.disable(logging.NOTSET)
    try:
        with logging_to(Console(), logging.DEBUG):
            yield
    finally:
        logging.disable(silenced)


def _unchanged(self: Any, *_: Any) -> Any:
    return self


def _build_lr_scheduler(optimizer: Any, optim: Any) -> LambdaLR:
    """The same rates. Dassl's warm-up passes `verbose`, which torch has removed, and pickles a
    live optimiser, which torch will not load and which freezes the rate on resuming."""
    return LambdaLR(optimizer, lambda epoch: learning_rate(optim, epoch) / optim.LR)


def _load_checkpoint(path: str) -> dict[str, Any]:
    """Checkpoints from older setups hold that live optimiser; evaluating needs only the tensors."""
    flat = read_archive(Path(path))
    state = {
        k.removeprefix("state_dict."): v for k, v in flat.items() if k.startswith("state_dict.")
    }
    tensors = {key: value for key, value in state.items() if not key.startswith("_metadata")}
    return {"state_dict": tensors, "epoch": flat["epoch"], "val_result": flat.get("val_result")}


_yacs_coerce = yacs.config._check_and_coerce_cfg_value_type


def _coerce(replacement: Any, original: Any, key: str, full_key: str) -> Any:
    """yacs refuses `TRAINER.IDAPL.BETA 0`, because 0 is not a float."""
    if type(original) is float and type(replacement) is int:
        return float(replacement)
    return _yacs_coerce(replacement, original, key, full_key)


def _setup_logger(output: str | None = None) -> None:
    dassl.utils.logger.setup_logger(output)
    continue_first_log()


def continue_first_log() -> None:
    """On a repeat Dassl writes log.txt-TIMESTAMP, where parse_test_res.py would miss the result."""
    logger = sys.stdout
    if isinstance(logger, dassl.utils.Logger) and logger.file and "log.txt-" in logger.file.name:
        logger.file.close()
        later = Path(logger.file.name)
        logger.file = later.with_name("log.txt").open("a")
        logger.file.write(later.read_text())
        later.unlink()
