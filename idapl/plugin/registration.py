"""Puts our trainers in Dassl's registry, and their settings in its default configuration."""

from typing import Any

import dassl.engine
from dassl.config import defaults
from dassl.engine import TRAINER_REGISTRY

from idapl.config.tree import nest
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import HOW_TO_SUPPLY, all_settings, method_named, methods
from idapl.plugin.checkout_trainers import CheckoutRun
from idapl.plugin.trainer import PluginTrainer

# train.py clones this tree later on, so YAML files and overrides can use our keys.
nest({key: setting.default for key, setting in all_settings().items()}, into=defaults._C)


def register(*names: str) -> None:
    """A name that the checkout has taken stays the checkout's."""
    for name in names:
        method_named(name)
        if name not in TRAINER_REGISTRY.registered_names():
            TRAINER_REGISTRY.register(type(name, (PluginTrainer,), {}))


def register_when_building() -> None:
    """Registers last, when train.py has imported all of its own trainers."""
    build = dassl.engine.build_trainer

    def build_trainer(cfg: Any) -> Any:
        register(*(name for name, method in methods().items() if not method.multi_label))
        names = TRAINER_REGISTRY.registered_names()
        if cfg.TRAINER.NAME not in names:
            raise IdaplError(f"{unknown('trainer', cfg.TRAINER.NAME, names)} {HOW_TO_SUPPLY}")
        if issubclass(TRAINER_REGISTRY.get(cfg.TRAINER.NAME), PluginTrainer):
            return build(cfg)
        return CheckoutRun(cfg).trainer(build)

    dassl.engine.build_trainer = build_trainer
