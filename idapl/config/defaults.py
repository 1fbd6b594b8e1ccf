"""The settings that all methods share. A method's own stand beside it, under TRAINER.

Keys that Dassl has keep Dassl's defaults, so that one YAML file means the same under both hosts.
"""

from idapl.config.tree import Setting

TRANSFORMS = ("random_resized_crop", "random_flip", "center_crop", "normalize")

SHARED = {
    "OUTPUT_DIR": Setting("./output"),
    "RESUME": Setting(""),
    "SEED": Setting(-1, most=2**32 - 1),
    "USE_CUDA": Setting(True),
    "VERBOSE": Setting(True),
    "TRAINER.NAME": Setting(""),
    "MODEL.BACKBONE.NAME": Setting(""),
    "MODEL.INIT_WEIGHTS": Setting(""),
    "MODEL.PRECISION": Setting("auto", ("auto", "fp32", "fp16", "bf16")),
    "INPUT.SIZE": Setting((224, 224), least=1),
    "INPUT.INTERPOLATION": Setting("bilinear", ("bilinear", "bicubic", "nearest")),
    "INPUT.TRANSFORMS": Setting((), TRANSFORMS),
    "INPUT.RRCROP_SCALE": Setting((0.08, 1.0), least=1e-4, most=1),
    "INPUT.PIXEL_MEAN": Setting((0.485, 0.456, 0.406)),
    "INPUT.PIXEL_STD": Setting((0.229, 0.224, 0.225), least=1e-6),
    "INPUT.STRETCH": Setting(False),
    "DATASET.ROOT": Setting(""),
    "DATASET.NAME": Setting(""),
    "DATASET.NUM_SHOTS": Setting(-1, least=-1),
    "DATASET.SUBSAMPLE_CLASSES": Setting("all", ("all", "base", "new")),
    "DATASET.DESCRIPTIONS": Setting(""),
    "DATASET.NAMES": Setting(""),
    "DATASET.IMAGES": Setting(""),
    "DATASET.COLUMNS": Setting(()),
    "DATASET.SKIP_UNREADABLE": Setting(False),
    "DATASET.HOLD_OUT": Setting(0.2, least=0, most=0.9),
    "DATASET.TRAIN_ON": Setting("images", ("images", "captions")),
    "DATASET.CAPTIONS": Setting(""),
    "DATASET.CLASSES": Setting(""),
    "DATASET.SYNONYMS": Setting(""),
    "DATASET.KNOWN_LABELS": Setting(1.0, least=0.01, most=1),
    "DATALOADER.VIEWS": Setting(4, least=0),
    "DATALOADER.NUM_WORKERS": Setting(4),
    "DATALOADER.TRAIN_X.BATCH_SIZE": Setting(32, least=1),
    "DATALOADER.TEST.BATCH_SIZE": Setting(32, least=1),
    "OPTIM.NAME": Setting("adam", ("sgd", "adam", "adamw")),
    "OPTIM.LR": Setting(0.0003, least=0),
    "OPTIM.MAX_EPOCH": Setting(10, least=1),
    "OPTIM.WEIGHT_DECAY": Setting(5e-4, least=0),
    "OPTIM.MOMENTUM": Setting(0.9, least=0, most=1),
    "OPTIM.SGD_DAMPNING": Setting(0.0, least=0, most=1),
    "OPTIM.SGD_NESTEROV": Setting(False),
    "OPTIM.ADAM_BETA1": Setting(0.9, least=0, most=0.999999),
    "OPTIM.ADAM_BETA2": Setting(0.999, least=0, most=0.999999),
    "OPTIM.LR_SCHEDULER": Setting("single_step", ("cosine", "single_step", "multi_step")),
    "OPTIM.STEPSIZE": Setting((-1,)),
    "OPTIM.GAMMA": Setting(0.1, least=0),
    "OPTIM.WARMUP_EPOCH": Setting(-1),
    "OPTIM.WARMUP_TYPE": Setting("linear", ("constant", "linear")),
    "OPTIM.WARMUP_CONS_LR": Setting(1e-5, least=0),
    "OPTIM.WARMUP_MIN_LR": Setting(1e-5, least=0),
    "TRAIN.PRINT_FREQ": Setting(10, least=1),
    "TRAIN.CHECKPOINT_FREQ": Setting(0, least=0),
    "TEST.FINAL_MODEL": Setting("last_step", ("last_step", "best_val")),
    "TEST.SPLIT": Setting("test", ("test", "val")),
    "TEST.EVERY": Setting(1, least=1),
    "TEST.NO_TEST": Setting(False),
    "TEST.PER_CLASS_RESULT": Setting(False),
    "TEST.COMPUTE_CMAT": Setting(False),
}

# Settings that leave the learned tensors as they are, or that name a file whose content is
# compared in their place.
INCIDENTAL = {
    *("OUTPUT_DIR", "RESUME", "USE_CUDA", "VERBOSE", "MODEL.BACKBONE.NAME", "MODEL.PRECISION"),
    *("DATASET.ROOT", "DATASET.NAME", "DATASET.DESCRIPTIONS", "DATASET.CLASSES"),
    *("DATASET.SYNONYMS", "DATALOADER.NUM_WORKERS", "DATALOADER.TEST.BATCH_SIZE"),
    *("TRAIN.PRINT_FREQ", "TRAIN.CHECKPOINT_FREQ", "TEST.SPLIT", "TEST.EVERY", "TEST.NO_TEST"),
    *("TEST.PER_CLASS_RESULT", "TEST.COMPUTE_CMAT", "DATASET.CAPTIONS", "MODEL.INIT_WEIGHTS"),
    *("DATASET.IMAGES", "DATASET.COLUMNS", "DATASET.SKIP_UNREADABLE", "DATASET.HOLD_OUT"),
}

# CoOp's PREC. On a CPU all three mean fp32; on a GPU the first two mean mixed precision.
PREC = Setting("fp16", ("fp16", "amp", "fp32"))
