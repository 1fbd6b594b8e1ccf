"""The papers' experiments, declared: which rows to train, and which columns to test them on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from idapl.config.setting import Settings
from idapl.errors import unknown


@dataclass(frozen=True)
class Variant:
    """One row of a protocol: a method, and the settings that set it apart."""

    label: str = ""
    settings: Settings = field(default_factory=dict)
    method: str = ""  # empty stands for each method asked for
    point: tuple[str, float] | None = None  # its axis and its place in a plot
    after: "Variant | None" = (
        None  # trained first; its weights start this row, or join its ensemble
    )
    weight: float | None = None  # of this row in an ensemble with `after`
    takes: str = ""  # an override that is for this row alone; without it the row is left out
    swept: Settings = field(default_factory=dict)  # its values of the keys that the user sweeps


@dataclass(frozen=True)
class Protocol:
    """An experiment of a paper."""

    about: str
    data: Sequence[str]
    methods: Sequence[str] = ("CoOpIDAPL",)
    rows: Sequence[Variant] = (Variant(),)
    settings: Settings = field(default_factory=lambda: {"DATASET.NUM_SHOTS": 16})
    columns: Sequence[str] = ("all",)  # which classes to test on
    transfer: bool = False  # train on the first data set and test on each
    recipe_suffix: str = ""  # of a recipe to prefer, where the method has one
    bars: bool = False  # plot the rows side by side
    by_method: Mapping[str, Settings] = field(default_factory=dict)  # where the paper left a recipe
    table_of: str = ""  # the protocol whose published table it gives, with all of its rows


def sweep(axis: str, key: str, values: Sequence[float], **common: Any) -> list[Variant]:
    """A row for each value of one setting."""
    return [Variant(f"{axis} {v:g}", {key: v}, point=(axis, v), **common) for v in values]


ELEVEN = (
    *("imagenet", "oxford_flowers", "fgvc_aircraft", "food101", "caltech101", "oxford_pets"),
    *("stanford_cars", "sun397", "dtd", "eurosat", "ucf101"),
)
# The paper's rows in its order, and KgCoOp.
TABLE_1 = (
    *("ZeroshotCLIP", "CLIPAdapter", "CoOp", "CoCoOp", "PLOT", "CnOp", "RAMT", "MaPLe"),
    *("CLIPASelf", "PromptSRC", "ProGrad", "KgCoOp", "CoOpIDAPL", "MaPLeIDAPL"),
)
BASE: dict[str, Any] = {
    "settings": {"DATASET.NUM_SHOTS": 16, "DATASET.SUBSAMPLE_CLASSES": "base"},
    "columns": ("base", "novel", "all"),
}
TRANSFER: dict[str, Any] = {"transfer": True, "recipe_suffix": "_cross_datasets"}
NO_UDID = {"TRAINER.IDAPL.DISCRIMINATOR": False}
PLUS_PARTS: dict[str, Settings] = {
    "whole": {},
    "no Gaussian head": {"PLUS.HEAD_WEIGHT": 0.0},
    "no plain view": {"PLUS.PLAIN_SHARE": 0.0},
    "no anchors among seen classes": {"PLUS.ANCHOR_SHARE": 0.0},
    "no centring": {"PLUS.CENTRING": False},
    "no scaling": {"PLUS.SCALING": False},
    "no learned prompts": {"PLUS.ANCHOR_SHARE": 1.0, "PLUS.PROMPT_SHARE": 0.0},
    "a gate of anchors alone": {"PLUS.PROMPT_SHARE": 0.0},
    "a gate of prompts alone": {"PLUS.PROMPT_SHARE": 1.0},
    "no descriptions of unseen classes": {"PLUS.UNSEEN_DESCRIPTIONS": False},
    "no descriptions at all": {"IDAPL.DESCRIPTIONS": False},
    "description weight 8": {"IDAPL.DESCRIPTION_WEIGHT": 8.0},
    "no name residuals": {"IDAPL.RESIDUALS": False},
    "with the discriminator": {"IDAPL.DISCRIMINATOR": True},
}

MULTI_LABEL = ("voc2007", "coco2014", "nuswide")
TAI: dict[str, Any] = {"methods": (), "settings": {}}
CAPTIONS = {"DATASET.TRAIN_ON": "captions"}
TAI_DPT = Variant("TaI-DPT", CAPTIONS, "TaIDPT")
RN50 = {"MODEL.BACKBONE.NAME": "RN50"}
LAION = {"MODEL.BACKBONE.NAME": "ViT-B-32:laion2b_s34b_b79k"}
GLOBAL_ONLY = {"TRAINER.TAIDPT.LOCAL_WEIGHT": 0.0}
TEMPLATE = "TRAINER.ZEROSHOT.TEMPLATE"

PROTOCOLS = {
    "base2new": Protocol("Table 1: train on base classes, test on novel ones", ELEVEN, **BASE),
    "table1": Protocol(
        "Table 1 with all of its methods, beside the published figures",
        ELEVEN,
        TABLE_1,
        by_method={"CoOp": {"OPTIM.MAX_EPOCH": 200}},
        table_of="base2new",
        **BASE,
    ),
    "cross-dataset": Protocol("Table 2: train on the first data set", ELEVEN, **TRANSFER),
    "ablation": Protocol(
        "Table 3: IDAPL's parts, one by one",
        ELEVEN,
        rows=[
            Variant('"a photo of a"', {TEMPLATE: "a photo of a {}."}, "ZeroshotCLIP"),
            Variant("learned context", {}, "CoOp"),
            Variant(
                "and name residuals", NO_UDID | {"TRAINER.IDAPL.DESCRIPTIONS": False}, "CoOpIDAPL"
            ),
            Variant("and descriptions", NO_UDID, "CoOpIDAPL"),
            Variant("and discriminator", {}, "CoOpIDAPL"),
        ],
        **BASE,
    ),
    "domain": Protocol(
        "Table 4: ImageNet to its four variants",
        ("imagenet", "imagenetv2", "imagenet_sketch", "imagenet_a", "imagenet_r"),
        **TRANSFER,
    ),
    "few-shot": Protocol(
        "1 to 16 shots of all classes",
        ELEVEN,
        rows=sweep("shots", "DATASET.NUM_SHOTS", (1, 2, 4, 8, 16)),
        recipe_suffix="_few_shot",
    ),
    "sensitivity": Protocol(
        "Figure 3: epochs, alpha and beta",
        ("dtd", "stanford_cars", "food101"),
        rows=[
            *sweep("epochs", "OPTIM.MAX_EPOCH", (10, 25, 50, 100), method="CoOp"),
            *sweep("epochs", "OPTIM.MAX_EPOCH", (10, 25, 50, 100)),
            *sweep("alpha", "TRAINER.IDAPL.ALPHA", (0.05, 0.1, 0.2, 0.4)),
            *sweep("beta", "TRAINER.IDAPL.BETA", (0.5, 2, 5, 10)),
        ],
        **BASE,
    ),
    "names": Protocol(
        "Figure 1: a context learned beside poorer and richer class names",
        ("fgvc_aircraft",),
        rows=[
            Variant("code names", {"DATASET.NAMES": "codes"}, "CoOp"),
            Variant("original names", {}, "CoOp"),
            Variant("richer names", {}, "CoOp", takes="DATASET.NAMES"),
            Variant(
                "refined names",
                {"TRAINER.CNOP.LEARN": "context"},
                "CnOp",
                after=Variant(method="CnOp"),
            ),
        ],
        bars=True,
        **BASE,
    ),
    "views": Protocol(
        "Stored views against a fresh view every epoch",
        ("eurosat", "dtd"),
        rows=[
            Variant(f"views {v or 'fresh'}", {"DATALOADER.VIEWS": v}) for v in (1, 2, 4, 8, 16, 0)
        ],
        **BASE,
    ),
    "discriminator": Protocol(
        "IDAPL's discriminator, and a warm-up of it",
        ("eurosat", "caltech101", "stanford_cars"),
        rows=[
            Variant("no discriminator", NO_UDID, "CoOpIDAPL"),
            Variant("discriminator", {}, "CoOpIDAPL"),
            Variant("discriminator and warm-up", {"TRAINER.IDAPL.WARMUP_STEPS": 100}, "CoOpIDAPL"),
        ],
        bars=True,
        **BASE,
    ),
    "plus-ablation": Protocol(
        "IDAPLPlus without each of its parts",
        ("eurosat", "caltech101", "dtd"),
        rows=[
            Variant(label, {f"TRAINER.{key}": value for key, value in changes.items()}, "IDAPLPlus")
            for label, changes in PLUS_PARTS.items()
        ],
        **BASE,
    ),
    "tai-losses": Protocol(
        "TaI-DPT's Table A: three losses",
        MULTI_LABEL,
        rows=[
            Variant(loss, CAPTIONS | {"TRAINER.TAIDPT.LOSS": loss}, "TaIDPT")
            for loss in ("bce", "asl", "ranking")
        ],
        **TAI,
    ),
    "tai-backbones": Protocol(
        "TaI-DPT's Table B: another backbone",
        MULTI_LABEL[:2],
        rows=[Variant("TaI-DPT", CAPTIONS | LAION, "TaIDPT")],
        **TAI,
    ),
    "tai-images": Protocol(
        "TaI-DPT's Table C: captions against labelled images",
        MULTI_LABEL[:1],
        rows=[
            Variant("zero-shot, dense", RN50 | {"TRAINER.ZEROSHOT.DENSE": True}, "ZeroshotCLIP"),
            Variant("TaI", CAPTIONS | GLOBAL_ONLY, "TaIDPT"),
            TAI_DPT,
            Variant("images, global", GLOBAL_ONLY, "TaIDPT"),
            Variant("I-DPT", {}, "TaIDPT"),
        ],
        **TAI,
    ),
    "tai-templates": Protocol(
        "TaI-DPT's Table D: a positive and a negative template",
        MULTI_LABEL,
        rows=[
            Variant("positive", RN50, "ZeroshotCLIP"),
            Variant("negative", RN50 | {TEMPLATE: "a photo without {}."}, "ZeroshotCLIP"),
        ],
        **TAI,
    ),
    "tai-ensemble": Protocol(
        "TaI-DPT's Figure A: joined with few-shot CoOp-DPT, at weight lambda",
        MULTI_LABEL[1:2],
        rows=[
            Variant(f"lambda {w:g}", {"DATASET.NUM_SHOTS": 16}, "TaIDPT", ("lambda", w), TAI_DPT, w)
            for w in (0, 0.2, 0.4, 0.6, 0.8, 1)
        ],
        **TAI,
    ),
    "tai-partial": Protocol(
        "DualCoOp on half of the labels, alone and joined with TaI-DPT",
        MULTI_LABEL,
        rows=[
            Variant(label, {"DATASET.KNOWN_LABELS": 0.5}, "DualCoOp", after=TAI_DPT, weight=weight)
            for label, weight in (("DualCoOp", 1.0), ("DualCoOp + TaI-DPT", 0.9))
        ],
        **TAI,
    ),
}


def protocol_named(name: str) -> Protocol:
    """An unknown name is an error."""
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
