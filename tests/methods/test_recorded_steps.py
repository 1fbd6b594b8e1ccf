"""One step of CLIPLoRA and of TipAdapter on ViT-B/16, against their authors' programs.

`recorded_steps.json` holds what those programs gave, in fp32 and without dropout, for the inputs
and the weights that `prepared` sets.
"""

import json
import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from tests.methods.reference_case import LABELS, fixed, our_method, pixels, summarised
from tests.support import examples

VALUES = Path(__file__).with_name("recorded_steps.json")


def cached_views():
    """Ten views of six images, as features that resemble each other."""
    views = F.normalize(fixed("images", (6, 512), 1) + fixed("views", (10, 6, 512), 0.5), dim=-1)
    return [(view, torch.tensor([0, 1, 2, 2, 1, 0])) for view in views]


def prepared(trainer):
    method = our_method(trainer)
    method.before_training(examples(views=cached_views()))
    return method


@pytest.mark.parametrize("trainer", ["CLIPLoRA", "TipAdapter"])
def test_a_step_equals_the_reference_programs(trainer):
    method, expected = prepared(trainer), json.loads(VALUES.read_text())[trainer]
    loss = sum(method.losses(method.encoder(True)(pixels()), LABELS).values())
    loss.backward()
    logits = method.scorer(method.classes)(method.encoder(False)(pixels()))
    ours = summarised(logits, loss.item(), {n: p.grad for n, p in method.named_parameters()})
    assert ours.keys() == expected.keys()
    for name, values in expected.items():
        assert ours[name] == pytest.approx(values, abs=1e-3), name
        assert math.dist(ours[name], values) <= 1e-3 * math.hypot(*values), name
