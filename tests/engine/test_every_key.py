"""Each key of the settings alters a run, is refused, or is documented as having no effect."""

import json
import re

import pytest
import safetensors.torch
import torch
from PIL import ImageCms

import idapl
from idapl import IdaplError
from idapl.config.defaults import WITHOUT_EFFECT
from idapl.config.tree import flatten
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.methods.registry import BUILT_IN, all_settings
from idapl.support.tensors import tensor_digests
from tests.support import (
    NAMES,
    REPO,
    draw_benchmark,
    draw_folder,
    draw_table,
    grey_backbone,
    picture,
    quick,
    train,
)

# They choose the hardware and its arithmetic, so on a CPU they have nothing to choose.
OF_A_GPU = {"USE_CUDA", "MODEL.DEVICE", *(key for key in all_settings() if key.endswith(".PREC"))}
CAPTIONS = {"data": "{}/captions.txt", "method": "TaIDPT", "DATASET.CLASSES": "{}/classes.txt"}
TAGS = {"data": "{}/table/labels.csv", "method": "TaIDPT"}
DTD = {"data": "dtd", "DATASET.ROOT": "{}/root"}
ADAM, STEPPED = (
    {"OPTIM.NAME": "adam"},
    {"OPTIM.LR_SCHEDULER": "single_step", "OPTIM.STEPSIZE": (1,)},
)
SEARCHED = DTD | {"TRAINER.TIP.ALPHA": 0.0}
DESCRIBED = {"DATASET.DESCRIPTIONS": "{}/descriptions.json"}

# By key: another value, and the run in which it matters. Any other key gets a value by its type.
CASES = {
    "MODEL.DEVICE": ("cpu", {}),
    "OUTPUT_DIR": ("{}/elsewhere", {}),
    "RESUME": ("{}/nowhere", {}),
    "SEED": (0, {}),
    "TRAINER.NAME": ("CoOp", {"method": None}),
    "MODEL.BACKBONE.NAME": ("{}/grey", {}),
    "MODEL.INIT_WEIGHTS": ("{}/earlier", {}),
    "INPUT.SIZE": ((64, 64), TAGS),
    "INPUT.TRANSFORMS": (("random_flip", "normalize"), {}),
    "INPUT.RRCROP_SCALE": ((0.5, 1.0), DTD),
    "INPUT.BIT_DEPTH": (12, {"data": "{}/deep"}),
    "INPUT.COLOUR_PROFILES": (False, {"data": "{}/profiled"}),
    "INPUT.FAST_JPEG": (False, {"data": "{}/large"}),
    "DATASET.ROOT": ("{}/other-root", DTD),
    "DATASET.NAME": ("{}/deep", {}),
    "DATASET.NUM_SHOTS": (2, {}),
    "DATASET.SUBSAMPLE_CLASSES": ("base", {}),
    "DATASET.HOLD_OUT": (0.0, {}),
    "DATASET.SHOTS_FIRST": (False, {"DATASET.NUM_SHOTS": 5}),
    "DATASET.DESCRIPTIONS": ("{}/descriptions.json", {}),
    "DATASET.NAMES": ("codes", {}),
    "DATASET.IMAGES": ("{}/nowhere", TAGS),
    "DATASET.COLUMNS": (("file", "tags"), TAGS),
    "DATASET.SKIP_UNREADABLE": (True, {"data": "{}/broken"}),
    "DATASET.CAPTIONS": ("{}/more-captions.txt", CAPTIONS),
    "DATASET.CLASSES": ("{}/reversed.txt", {}),
    "DATASET.SYNONYMS": ("{}/synonyms.txt", CAPTIONS),
    "DATASET.KNOWN_LABELS": (0.5, TAGS),
    "DATALOADER.VIEWS": (1, {}),
    "OPTIM.ADAM_BETA1": (0.5, ADAM),
    "OPTIM.ADAM_BETA2": (0.5, ADAM),
    "OPTIM.ADAM_EPS": (1e-3, ADAM),
    "OPTIM.STEPS_PER_SHOT": (1, {"OPTIM.MAX_EPOCH": 50, "OPTIM.STEPS_PER_SHOT": 2}),
    "OPTIM.LR_EVERY": ("step", {"DATALOADER.TRAIN_X.BATCH_SIZE": 4}),
    "OPTIM.MIN_LR": (0.001, {}),
    "OPTIM.STEPSIZE": ((2,), STEPPED),
    "OPTIM.GAMMA": (0.5, STEPPED),
    "OPTIM.WARMUP_MIN_LR": (0.01, {"OPTIM.WARMUP_TYPE": "linear"}),
    "OPTIM.WARMUP_TYPE": ("linear", {"OPTIM.WARMUP_EPOCH": 2}),
    "TRAIN.PRINT_FREQ": (1, DTD),
    "TRAIN.VAL_FREQ": (1, DTD),
    "TEST.FINAL_MODEL": ("best_val", DTD | {"OPTIM.MAX_EPOCH": 8, "OPTIM.LR": 1e-4}),
    "TEST.SPLIT": ("val", DTD),
    "TRAINER.COOP.N_CTX": (2, {"TRAINER.COOP.CTX_INIT": ""}),
    "TRAINER.COCOOP.N_CTX": (2, {"TRAINER.COCOOP.CTX_INIT": ""}),
    "TRAINER.IDAPL.DESCRIPTIONS": (False, DESCRIBED),
    "TRAINER.IDAPL.DESCRIPTION_WEIGHT": (3.0, DESCRIBED),
    "TRAINER.PLUS.UNSEEN_DESCRIPTIONS": (False, DESCRIBED),
    "TRAINER.HEAD.DESCRIPTIONS": (False, DESCRIBED),
    "TRAINER.HEAD.FALSE_ALARMS": (0.5, {}),
    "TRAINER.ZEROSHOT.TEMPLATE": ("a drawing of {{}}.", {}),
    "TRAINER.TIP.SEARCH": (False, SEARCHED),
    "TRAINER.TIP.ALPHA_LIMIT": (5.0, SEARCHED),
    "TRAINER.TIP.BETA_LIMIT": (5.0, SEARCHED),
    "TRAINER.LORA.TEMPLATE": ("a drawing of {{}}.", {}),
    "TRAINER.TAIDPT.CAPTION_SHARPNESS": (5.0, CAPTIONS),
}
# Here, their other value contradicts an argument or names nothing.
REFUSED = {
    "OUTPUT_DIR",
    "RESUME",
    "DATASET.NAME",
    "DATASET.IMAGES",
    "DATASET.COLUMNS",
    "DATASET.CAPTIONS",
    "DATASET.TRAIN_ON",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory, vit):
    root = tmp_path_factory.mktemp("keys")
    for name in ("photos", "broken"):
        draw_folder(root / name, count=5)
    (root / "broken/yak/bad.jpg").write_text("?")
    for label, name in enumerate(NAMES):
        for folder in ("deep", "profiled", "large"):
            (root / folder / name).mkdir(parents=True)
        for number in range(5):
            image = picture(10 * label + number, (60 * label, 90, 120))
            image.convert("L").convert("I;16").save(root / f"deep/{name}/{number}.png")
            image.save(root / f"profiled/{name}/{number}.png", icc_profile=swapped_profile())
            image.resize((300, 260)).save(root / f"large/{name}/{number}.jpg")
    draw_table(root / "table", 16)
    draw_benchmark(root / "root")
    draw_benchmark(root / "other-root", names=("banded", "woven"))
    grey_backbone(vit, root)
    texts = {
        "captions.txt": "two yaks\na red fox and a sea lion\nan ox",
        "more-captions.txt": "a yak and a red fox",
        "classes.txt": "\n".join(NAMES),
        "reversed.txt": "\n".join(reversed(NAMES)),
        "synonyms.txt": "red fox\nsea lion\nyak, ox",
        "descriptions.json": json.dumps({name: f"It is like no {name}." for name in NAMES}),
    }
    for name, text in texts.items():
        (root / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDAPL_CACHE", str(root / "cache"))
        train(root / "photos", root / "earlier", vit)
    return root


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")


@pytest.fixture(scope="module")
def outcome(files, vit):
    """What a run did, leaving out all that merely repeats its settings. None if it was refused."""
    known = {}

    def run(case):
        settings = {k: v.format(files) if isinstance(v, str) else v for k, v in case.items()}
        data, method = settings.pop("data"), settings.pop("method")
        folder = files / f"run{len(known)}"
        try:
            model = idapl.train(
                data, folder, method=method, settings=quick(vit, method) | settings, verbose=False
            )
        except IdaplError:
            return None
        try:
            scores = model.predict(picture(0), ["gnu", *model.classes])
        except IdaplError:  # it scores no unseen class
            scores = model.predict(picture(0))
        return (
            tensor_digests(safetensors.torch.load_file(folder / "model.safetensors")),
            scores,
            model.results.per_class,
            sorted(path.name for path in folder.iterdir()),
            (folder / "log.txt").read_text().count("epoch ["),
        )

    def remembered(case):
        if (name := repr(sorted(case.items()))) not in known:
            known[name] = run(case)
        return known[name]

    return remembered


def other_value(setting, current):
    if setting.choices:
        return [choice for choice in setting.choices if choice != current][-1]
    if isinstance(current, bool):
        return not current
    if isinstance(current, str):
        return "an image of one"
    if isinstance(current, tuple):
        return tuple(value / 2 for value in current)
    if isinstance(current, int):
        return current - 1 if current - 1 >= max(1, setting.least) else max(1, current + 1)
    return current / 2 or 0.5


def case_of(key, vit):
    """The run to change, and the changed value."""
    setting = all_settings()[key]
    readers = [name for name, method in BUILT_IN.items() if key in method.declared_settings]
    method = readers[0] if readers else "CoOpIDAPL"
    base = {"data": TAGS["data"] if BUILT_IN[method].multi_label else "{}/photos", "method": method}
    node = key.rpartition(".")[0]
    if readers:
        base |= {f"{node}.{name}": values[0] for name, values in setting.only_if.items()}
    if key in CASES:
        return base | CASES[key][1], CASES[key][0]
    given = quick(vit, method) | {k: v for k, v in base.items() if k.isupper()}
    current = flatten(Request(recipe(method), given=given).config())[key]
    return base, other_value(setting, current)


@pytest.mark.parametrize("key", all_settings())
def test_a_changed_value_alters_the_run_or_is_refused(outcome, vit, key):
    base, value = case_of(key, vit)
    if key in OF_A_GPU:
        base["USE_CUDA"] = key == "USE_CUDA" and not torch.cuda.is_available()
    before, after = outcome(base), outcome(base | {key: value})
    assert before or after
    if key in WITHOUT_EFFECT | OF_A_GPU:
        assert after == before
    else:
        assert after != before
        assert after or key in REFUSED


def test_the_manual_lists_exactly_the_keys_without_effect():
    section = (
        (REPO / "docs/settings.md").read_text().split("## Keys without effect")[1].split("\n## ")[0]
    )
    listed = set(re.findall(r"^\| `([\w.]+)`", section, re.MULTILINE))
    assert listed == WITHOUT_EFFECT | {"USE_CUDA", "PREC"}
