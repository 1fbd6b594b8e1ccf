"""What `idapl train` chooses where the user has not: the method, its recipe and the shots."""

from pathlib import Path

from idapl.config.setting import Settings
from idapl.config.tree import read_yaml
from idapl.data.benchmarks.cards import find_card
from idapl.data.captions.files import holds_only_names
from idapl.engine.settings.earlier import taken_over
from idapl.engine.settings.merging import parsed
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.errors import IdaplError
from idapl.methods.registry import method_named
from idapl.support.arguments import PathLike, as_path

# The default method for labelled images, for captions, and for class names alone.
FOR_IMAGES, FOR_CAPTIONS, FOR_NAMES = "IDAPLHead", "TaIDPT", "ZeroshotTagger"
FOR_NO_IMAGES = "ZeroshotCLIP"
BENCHMARK_SHOTS = 16


def training_request(given: Settings, config: PathLike | None, overwrite: bool) -> Request:
    """`config` is a YAML file of changes, or the name of one of the method's recipes."""
    path = None if config is None else as_path(config, "config")
    written = parsed(read_yaml(path)) if path and path.is_file() else {}
    asked = {**written, **given}
    if not asked.get("DATASET.NAME") and asked.get("TRAINER.NAME") in (None, FOR_NAMES):
        given = _as_names_alone(given) or given
    files = taken_over(Path(given["OUTPUT_DIR"]), {**written, **given}, overwrite) | written
    asked = {**files, **given}
    method = asked.get("TRAINER.NAME")
    card, shots = find_card(asked.get("DATASET.NAME", "")), asked.get("DATASET.NUM_SHOTS")
    if shots == 0:
        raise IdaplError("Shots must be 1 or more, or -1 for all. ZeroshotCLIP needs none.")

    captioned = bool(given.get("DATASET.CAPTIONS") or (card and card.captions and shots is None))
    if method is None:
        captioned = captioned or asked.get("DATASET.TRAIN_ON") == "captions"
        method = FOR_CAPTIONS if captioned else FOR_IMAGES
    elif not given.get("DATASET.CAPTIONS"):
        captioned = captioned and "captions" in method_named(method).recipe_files
    train_on = asked.get("DATASET.TRAIN_ON", "captions" if captioned else "images")
    defaults = recipe(method, str(config) if path and not path.is_file() else None, train_on)
    if card and not card.multi_label:
        defaults["DATASET.NUM_SHOTS"] = BENCHMARK_SHOTS
    return Request(defaults, files, given)


def zero_shot_request(given: Settings) -> Request:
    """For a user's images, on the backbone that training would take."""
    backbone = {key: recipe(FOR_IMAGES)[key] for key in ["MODEL.BACKBONE.NAME"]}
    return Request(recipe(FOR_NO_IMAGES), backbone, given, own_data=True)


def _as_names_alone(given: Settings) -> Settings | None:
    """The settings for a tagger, if the file given as captions is only a list of classes."""
    file, classes = given["DATASET.CAPTIONS"], given.get("DATASET.CLASSES")
    if not holds_only_names(Path(file), Path(classes) if classes else None):
        return None
    tagger = {"TRAINER.NAME": FOR_NAMES, "DATASET.CLASSES": classes or file}
    return {**given, **tagger, "DATASET.CAPTIONS": ""}
