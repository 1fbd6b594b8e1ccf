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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ["CoOpIDAPL", "MaPLeIDAPL"])
def test_a_gpu_learns_the_same_from_kept_and_streamed_images(
    photos, tmp_path, vit, monkeypatch, method
):
    fresh = {"DATALOADER__VIEWS": 0, "INPUT__TRANSFORMS": ("random_resized_crop", "normalize")}
    train(photos, tmp_path / "kept", vit, method, **fresh)
    monkeypatch.setattr("idapl.data.image_reader.MEMORY_SHARE", 0)
    train(photos, tmp_path / "streamed", vit, method, **fresh, MODEL__DEVICE="cuda:0")
    assert same_tensors(tmp_path / "kept", tmp_path / "streamed")


@pytest.mark.parametrize("on_gpu", [False, *[True][: torch.cuda.device_count()]])
def test_fresh_views_are_stored_on_a_cpu_alone(photos, tmp_path, vit, monkeypatch, on_gpu):
    sizes = []
    for epochs in (1, 3):
        monkeypatch.setenv("IDAPL_CACHE", str(cache := tmp_path / f"cache{epochs}"))
        more = {"DATALOADER__VIEWS": 0, "OPTIM__MAX_EPOCH": epochs, "USE_CUDA": on_gpu}
        train(photos, tmp_path / f"run{epochs}", vit, **more)
        sizes.append(sum(f.read_bytes().count(b'"features"') for f in cache.rglob("*.data")))
    assert sizes[1] - sizes[0] == (0 if on_gpu else 2 * 24)
