"""Synthetic inputs of a given size. Timing depends on sizes and token counts, not on content."""

import json
import random

import numpy as np
import open_clip
import safetensors.torch
import torch
from PIL import Image

from idapl.backbone.names import OPENAI
from idapl.data.benchmarks.cards import card_of

MAKES = ("Acura RL", "BMW M3", "Chevrolet Silverado 1500", "Dodge Ram Pickup", "Ford F-150")
BODIES = ("Sedan", "Coupe", "Convertible", "Crew Cab", "SUV", "Wagon", "Hatchback")


def class_names(count, style):
    """`short` are ImageNet's names, of 2.4 tokens on average; `long` are like Stanford Cars'."""
    if style == "long":
        names = [f"{year} {m} {b}" for year in range(1980, 2013) for m in MAKES for b in BODIES]
    else:
        names = sorted({name.lower() for name in open_clip.IMAGENET_CLASSNAMES})
        names += [f"young {name}" for name in names[:10]]  # ImageNet has namesakes
    return random.Random(0).sample(names, count)


def draw_data(root, classes, style, shots, tests=1):
    """One data set twice over: as `dtd` in CoOp's layout, and as a folder per class."""
    card, names = card_of("dtd"), class_names(classes, style)
    folder, rng = root / card.layout["images"], np.random.default_rng([classes, shots, tests])
    split = {"train": [], "val": [], "test": []}
    for label, name in enumerate(names):
        for part, count in (("train", shots), ("test", tests)):
            (folder / part / name.replace("/", " ")).mkdir(parents=True)
            for number in range(count):
                path = f"{part}/{name.replace('/', ' ')}/{number}.jpg"
                blots = Image.fromarray(rng.integers(0, 255, (24, 32, 3), dtype=np.uint8))
                blots.resize((320, 240)).save(folder / path)
                split[part].append([path, label, name])
    split["val"] = split["test"]
    (root / card.layout["split"]).write_text(json.dumps(split))
    sentences = {
        name.lower().replace(" ", "_"): [f"The {name} has feature {n} of note." for n in range(8)]
        for name in names
    }
    (root / "gpt4_data").mkdir()
    torch.save(sentences, root / card.descriptions.paths[0])
    (root / "descriptions.json").write_text(json.dumps(sentences))
    return root


def random_backbone(name, folder):
    """The real architecture with random weights, for machines that cannot download."""
    architecture = open_clip.get_model_config(OPENAI[name])
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": architecture}))
    state = open_clip.CLIP(**architecture).state_dict()
    safetensors.torch.save_file(state, folder / "open_clip_model.safetensors")
    return str(folder)
