"""Logits, loss and gradients against those recorded from the reference programs."""

import json
import math

import pytest

from benchmarks.reference import PROGRAMS
from tests.methods.reference_case import VALUES, our_method, our_step, pixels, summarised


def assert_step_equals(method, expected):
    loss = our_step(method)
    logits = method.scorer(method.classes)(method.encoder(False)(pixels()))
    ours = summarised(logits, loss, {n: p.grad for n, p in method.named_parameters()})
    assert ours.keys() == expected.keys()
    for name, values in expected.items():
        assert ours[name] == pytest.approx(values, abs=1e-3), name
        assert math.dist(ours[name], values) <= 1e-3 * math.hypot(*values), name


@pytest.mark.parametrize("trainer", PROGRAMS)
def test_a_step_equals_the_reference_programs(trainer):
    assert_step_equals(our_method(trainer), json.loads(VALUES.read_text())[trainer])
