"""Crops made in batches on the device, against Pillow's. They run on a GPU if there is one."""

import dataclasses
import math
from random import Random
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from idapl.data import device_crops
from idapl.data.device_crops import DeviceCrops
from idapl.data.images import Preprocessing
from idapl.engine.training.loop import Training
from tests.support import picture, same_tensors, train

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
PLAIN = Preprocessing(32, "bicubic", (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), flip=True)
PAPERS = dataclasses.replace(PLAIN, crop_area=(0.08, 1.0))
WAYS = [{"crop_area": (0.08, 1.0)}, {"margins": True}, {"pad": True}, {"stretch": True}, {}]
SIZES = st.tuples(st.integers(1, 120), st.integers(1, 400)).flatmap(st.permutations)


def saved(folder, sizes):
    paths = [folder / f"{number}.png" for number in range(len(sizes))]
    for number, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        picture(number, (40, 128, 220), size).save(path)  # two channels reach the ends of a byte
    return paths


def rng(path):
    return Random(path.name)


def views(crops, paths):
    return torch.cat([*crops.batches([paths[:3], paths[3:]] if paths[3:] else [paths], rng)]).cpu()


def pillows(preprocessing, paths):
    """With the width first, as in the papers' day. From release 13, the order depends on shape."""
    resize = Image.Image.resize

    def in_order(image, size, resampling):
        return resize(resize(image, (size[0], image.height), resampling), size, resampling)

    with mock.patch.object(Image.Image, "resize", in_order):
        return torch.stack([preprocessing.cropped(Image.open(path), rng(path)) for path in paths])


@pytest.mark.parametrize("way", WAYS, ids=str)
@given(st.lists(SIZES, min_size=1, max_size=6), st.sampled_from(["bicubic", "bilinear"]))
def test_crops_are_pillows_but_for_rounding(tmp_path_factory, way, sizes, interpolation):
    preprocessing = dataclasses.replace(PLAIN, interpolation=interpolation, **way)
    paths = saved(tmp_path_factory.mktemp("images"), sizes)
    ours = views(DeviceCrops(preprocessing, False, DEVICE, math.inf), paths)
    difference = (ours.int() - pillows(preprocessing, paths).int()).abs()
    assert difference.max() <= 2
    assert difference.float().mean() < 0.05


def test_a_very_large_image_is_kept_smaller_and_gives_nearly_the_same_view(tmp_path):
    smooth = picture(0, size=(8, 6)).resize((1200, 900), Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).integers(-40, 40, (900, 1200, 3))
    Image.fromarray((smooth + noise).astype(np.uint8)).save(path := tmp_path / "large.png")
    preprocessing = dataclasses.replace(PLAIN, stretch=True)
    crops = DeviceCrops(preprocessing, False, DEVICE, math.inf)
    assert (views(crops, [path]).int() - pillows(preprocessing, [path])).abs().float().mean() < 1
    assert crops.kept[path].shape == (64, 85, 3)


def test_images_within_the_budget_are_decoded_once_and_the_rest_give_the_same_views(
    tmp_path, monkeypatch
):
    paths, opened, original = saved(tmp_path, [(50, 40)] * 7), [], Preprocessing.opened
    monkeypatch.setattr(Preprocessing, "opened", lambda *a: opened.append(a[1]) or original(*a))
    whole = views(DeviceCrops(PAPERS, False, DEVICE, math.inf), paths)
    crops = DeviceCrops(PAPERS, False, DEVICE, room=4.5 * 50 * 40 * 3)
    assert views(crops, paths).equal(whole)
    opened.clear()
    assert views(crops, paths).equal(whole)
    assert sorted(opened) == paths[4:]


def test_crops_of_unlike_sizes_are_resized_apart_and_keep_their_order(tmp_path, monkeypatch):
    paths = saved(tmp_path, [(20, 20), (200, 150), (40, 30), (30, 30), (90, 200), (35, 35)])
    monkeypatch.setattr(device_crops, "_GROUP_PIXELS", 2 * 40 * 40)
    ours = views(DeviceCrops(PAPERS, False, DEVICE, math.inf), paths)
    assert (ours.int() - pillows(PAPERS, paths)).abs().max() <= 2


FRESH = {
    "DATALOADER__VIEWS": 0,
    "INPUT__TRANSFORMS": ("random_resized_crop", "random_flip", "normalize"),
}


@pytest.fixture
def room(monkeypatch):
    """Sets the budget. A CPU that has one takes the path of a GPU."""
    return lambda size: monkeypatch.setattr("idapl.data.image_reader.room_on", lambda _: size)


@pytest.mark.parametrize("method", ["CoOpIDAPL", "MaPLeIDAPL"])
def test_a_run_resumes_exactly_under_another_budget(
    photos, tmp_path, vit, monkeypatch, room, method
):
    def interrupted(training):
        if training.epoch == 2:
            raise KeyboardInterrupt
        run_epoch(training)

    room(math.inf)
    train(photos, tmp_path / "whole", vit, method, **FRESH)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        run_epoch = Training.run_epoch
        patch.setattr(Training, "run_epoch", interrupted)
        train(photos, tmp_path / "resumed", vit, method, **FRESH)
    room(20_000)  # four images
    train(photos, tmp_path / "resumed", vit, method, **FRESH, MODEL__DEVICE=str(DEVICE))
    assert same_tensors(tmp_path / "whole", tmp_path / "resumed")


@pytest.mark.parametrize("method", ["CoOpIDAPL", "MaPLeIDAPL"])
def test_a_run_learns_what_it_would_from_pillows_crops(photos, tmp_path, vit, room, method):
    def context(name, size, seed=1):
        room(size)
        more = FRESH | {"SEED": seed, "MODEL__PRECISION": "fp32"}
        return train(photos, tmp_path / name, vit, method, **more).model.method.ctx

    pillow, batched, other = context("a", None), context("b", math.inf), context("c", None, 2)
    assert (batched - pillow).norm() < 0.02 * (other - pillow).norm()


@pytest.mark.parametrize(("size", "expected"), [(None, 2 * 24), (math.inf, 0)])
def test_fresh_views_are_not_stored_beside_a_gpu(
    photos, tmp_path, vit, monkeypatch, room, size, expected
):
    room(size)
    counts = []
    for epochs in (1, 3):
        monkeypatch.setenv("IDAPL_CACHE", str(cache := tmp_path / f"cache{epochs}"))
        train(photos, tmp_path / f"run{epochs}", vit, **FRESH, OPTIM__MAX_EPOCH=epochs)
        counts.append(sum(f.read_bytes().count(b'"features"') for f in cache.rglob("*.data")))
    assert counts[1] - counts[0] == expected


def test_only_a_gpu_keeps_images():
    assert device_crops.room_on(torch.device("cpu")) is None
    assert bool(device_crops.room_on(DEVICE)) == torch.cuda.is_available()
