"""One training step on real weights (ViT-B/16; for PLOT, RN50), with fixed inputs and prompts.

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
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import reference
from idapl.categories import DEFAULT_TEMPLATE, Category
from idapl.data.benchmarks.cards import card_of
from idapl.data.dataset import Dataset
from idapl.engine.models.opening import find_model, open_model
from idapl.engine.models.state import build_method, seeded
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.methods.registry import BUILT_IN
from tests.support import config_of, draw_benchmark

VALUES = Path(__file__).with_name("reference_values.json")
NAMES = ("banded", "Polka_dots", "sea or lake")
CPU = torch.device("cpu")


class Case(NamedTuple):
    labels: tuple = (2, 0)
    centre: float = 0  # of the learned tensors
    spread: float = 0.02
    ours: dict = {}  # changes to the recipe
    theirs: tuple = ()


CASES = {
    "ProGrad": Case(labels=(1, 1)),  # under which its two gradients oppose each other
    # One weight in 160 is masked. Rounding decides a few of 29 million draws, so a dropped
    # gradient loses only 2 %: those few then stay within the tolerance, and a wrong rule does not.
    "RAMT": Case((2, 0), 0.01, 0.002, {"TRAINER.RAMT.LAMBDA": 0.02}, ("MASK.GDR_LAMBDA", 0.02)),
}


def case_of(trainer):
    return CASES.get(trainer, Case())


def fixed(name, shape, scale):
    """NumPy's legacy generator gives the same numbers in every release."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tuple(shape))
    return torch.tensor(scale * noise, dtype=torch.float32)


def pixels():
    return fixed("pixels", (2, 3, 14, 14), 1).repeat_interleave(16, 2).repeat_interleave(16, 3)


def our_method(trainer):
    template = card_of("dtd").template if trainer in reference.PROGRAMS else DEFAULT_TEMPLATE
    classes = [Category("d", n, n, template, (f"{n} is plain.", f"It is {n}.")) for n in NAMES]
    settings = {"USE_CUDA": False, "MODEL.BACKBONE.NAME": reference.backbone_of(trainer)}
    case = case_of(trainer)
    method = build_method(configure(recipe(trainer), settings | case.ours), classes)
    for name, parameter in method.named_parameters():
        parameter.data = case.centre + fixed(name, parameter.shape, case.spread)
    return method


def our_step(method):
    """The loss. It leaves the gradients in the parameters."""
    labels = torch.tensor(case_of(type(method).__name__).labels)
    with seeded(0, CPU):
        losses = method.losses(method.encoder(True)(pixels()), labels)
        method.backward(losses)
    return sum(losses.values()).item()


def summarised(logits, loss, gradients):
    """Of each gradient: its first elements, and its products with three fixed unit vectors."""
    values = {"logits": logits.flatten().tolist(), "loss": [float(loss)]}
    for name, gradient in gradients.items():
        probes = torch.nn.functional.normalize(fixed(f"probe {name}", (3, gradient.numel()), 1))
        values[name] = [*gradient.flatten()[:3].tolist(), *(probes @ gradient.flatten()).tolist()]
    return {name: [float(f"{number:.9g}") for number in row] for name, row in values.items()}


def twins_of(ours, theirs, by_name):
    """For each of our tensors, those of theirs that make it up: by name, or else by order."""
    learned = [
        (key, parameter)
        for model in theirs._models.values()
        for key, parameter in model.named_parameters()
        if parameter.requires_grad
    ]
    if not by_name:
        return {n: [p] for n, (_, p) in zip(dict(ours.named_parameters()), learned, strict=True)}
    patterns, twins = ours.reference_keys | {r"fc\d\..*": r"discriminator.\g<0>"}, {}
    for key, parameter in learned:
        [name] = [m.expand(n) for p, n in patterns.items() if (m := re.fullmatch(p, key))]
        twins.setdefault(name, []).append(parameter)
    return twins


def record(trainer, folder):
    settings = recipe(trainer) | {"DATASET.NAME": "DescribableTextures", "SEED": 1}
    settings |= {
        key: "fp32" for key in BUILT_IN[trainer].declared_settings if key.endswith(".PREC")
    }
    ours, data = our_method(trainer), draw_benchmark(folder, names=NAMES)
    weights = reference.save_weights(reference.backbone_of(trainer), folder / "clip.pt")
    case = case_of(trainer)
    theirs = reference.build_trainer(trainer, weights, data, settings, case.theirs)

    opens_here = not reference.PROGRAMS[trainer].recipe  # so do its YAML files and checkpoints
    twins = twins_of(ours, theirs, by_name=opens_here)
    for name, mine in ours.named_parameters():
        values = mine.data.flatten().split([parameter.numel() for parameter in twins[name]])
        for parameter, value in zip(twins[name], values, strict=True):
            parameter.data = value.view_as(parameter).clone()

    theirs.set_model_mode("eval")
    logits = theirs.model_inference(pixels())
    if opens_here:
        theirs.save_model(0, str(folder / "run"))
        dataset = Dataset("d", ours.classes)
        opened = open_model(find_model(folder / "run"), config_of(ours), dataset)
        torch.testing.assert_close(opened.module(ours.classes)(pixels()), logits, atol=1e-3, rtol=0)
    theirs.set_model_mode("train" if ours.fixed_shapes else "eval")  # dropout differs by machine
    theirs.batch_idx, theirs.num_batches = 0, 9
    with seeded(0, CPU):
        summary = theirs.forward_backward({"img": pixels(), "label": torch.tensor(case.labels)})
    loss = summary.get("loss") or sum(summary[key] for key in summary if key.endswith("loss"))
    gradients = {name: torch.cat([p.grad.flatten() for p in twins[name]]) for name in twins}

    our_step(ours)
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
