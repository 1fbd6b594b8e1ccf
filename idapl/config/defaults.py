"""The settings that all methods share. A method's own stand in its class.

Keys that Dassl has keep Dassl's defaults, so that one YAML file means the same under both hosts.
"""

from typing import Any

from idapl.config.setting import Setting

TRANSFORMS = ("random_resized_crop", "random_margins", "random_flip", "center_crop", "normalize")

_CAPTIONS = {"TRAIN_ON": ["captions"]}
_SGD, _ADAM = {"NAME": ["sgd"]}, {"NAME": ["adam", "adamw"]}
_STEPPED = {"LR_SCHEDULER": ["single_step", "multi_step"]}
_COSINE = {"LR_SCHEDULER": ["cosine"]}

SHARED: dict[str, Setting[Any]] = {
    "OUTPUT_DIR": Setting("./output", path=True),
    "RESUME": Setting("", path=True),
    "SEED": Setting(-1, least=-1, most=2**32 - 1),
    "USE_CUDA": Setting(True),
    "VERBOSE": Setting(True),
    "TRAINER.NAME": Setting(""),
    "MODEL.BACKBONE.NAME": Setting(""),
    "MODEL.INIT_WEIGHTS": Setting("", path=True),
    "MODEL.DEVICE": Setting("auto"),
    "MODEL.PRECISION": Setting("auto", ("auto", "fast", "fp32", "fp16", "bf16")),
    "INPUT.SIZE": Setting((224, 224), least=1),
    "INPUT.INTERPOLATION": Setting("bilinear", ("bilinear", "bicubic", "nearest")),
    "INPUT.TRANSFORMS": Setting((), TRANSFORMS),
    "INPUT.RRCROP_SCALE": Setting((0.08, 1.0), least=1e-4, most=1),
    "INPUT.PIXEL_MEAN": Setting((0.485, 0.456, 0.406)),
    "INPUT.PIXEL_STD": Setting((0.229, 0.224, 0.225), least=1e-6),
    "INPUT.STRETCH": Setting(False),
    "INPUT.PAD": Setting(False),
    "INPUT.BIT_DEPTH": Setting(0, least=0, most=16),  # 0 takes what the data shows
    "INPUT.COLOUR_PROFILES": Setting(True),
    "INPUT.FAST_JPEG": Setting(True),
    "DATASET.ROOT": Setting("", path=True),
    "DATASET.NAME": Setting("", path=True),
    "DATASET.NUM_SHOTS": Setting(-1, least=-1, only_if={"TRAIN_ON": ["images"]}),
    "DATASET.SUBSAMPLE_CLASSES": Setting("all", ("all", "base", "new")),
    "DATASET.DESCRIPTIONS": Setting("", path=True),
    "DATASET.NAMES": Setting("", path=True),
    "DATASET.IMAGES": Setting("", path=True),
    "DATASET.COLUMNS": Setting(()),
    "DATASET.SKIP_UNREADABLE": Setting(False),
    "DATASET.HOLD_OUT": Setting(0.2, least=0, most=0.9),
    "DATASET.SHOTS_FIRST": Setting(True),
    "DATASET.TRAIN_ON": Setting("images", ("images", "captions")),
    "DATASET.CAPTIONS": Setting("", path=True, only_if=_CAPTIONS),
    "DATASET.CLASSES": Setting("", path=True),
    "DATASET.SYNONYMS": Setting("", path=True, only_if=_CAPTIONS),
    "DATASET.KNOWN_LABELS": Setting(1.0, least=0.01, most=1),
    "DATALOADER.VIEWS": Setting(0, least=0),
    "DATALOADER.NUM_WORKERS": Setting(4),
    "DATALOADER.TRAIN_X.BATCH_SIZE": Setting(32, least=1),
    "DATALOADER.TEST.BATCH_SIZE": Setting(32, least=1),
    "OPTIM.NAME": Setting("adam", ("sgd", "adam", "adamw")),
    "OPTIM.LR": Setting(0.0003, least=0),
    "OPTIM.MAX_EPOCH": Setting(10, least=1, only_if={"STEPS_PER_SHOT": [0]}),
    "OPTIM.STEPS_PER_SHOT": Setting(0, least=0),  # above 0, it gives the length in place of epochs
    "OPTIM.WEIGHT_DECAY": Setting(5e-4, least=0),
    "OPTIM.MOMENTUM": Setting(0.9, least=0, most=1, only_if=_SGD),
    "OPTIM.SGD_DAMPNING": Setting(0.0, least=0, most=1, only_if=_SGD),
    "OPTIM.SGD_NESTEROV": Setting(False, only_if=_SGD),
    "OPTIM.ADAM_BETA1": Setting(0.9, least=0, most=0.999999, only_if=_ADAM),
    "OPTIM.ADAM_BETA2": Setting(0.999, least=0, most=0.999999, only_if=_ADAM),
    "OPTIM.ADAM_EPS": Setting(1e-8, least=1e-30, only_if=_ADAM),
    "OPTIM.LR_SCHEDULER": Setting("single_step", ("cosine", "single_step", "multi_step")),
    "OPTIM.LR_EVERY": Setting("epoch", ("epoch", "step"), only_if=_COSINE),
    "OPTIM.MIN_LR": Setting(0.0, least=0, only_if=_COSINE),
    "OPTIM.STEPSIZE": Setting((-1,), only_if=_STEPPED),
    "OPTIM.GAMMA": Setting(0.1, least=0, only_if=_STEPPED),
    "OPTIM.WARMUP_EPOCH": Setting(-1),
    "OPTIM.WARMUP_TYPE": Setting("linear", ("constant", "linear")),
    "OPTIM.WARMUP_CONS_LR": Setting(1e-5, least=0, only_if={"WARMUP_TYPE": ["constant"]}),
    "OPTIM.WARMUP_MIN_LR": Setting(1e-5, least=0, only_if={"WARMUP_TYPE": ["linear"]}),
    "TRAIN.PRINT_FREQ": Setting(10, least=1),
    "TRAIN.CHECKPOINT_FREQ": Setting(0, least=0),
    "TRAIN.VAL_FREQ": Setting(0, least=0),
    "TEST.FINAL_MODEL": Setting("last_step", ("last_step", "best_val")),
    "TEST.SPLIT": Setting("test", ("test", "val")),
    "TEST.EVERY": Setting(1, least=1),
    "TEST.NO_TEST": Setting(False),
    "TEST.PER_CLASS_RESULT": Setting(False),
    "TEST.COMPUTE_CMAT": Setting(False),
}

# Accepted, so that CoOp's files and commands work, but they change no result here.
WITHOUT_EFFECT = {
    *("VERBOSE", "DATALOADER.NUM_WORKERS", "DATALOADER.TEST.BATCH_SIZE"),
    *("TEST.PER_CLASS_RESULT", "TEST.COMPUTE_CMAT"),
}
# How a user's own image files are decoded.
OF_DECODING = {"INPUT.BIT_DEPTH", "INPUT.COLOUR_PROFILES", "INPUT.FAST_JPEG"}
PATHS = {key for key, setting in SHARED.items() if setting.path}

# Settings that leave the learned tensors as they are, or whose outcome is compared in their place:
# a file's content, the weights, the precision in effect.
INCIDENTAL = {
    *WITHOUT_EFFECT,
    *PATHS,
    *("USE_CUDA", "MODEL.DEVICE", "MODEL.BACKBONE.NAME", "MODEL.PRECISION"),
    *("DATASET.COLUMNS", "DATASET.SKIP_UNREADABLE", "DATASET.HOLD_OUT", "DATASET.SHOTS_FIRST"),
    *("TRAIN.PRINT_FREQ", "TRAIN.CHECKPOINT_FREQ", "TRAIN.VAL_FREQ"),
    *("TEST.SPLIT", "TEST.EVERY", "TEST.NO_TEST"),
}

# What a method without a YAML file starts from: CoOp's recipe, at 50 epochs.
USUAL_RECIPE = {
    "MODEL.BACKBONE.NAME": "ViT-B/16",
    "DATALOADER.TEST.BATCH_SIZE": 100,
    "INPUT.TRANSFORMS": ("random_resized_crop", "random_flip", "normalize"),
    "OPTIM.NAME": "sgd",
    "OPTIM.LR": 0.002,
    "OPTIM.MAX_EPOCH": 50,
    "OPTIM.LR_SCHEDULER": "cosine",
    "OPTIM.WARMUP_EPOCH": 1,
    "OPTIM.WARMUP_TYPE": "constant",
    "TRAIN.PRINT_FREQ": 5,
}


def coop_precision() -> Setting[str]:
    """CoOp's PREC. On a CPU all three mean fp32; on a GPU the first two mean mixed precision."""
    return Setting("fp16", ("fp16", "amp", "fp32"))
