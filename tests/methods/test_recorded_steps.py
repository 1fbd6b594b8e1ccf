"""One step of CLIPLoRA and of TipAdapter on ViT-B/16, against their authors' programs.

`recorded_steps.json` holds what those programs gave, in fp32 and without dropout, for the inputs
and the weights that `prepared` sets.
"""

import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from tests.methods.reference_case import fixed, our_method
from tests.methods.test_reference_values import assert_step_equals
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
    assert_step_equals(prepared(trainer), json.loads(VALUES.read_text())[trainer])
