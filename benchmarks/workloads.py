"""Synthetic inputs of a given size. Timing depends on sizes and token counts, not on content."""

import json
import random
from pathlib import Path

import numpy as np
import open_clip
import safetensors.torch
import torch
from PIL import Image

from idapl.backbone.names import OPENAI
from idapl.backbone.sources import CONFIG, find_source
from idapl.backbone.weights import read_weights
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


def photo(seed, size):
    """Blots of colour under a camera's noise. At 12 megapixels, its JPEG takes 2.4 MB."""
    rng = np.random.default_rng(seed)
    blots = Image.fromarray(rng.integers(20, 235, (24, 32, 3), dtype=np.uint8)).resize(size)
    noise = rng.integers(0, 12, (size[1], size[0], 1), dtype=np.uint8)
    return Image.fromarray(np.minimum(blots, 243) + noise)


def draw_photos(folder, classes, count, size):
    """A folder for each class."""
    for label, name in enumerate(class_names(classes, "short")):
        (inner := folder / name.replace("/", " ")).mkdir(parents=True)
        for number in range(count):
            photo([label, number, *size], size).save(inner / f"{number}.jpg", quality=90)
    return folder


def random_backbone(name, folder):
    """The real architecture with random weights, for machines that cannot download."""
    return _saved(open_clip.get_model_config(OPENAI[name]), folder)


def as_local(backbone, folder):
    """open_clip's name for a backbone that is here already, under which it makes no request."""
    source = find_source(backbone)
    for file in Path(read_weights(source).version.path).parent.iterdir():
        if file.name != CONFIG:
            (folder / file.name).symlink_to(file)
    config = {"model_cfg": source.architecture, "preprocess_cfg": source.preprocessing}
    (folder / CONFIG).write_text(json.dumps(config))
    return f"local-dir:{folder}"


def miniature_backbone(folder):
    """So small that encoding takes next to no time."""
    vision = {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8}
    text = {"width": 64, "heads": 1, "layers": 2}
    return _saved({"embed_dim": 64, "vision_cfg": vision, "text_cfg": text}, folder)


def _saved(architecture, folder):
    folder.mkdir()
    (folder / CONFIG).write_text(json.dumps({"model_cfg": architecture}))
    state = open_clip.CLIP(**architecture).state_dict()
    safetensors.torch.save_file(state, folder / "open_clip_model.safetensors")
    return str(folder)
