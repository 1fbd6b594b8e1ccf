"""Choosing the device and the precision."""

import numpy as np
import pytest
import torch

import idapl
from idapl import IdaplError
from idapl.backbone import linear
from idapl.backbone.linear import FrozenLinear
from idapl.engine import device
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from tests.support import draw_benchmark, train


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    monkeypatch.setattr(device, "_why_not", device._why_not.__wrapped__)


def settings(**more):
    return configure(recipe("CoOp"), {k.replace("__", "."): v for k, v in more.items()})


@pytest.mark.parametrize(
    ("asked", "expected"),
    [("auto", ("cuda", "fp16")), ("cuda:1", ("cuda:1", "fp16")), ("cpu", ("cpu", "fp32"))],
)
def test_the_setting_chooses_the_device(two_gpus, asked, expected):
    cfg = settings(MODEL__DEVICE=asked)
    assert (device.device_of(cfg), device.precision_of(cfg)) == expected


@pytest.mark.parametrize(
    ("asked", "more", "message"),
    [
        ("cuda:2", {}, "cannot be used: the last GPU that PyTorch finds is cuda:1"),
        ("mps", {}, "cannot be used: PyTorch finds no Apple GPU"),
        ("cuda", {"USE_CUDA": False}, "contradicts USE_CUDA False"),
        *((name, {}, "must be auto, cpu, cuda") for name in ("gpu", "1", "cuda:01", "cuda:256")),
    ],
)
def test_a_device_that_is_asked_for_is_never_replaced(two_gpus, asked, more, message):
    with pytest.raises(IdaplError, match=message):
        device.device_of(settings(MODEL__DEVICE=asked, **more))


def test_a_model_does_not_keep_its_device(photos, tmp_path, vit):
    train(photos, tmp_path / "run", vit, MODEL__DEVICE="cpu")
    assert idapl.load(tmp_path / "run").model.cfg.MODEL.DEVICE == "auto"


@pytest.mark.parametrize(
    ("method", "backbone", "native", "expected"),
    [
        ("IDAPLHead", "vit", True, "bf16"),
        ("IDAPLHead", "vit", False, "fp32"),
        ("IDAPLHead", "resnet", True, "fp32"),
        ("CoOpIDAPL", "vit", True, "fp32"),
    ],
)
def test_the_default_method_takes_native_bf16_and_a_model_keeps_its_precision(
    photos, tmp_path, request, monkeypatch, method, backbone, native, expected
):
    monkeypatch.setattr(device, "NATIVE_BF16", native)
    model = train(photos, tmp_path, request.getfixturevalue(backbone), method, USE_CUDA=False)
    assert model.results.training["environment"]["precision"] == expected
    monkeypatch.setattr(device, "NATIVE_BF16", not native)
    moved = idapl.load(tmp_path, settings={"USE_CUDA": False})
    assert moved.model.clip.precision == expected
    assert np.allclose(moved.predict_proba(photos), model.predict_proba(photos), atol=1e-6)
    again = train(photos, tmp_path, request.getfixturevalue(backbone), method, USE_CUDA=False)
    assert again.results == model.results


def test_a_benchmarks_precision_does_not_depend_on_the_processor(tmp_path, vit, monkeypatch):
    monkeypatch.setattr(device, "NATIVE_BF16", True)
    more = {"DATASET__ROOT": draw_benchmark(tmp_path / "root"), "USE_CUDA": False}
    assert train("dtd", tmp_path / "run", vit, "IDAPLHead", **more).model.clip.precision == "fp32"


def test_bf16_without_its_instructions_rounds_as_torch_does(monkeypatch):
    monkeypatch.setattr(linear, "_QUICK_BF16", False)
    torch.manual_seed(0)
    x, weight, bias = torch.randn(40, 96), torch.randn(64, 96), torch.randn(64)
    theirs = torch.nn.functional.linear(x.bfloat16(), weight.bfloat16(), bias.bfloat16())
    ours = FrozenLinear(weight, bias, torch.bfloat16)(x)
    torch.testing.assert_close(ours, theirs, atol=0.02, rtol=2**-7)
    assert (ours == theirs).float().mean() > 0.7
