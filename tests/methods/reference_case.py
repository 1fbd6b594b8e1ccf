"""One training step on real ViT-B/16 weights, with fixed inputs and prompts.

`reference_values.json` holds what the reference programs gave for it. To compare with one live, set
DASSL_DIR and its checkout's variable, and run:

    python -m tests.methods.reference_case TRAINER [--record]
"""

import json
import re
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch

from benchmarks import reference
from idapl.categories import Category
from idapl.data.dataset import Dataset
from idapl.engine.models.opening import find_model, open_model
from idapl.engine.models.state import build_method
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.methods.registry import BUILT_IN
from tests.support import config_of, draw_benchmark

VALUES = Path(__file__).with_name("reference_values.json")
NAMES = ("banded", "Polka_dots", "sea or lake")
LABELS = torch.tensor([2, 0])


def fixed(name, shape, scale):
    """NumPy's legacy generator gives the same numbers in every release."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tuple(shape))
    return torch.tensor(scale * noise, dtype=torch.float32)


def pixels():
    return fixed("pixels", (2, 3, 14, 14), 1).repeat_interleave(16, 2).repeat_interleave(16, 3)


def our_method(trainer):
    classes = [Category("d", n, n, descriptions=(f"{n} is plain.", f"It is {n}.")) for n in NAMES]
    method = build_method(configure(recipe(trainer), {"USE_CUDA": False}), classes)
    for name, parameter in method.named_parameters():
        parameter.data = fixed(name, parameter.shape, 0.02)
    return method


def summarised(logits, loss, gradients):
    """Of each gradient: its first elements, and its products with three fixed unit vectors."""
    values = {"logits": logits.flatten().tolist(), "loss": [float(loss)]}
    for name, gradient in gradients.items():
        probes = torch.nn.functional.normalize(fixed(f"probe {name}", (3, gradient.numel()), 1))
        values[name] = [*gradient.flatten()[:3].tolist(), *(probes @ gradient.flatten()).tolist()]
    return {name: [float(f"{number:.9g}") for number in row] for name, row in values.items()}


def record(trainer, folder):
    settings = recipe(trainer) | {"DATASET.NAME": "DescribableTextures", "SEED": 1}
    settings |= {
        key: "fp32" for key in BUILT_IN[trainer].declared_settings if key.endswith(".PREC")
    }
    ours, data = our_method(trainer), draw_benchmark(folder, names=NAMES)
    weights = reference.save_weights("ViT-B/16", folder / "clip.pt")
    theirs = reference.build_trainer(trainer, weights, data, settings)

    patterns = ours.reference_keys | {r"fc\d\..*": r"discriminator.\g<0>"}
    twins = {}  # each of our tensors, and those of theirs that make it up
    for model in theirs._models.values():
        for key, parameter in model.named_parameters():
            if parameter.requires_grad:
                [name] = [m.expand(n) for p, n in patterns.items() if (m := re.fullmatch(p, key))]
                twins.setdefault(name, []).append(parameter)
    for name, mine in ours.named_parameters():
        values = mine.data.flatten().split([parameter.numel() for parameter in twins[name]])
        for parameter, value in zip(twins[name], values, strict=True):
            parameter.data = value.view_as(parameter).clone()

    theirs.set_model_mode("eval")
    logits = theirs.model_inference(pixels())
    theirs.save_model(0, str(folder / "run"))  # their own checkpoint must open here too
    opened = open_model(find_model(folder / "run"), config_of(ours), Dataset("d", ours.classes))
    torch.testing.assert_close(opened.module(ours.classes)(pixels()), logits, atol=1e-3, rtol=0)
    theirs.set_model_mode("train")
    theirs.batch_idx, theirs.num_batches = 0, 9
    loss = theirs.forward_backward({"img": pixels(), "label": LABELS})["loss"]
    gradients = {name: torch.cat([p.grad.flatten() for p in twins[name]]) for name in twins}

    sum(ours.losses(ours.encoder(True)(pixels()), LABELS).values()).backward()
    gaps = [(p.grad.flatten() - gradients[name]).abs().max() for name, p in ours.named_parameters()]
    assert max(gaps) < 1e-3
    print(f"{trainer}: no element of a gradient differs by more than {max(gaps):.1e}")
    return summarised(logits, loss, gradients)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fresh = {sys.argv[1]: record(sys.argv[1], Path(scratch))}
    if sys.argv[2:] != ["--record"]:
        sys.exit()
    values = (json.loads(VALUES.read_text()) if VALUES.exists() else {}) | fresh
    VALUES.write_text(json.dumps(values, sort_keys=True).replace("], ", "],\n") + "\n")
