"""Puts our trainers in Dassl's registry, and their settings in its default configuration."""

from pathlib import Path
from typing import Any

import dassl.engine
from dassl.config import defaults
from dassl.engine import TRAINER_REGISTRY

from idapl.config.tree import nest
from idapl.engine.configuration import SETTINGS
from idapl.engine.run_folder import RESULTS_FILE
from idapl.errors import IdaplError
from idapl.methods.registry import METHODS
from idapl.plugin.trainer import PluginTrainer

# train.py clones this tree later on, so YAML files and overrides can use our keys.
nest({key: setting.default for key, setting in SETTINGS.items()}, into=defaults._C)


def register(*names: str) -> None:
    """A name that the checkout has taken stays the checkout's."""
    for name in names:
        if name not in TRAINER_REGISTRY.registered_names():
            TRAINER_REGISTRY.register(type(name, (PluginTrainer,), {}))


def register_when_building() -> None:
    """Registers last, when train.py has imported all of its own trainers."""
    build = dassl.engine.build_trainer

    def build_trainer(cfg: Any) -> Any:
        register(*(name for name, method in METHODS.items() if not method.multi_label))
        theirs = not issubclass(TRAINER_REGISTRY.get(cfg.TRAINER.NAME), PluginTrainer)
        if theirs and (Path(cfg.OUTPUT_DIR) / RESULTS_FILE).exists():
            raise IdaplError(f"{cfg.OUTPUT_DIR} holds a run of idapl's own {cfg.TRAINER.NAME}.")
        return build(cfg)

    dassl.engine.build_trainer = build_trainer
