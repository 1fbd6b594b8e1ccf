"""Logits, loss and gradients against those recorded from the reference programs."""

import json
import math

import pytest

from tests.methods.reference_case import LABELS, VALUES, our_method, pixels, summarised


def assert_step_equals(method, expected):
    loss = sum(method.losses(method.encoder(True)(pixels()), LABELS).values())
    loss.backward()
    logits = method.scorer(method.classes)(method.encoder(False)(pixels()))
    ours = summarised(logits, loss.item(), {n: p.grad for n, p in method.named_parameters()})
    assert ours.keys() == expected.keys()
    for name, values in expected.items():
        assert ours[name] == pytest.approx(values, abs=1e-3), name
        assert math.dist(ours[name], values) <= 1e-3 * math.hypot(*values), name


@pytest.mark.parametrize("trainer", ["CoOp", "CoCoOp", "MaPLe", "PromptSRC", "CoOpIDAPL"])
def test_a_step_equals_the_reference_programs(trainer):
    assert_step_equals(our_method(trainer), json.loads(VALUES.read_text())[trainer])
