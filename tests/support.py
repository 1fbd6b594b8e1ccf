"""Builders of small models, data sets and runs."""

import json
import shutil
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import open_clip
import safetensors.torch
import torch
from PIL import Image

import idapl
from idapl.categories import Category
from idapl.data.benchmarks.cards import card_of
from idapl.engine.models.state import build_method
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.methods.registry import BUILT_IN, methods

REPO = Path(__file__).parents[1]
# Three different widths, so that none can stand in for another unnoticed.
TEXT = {"context_length": 77, "vocab_size": 49408, "width": 128, "heads": 2, "layers": 3}
TINY_VIT = {
    "embed_dim": 48,
    "quick_gelu": True,
    "vision_cfg": {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8},
    "text_cfg": TEXT,
}
TINY_RESNET = TINY_VIT | {"vision_cfg": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8}}
NAMES = ("red_fox", "Sea Lion", "yak")


def random_clip(architecture):
    """open_clip's own model: the oracle. Biases and norms are perturbed, so that they matter."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = open_clip.CLIP(**architecture, init_logit_scale=3.0).eval().requires_grad_(False)
        for name, tensor in model.state_dict().items():
            if tensor.ndim == 1:
                noise = 0.1 * torch.randn(tensor.shape)
                tensor += noise.abs() if "running_var" in name else noise
    return model


def grey_backbone(backbone, folder, **more):
    """The same weights, as if trained under other colour statistics and resizing than OpenAI's."""
    copy = shutil.copytree(backbone, folder / "grey")
    config = json.loads((copy / "open_clip_config.json").read_text())
    config["preprocess_cfg"] = {"mean": [0.5] * 3, "std": [0.25] * 3, **more}
    (copy / "open_clip_config.json").write_text(json.dumps(config))
    return str(copy)


def picture(seed, colour=(128, 128, 128), size=(40, 36)):
    noise = np.random.default_rng(seed).integers(-60, 60, (size[1], size[0], 3))
    return Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8))


def draw(path, label=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    colour = np.random.default_rng(label).integers(0, 255, 3)
    picture(zlib.crc32("/".join(path.parts[-3:]).encode()), colour).save(path)
    return path


def draw_folder(folder, names=NAMES, count=10):
    for label, name in enumerate(names):
        for number in range(count):
            draw(folder / name / f"{number}.png", label)
    return folder


def draw_table(folder, count=24):
    """A multi-label CSV in which image n has the classes of n's binary digits."""
    lines = ["path,labels"]
    for number in range(count):
        draw(folder / f"{number}.png", number % 8)
        names = [name for bit, name in enumerate(NAMES) if number >> bit & 1]
        lines.append(f"{number}.png,{';'.join(names)}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def draw_benchmark(
    root, name="dtd", names=("banded", "blotchy", "Polka_dots", "zigzagged", "woven")
):
    """A miniature in CoOp's layout, with a split file and descriptions."""
    card, split = card_of(name), {}
    for part, count in (("train", 6), ("val", 3), ("test", 4)):
        split[part] = [
            [f"{title}/{part}{n}.jpg", label, title]
            for label, title in enumerate(names)
            for n in range(count)
        ]
        for path, label, _ in split[part]:
            draw(root / card.layout["images"] / path, label)
    (root / card.layout["split"]).write_text(json.dumps(split))
    _describe(root, card, names)
    return root


IMAGENET = {"n01": "missile", "n02": "tench", "n03": "missile", "n04": "sea lion"}


def draw_imagenet_family(root):
    """ImageNet and its four variants; A and R have two of the four classes."""
    for name in ("imagenet", "imagenetv2", "imagenet_sketch", "imagenet_a", "imagenet_r"):
        card = card_of(name)
        for folder in card.layout["parts"].values():
            for label, wnid in enumerate(IMAGENET):
                if name not in ("imagenet_a", "imagenet_r") or label >= 2:
                    inner = str(label) if card.layout.get("numbered") else wnid
                    for number in range(3):
                        draw(root / folder / inner / f"{wnid}_{number}.jpg", label)
            (root / folder / "README.txt").write_text("not a class")
        names = "".join(f"{wnid} {title}\n" for wnid, title in IMAGENET.items())
        (root / card.layout["names"]).write_text(names)
    _describe(root, card, IMAGENET.values())
    return root


def _describe(root, card, names):
    file = root / card.descriptions.paths[0]
    file.parent.mkdir(exist_ok=True)
    torch.save(
        {n.lower().replace(" ", "_"): [f"{n} is plain.", f"It is {n}."] for n in names}, file
    )


def quick(backbone, method="", **more):
    """Settings under which the method trains in an instant. `__` stands for a dot."""
    own = methods()[method].declared_settings if method else {}
    usual = methods()[method].recipe if method else {}
    side = 64 if "resnet" in Path(backbone).name else 32
    return {
        "MODEL.BACKBONE.NAME": backbone,
        "INPUT.SIZE": (side, side),
        "OPTIM.MAX_EPOCH": 3,
        "DATALOADER.TRAIN_X.BATCH_SIZE": 8,
        **{key: 0 for key in usual if key == "OPTIM.STEPS_PER_SHOT"},
        **{key: 3 for key in own if "PROMPT_DEPTH" in key},
        **{key: 0.8 for key in own if key.endswith(".RATIO")},  # so few steps need a large share
        **{key.replace("__", "."): value for key, value in more.items()},
    }


def words(settings):
    return [str(word) for pair in settings.items() for word in pair]


def train(data, out, backbone, method="CoOpIDAPL", **more):
    return idapl.train(
        data, out, method=method, settings=quick(backbone, method, **more), verbose=False
    )


def method_on(name, backbone, classes=NAMES, **more):
    """On the CPU, where the oracles are."""
    categories = [c if isinstance(c, Category) else Category.named(c) for c in classes]
    settings = quick(backbone, name, **{"USE_CUDA": False} | more)
    return build_method(Request(recipe(name), given=settings, own_data=False).config(), categories)


def config_of(method):
    return configure(method.settings)


def examples(plain=(), views=(), validation=(), groups=None):
    """What the engine would hand to `fit`: one batch for the plain view, and one for each other."""
    return SimpleNamespace(
        plain=lambda: iter([plain]),
        view=lambda number: iter([views[number]]),
        view_count=len(views),
        groups=torch.arange(len(plain[1]) if plain else 0) if groups is None else groups,
        validation=lambda: iter([validation] if validation else []),
    )


def same_tensors(*folders):
    first, second = (safetensors.torch.load_file(f / "model.safetensors") for f in folders)
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


def padded_features(model, embedded, deep=()):
    """The plain computation, by open_clip's own forward pass: each text padded to 77 tokens."""
    padded = torch.stack([torch.cat([e, e.new_zeros(77 - len(e), e.shape[1])]) for e in embedded])
    ids = torch.zeros(len(embedded), 77, dtype=torch.long)
    ids[range(len(embedded)), [len(e) - 1 for e in embedded]] = 1  # where it pools
    hooks = [model.token_embedding.register_forward_hook(lambda *_: padded)]
    for block, prompt in zip(model.transformer.resblocks[1:], deep, strict=False):

        def overwrite(_, inputs, prompt=prompt):
            x = inputs[0].clone()
            x[:, 1 : 1 + len(prompt)] = prompt
            return (x, *inputs[1:])

        hooks.append(block.register_forward_pre_hook(overwrite))
    try:
        return model.encode_text(ids)
    finally:
        for hook in hooks:
            hook.remove()


LEARNING = [name for name in BUILT_IN if name not in ("ZeroshotCLIP", "ZeroshotTagger")]
STEPPING = [name for name in LEARNING if name not in ("LinearProbe", "IDAPLHead")]
BASELINES = ["KgCoOp", "ProGrad", "PLOT", "CLIPAdapter", "CLIPASelf", "RAMT"]
SINGLE_LABEL = [name for name, method in BUILT_IN.items() if not method.multi_label]
