"""What a user asked for, and the configuration that it comes to."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from idapl.backbone.description import describe_backbone
from idapl.config.defaults import INCIDENTAL, USUAL_RECIPE
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.data.benchmarks.cards import find_card
from idapl.engine.settings.effects import unused_schedule, why_ignored, without_unused_schedule
from idapl.engine.settings.merging import configure, parsed
from idapl.engine.settings.recipes import class_recipe, recipe, without_folders
from idapl.errors import IdaplError
from idapl.methods.registry import method_named, source_of

# Left and right may be a user's classes, and the object may lie anywhere in the image.
_OWN_IMAGES = {"INPUT.TRANSFORMS": ("random_margins", "normalize")}
_OWN_VIEWS = 4
# Every YAML file of CoOp's repeats these, whatever backbone it is later given.
_OPENAI_INPUT = {
    "INPUT.SIZE": (224, 224),
    "INPUT.INTERPOLATION": "bicubic",
    "INPUT.PIXEL_MEAN": (0.48145466, 0.4578275, 0.40821073),
    "INPUT.PIXEL_STD": (0.26862954, 0.26130258, 0.27577711),
}
_PER_RUN = {"SEED", "DATASET.NUM_SHOTS", "DATASET.SUBSAMPLE_CLASSES", "INPUT.BIT_DEPTH"}


@dataclass(frozen=True)
class Request:
    """Three layers of settings, each overriding the one before."""

    recipe: Settings = field(default_factory=dict)  # ours, so adapted to the data
    files: Settings = field(default_factory=dict)  # may hold keys for other methods too
    given: Settings = field(default_factory=dict)  # typed for this run: each must take effect
    # Whether the data is a user's own. By default, anything is that is not a known benchmark.
    own_data: bool | None = None

    def config(self) -> Config:
        """The settings in effect. A given one that would have none is an error."""
        cfg = self.lenient_config()
        if reasons := self.ignored(cfg):
            raise IdaplError(" ".join(reasons.values()))
        return cfg

    def notes(self, cfg: Config) -> list[str]:
        """What is passed over without an error: an unused schedule, and a file's idle keys."""
        changes, flat = self.files if self.recipe else {}, flatten(cfg)
        name, notes = cfg.TRAINER.NAME, []
        if idle := unused_schedule(flat, {**changes, **self.given}):
            notes.append(f"{name} takes no gradient steps, so ignores {', '.join(idle)}.")
        if unread := sorted(changes.keys() - flat.keys()):
            notes.append(f"{name} does not read the file's {', '.join(unread)}.")
        return notes

    def ignored(self, cfg: Config) -> dict[str, str]:
        """The given keys that have no effect on `cfg`, each with a sentence that says why."""
        before = flatten(configure(self.recipe, self.files, _naming(cfg)))
        reasons = {
            key: why_ignored(cfg, key, value, changed=value != before.get(key))
            for key, value in parsed(without_unused_schedule(flatten(cfg), self.given)).items()
        }
        return {key: reason for key, reason in reasons.items() if reason}

    def lenient_config(self) -> Config:
        """As `config`, but passing over the given keys that have no effect."""
        plain = configure(self.recipe, self.files, self.given)
        card, method = find_card(plain.DATASET.NAME), method_named(plain.TRAINER.NAME)
        backbone = plain.MODEL.BACKBONE.NAME
        describe_backbone(backbone).require(method.needs, method.__name__)
        own = card is None if self.own_data is None else self.own_data
        adapted = dict(self.recipe)
        if card and plain.DATASET.TRAIN_ON == "captions":
            adapted |= card.settings
        if own and adapted:
            views = parsed(adapted).get("DATALOADER.VIEWS") or _OWN_VIEWS
            adapted |= _OWN_IMAGES | {"DATALOADER.VIEWS": views}
        if not own and adapted.get("MODEL.PRECISION") == "fast":  # it depends on the processor
            del adapted["MODEL.PRECISION"]
        if method.cross_validates:  # it is tested without giving up any image
            adapted["DATASET.HOLD_OUT"] = 0
        inputs = backbone_input(backbone, whole=own)
        files, given = (
            without_unused_schedule(flatten(plain), layer) for layer in (self.files, self.given)
        )
        written = (_fitted(layer, backbone, inputs) for layer in (adapted, files))
        return configure(inputs, *written, given)


def backbone_input(name: str, whole: bool = False) -> dict[str, Any]:
    """The INPUT settings that a backbone was trained with. `whole` rules out a centre crop."""
    described = describe_backbone(name)
    mode = "squash" if whole and described.resize_mode == "shortest" else described.resize_mode
    return {
        "INPUT.SIZE": (described.image_size,) * 2,
        "INPUT.INTERPOLATION": described.interpolation,
        "INPUT.PIXEL_MEAN": tuple(described.mean),
        "INPUT.PIXEL_STD": tuple(described.std),
        "INPUT.STRETCH": mode == "squash",
        "INPUT.PAD": mode == "longest",
    }


def is_boilerplate(key: str, value: Any) -> bool:
    """Whether a file's line only repeats OpenAI's preprocessing, as all of CoOp's files do."""
    return _OPENAI_INPUT.get(key) == value


def changes_from_recipe(cfg: Config, own_data: bool | None = None) -> dict[str, Any]:
    """How `cfg` departs from its method's default recipe, but for seed, shots and class half."""
    name, node = cfg.TRAINER.NAME, cfg.DATASET
    default = recipe(name, train_on=node.TRAIN_ON)
    usual = flatten(Request(default, given=_naming(cfg), own_data=own_data).lenient_config())
    # Results are read beside the papers', so a method's preference for another backbone shows.
    published = USUAL_RECIPE if "MODEL.BACKBONE.NAME" in class_recipe(name) else default
    usual["MODEL.BACKBONE.NAME"] = published["MODEL.BACKBONE.NAME"]
    ignored = INCIDENTAL - {"MODEL.BACKBONE.NAME", "DATASET.NAMES"} | _PER_RUN
    if find_card(node.NAME):  # a benchmark's own text, replaced by the user's
        ignored -= {"DATASET.DESCRIPTIONS", "DATASET.CAPTIONS", "DATASET.SYNONYMS"}
    changes = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in flatten(cfg).items()
        if key not in ignored and not key.endswith(".PREC") and value != usual[key]
    }
    if source := source_of(name):
        changes["source"] = source[:6]
    return without_folders(changes)


def _naming(cfg: Config) -> dict[str, Any]:
    """What says which method, backbone and data a run is about."""
    flat = flatten(cfg)
    keys = "TRAINER.NAME", "MODEL.BACKBONE.NAME", "DATASET.NAME"
    return {key: flat[key] for key in keys}


def _fitted(written: Settings, backbone: str, inputs: Settings) -> dict[str, Any]:
    """`written`, with the `inputs` of `backbone` in place of those that speak of another one."""
    written, former = parsed(written), {}
    if written.get("MODEL.BACKBONE.NAME", backbone) != backbone:
        with contextlib.suppress(IdaplError):  # it may be gone
            former = backbone_input(written["MODEL.BACKBONE.NAME"])
    return {
        key: inputs[key] if is_boilerplate(key, value) or former.get(key) == value else value
        for key, value in written.items()
    }
