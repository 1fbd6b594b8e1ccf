"""Which settings may change once a model is trained. Every way of evaluating asks here."""

from typing import Any

from idapl.config.defaults import OF_DECODING, SHARED, WITHOUT_EFFECT
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.engine.settings.effects import why_ignored, without_unused_schedule
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.recipes import without_folders
from idapl.errors import IdaplError
from idapl.methods.registry import method_named

# They say which images to score and where to write. A model's own values mean nothing for them.
_OF_ONE_TEST = {
    *("OUTPUT_DIR", "TEST.SPLIT", "TEST.EVERY"),
    *("DATASET.ROOT", "DATASET.NAME", "DATASET.SUBSAMPLE_CLASSES", "DATASET.DESCRIPTIONS"),
    *("DATASET.IMAGES", "DATASET.COLUMNS", "DATASET.SKIP_UNREADABLE"),
}
OF_THE_TEST = _OF_ONE_TEST | {"DATASET.HOLD_OUT"}
# They change how any model sees an image, and so are recorded with the results.
OF_SEEING = {
    *("INPUT.SIZE", "INPUT.INTERPOLATION", "INPUT.PIXEL_MEAN", "INPUT.PIXEL_STD"),
    *("INPUT.STRETCH", "INPUT.PAD"),
    *OF_DECODING,
}
OF_THE_MACHINE = {"USE_CUDA", "MODEL.DEVICE", "MODEL.BACKBONE.NAME", "MODEL.PRECISION"}


def scoring_keys(method: str) -> set[str]:
    """The method's own settings that leave its training alone."""
    declared = method_named(method).declared_settings
    return {key for key, setting in declared.items() if setting.scoring}


def file_keys(method: str) -> set[str]:
    """The method's own settings that name a file. A saved model keeps only its name."""
    declared = method_named(method).declared_settings
    return {key for key, setting in declared.items() if setting.path}


def rescored(trained: Config, given: Settings) -> Config:
    """A trained model's configuration with these changes. One to its training is an error."""
    name, before = trained.TRAINER.NAME, flatten(trained)
    given = without_unused_schedule(before, parsed(given))
    if given.get("TRAINER.NAME", name) != name:
        raise IdaplError(
            f"The model was trained with TRAINER.NAME {name}, not {given['TRAINER.NAME']}."
        )
    free = WITHOUT_EFFECT | OF_THE_TEST | OF_SEEING | OF_THE_MACHINE | scoring_keys(name)
    cfg = configure(before, given)
    was, now = without_folders(before), without_folders(flatten(cfg))
    for key, value in given.items():
        fixed = key in was and key not in free and not key.endswith(".PREC")
        if fixed and was[key] != now[key]:
            raise IdaplError(
                f"The model was trained with {key} {was[key]!r}, not {value!r}. "
                "That setting cannot change after training."
            )
        if reason := why_ignored(cfg, key, value, changed=False):
            raise IdaplError(reason)
    return cfg


def split_for_testing(given: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that are about the model, and all of those that are about this test."""
    of_model = {key: value for key, value in given.items() if key not in OF_THE_TEST}
    of_test = {key: value for key, value in given.items() if key in OF_THE_TEST}
    return of_model, {key: SHARED[key].default for key in _OF_ONE_TEST} | of_test
