"""Decoding, preprocessing and the feature store."""

import dataclasses
import random
import shutil
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from torchvision import transforms as T

from idapl import IdaplError
from idapl.backbone.clip import load_clip
from idapl.backbone.encoders import Pooled
from idapl.data.decoding import open_image
from idapl.data.image_reader import ImageReader, content_digest
from idapl.data.images import Preprocessing
from idapl.support.store import entries
from tests.support import picture

PLAIN = Preprocessing(32, "bicubic", (0.4, 0.5, 0.6), (0.2, 0.3, 0.4))
AUGMENTED = dataclasses.replace(PLAIN, crop_area=(0.08, 1.0), flip=True)


@given(st.integers(5, 90), st.integers(5, 90))
def test_the_test_view_is_coops(width, height):
    image = picture(0, size=(width, height))
    resize = T.Resize(32, T.InterpolationMode.BICUBIC)
    theirs = T.Compose([resize, T.CenterCrop(32), T.ToTensor(), T.Normalize(PLAIN.mean, PLAIN.std)])
    torch.testing.assert_close(
        PLAIN.normalised(PLAIN.cropped(image)), theirs(image), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("size", [(64, 64), (120, 40), (400, 10)])
def test_crops_are_distributed_as_torchvisions(size):
    image, rng = Image.new("RGB", size), random.Random(0)
    torch.manual_seed(0)
    cropping = dataclasses.replace(AUGMENTED, flip=False)
    ours = np.array([cropping.placement(*size, rng).box for _ in range(3000)])
    drawn = [T.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    theirs = np.array([(left, top, left + w, top + h) for top, left, h, w in drawn])
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(ours, 0), statistic(theirs, 0), atol=1.5)


def rotated(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(path, exif=exif)


def transparent(image, path):
    pixels = np.array(image.convert("RGBA"))
    pixels[:5] = 0  # the white band becomes transparent black
    Image.fromarray(pixels).save(path)


def sixteen_bit(image, path):
    Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257).save(path)


FORMS = {
    "UPPER.PNG": lambda image, path: image.save(path),
    "a.webp": lambda image, path: image.save(path, lossless=True),
    "a.tiff": lambda image, path: image.save(path),
    "grey.png": lambda image, path: image.convert("L").save(path),
    "palette.png": lambda image, path: image.convert("L").convert("P").save(path),
    "cmyk.tif": lambda image, path: image.convert("CMYK").save(path),
    "16.png": sixteen_bit,
    "16.tif": sixteen_bit,
    "alpha.png": transparent,
    "phone.png": rotated,
    "phone.tif": rotated,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_an_image_reads_the_same(tmp_path, name):
    clean = picture(0).convert("L").convert("RGB")
    clean.paste("white", (0, 0, clean.width, 5))
    FORMS[name](clean, tmp_path / name)
    assert open_image(tmp_path / name, as_displayed=True).tobytes() == clean.tobytes()


def test_benchmarks_ignore_exif_as_coop_does(tmp_path):
    rotated(picture(0), tmp_path / "a.jpg")
    assert open_image(tmp_path / "a.jpg", as_displayed=False).size == (36, 40)
    assert open_image(tmp_path / "a.jpg", as_displayed=True).size == (40, 36)


def test_bad_images_are_named_with_their_cause(tmp_path):
    picture(0).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:800])
    (tmp_path / "text.jpg").write_text("hello")
    Image.new("1", (12_000, 11_000)).save(tmp_path / "huge.png")
    causes = {"cut.jpg": "truncated", "text.jpg": "not an image", "huge.png": "120,000,000"}
    for name, cause in (causes | {"absent.png": "No such file"}).items():
        with pytest.raises(IdaplError, match=f"{name}: .*{cause}"):
            open_image(tmp_path / name, as_displayed=True)


class Counting(Pooled):
    calls, fail_at = 0, None

    def forward(self, pixels):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        return super().forward(pixels)


def read(backbone, paths, view=None, preprocessing=AUGMENTED, precision="fp32", fail_at=None):
    """The features, and how many batches had to be encoded."""
    clip = load_clip(backbone, "cpu", precision)
    encoder = Counting(clip)
    encoder.fail_at = fail_at
    reader = ImageReader(clip, encoder, preprocessing, as_displayed=False)
    return torch.cat(list(reader.batches(paths, 7, view))), encoder.calls


@pytest.fixture
def paths(photos, tmp_path):
    return sorted(shutil.copytree(photos, tmp_path / "copy").glob("*/*"))


def test_features_are_found_again_by_content(vit, paths):
    first, calls = read(vit, paths)
    assert calls == 8  # 30 images, 4 at a time
    moved = [path.rename(path.with_name(f"new{path.name}")) for path in paths]
    again, calls = read(vit, moved)
    assert (calls, again.equal(first)) == (0, True)
    picture(99).save(moved[0])
    changed, calls = read(vit, moved)
    assert (calls, changed[0].equal(first[0]), changed[1:].equal(first[1:])) == (1, False, True)


def test_all_that_decides_a_feature_is_in_its_key(vit, resnet, paths):
    variants = [
        {"view": (1, 0)},
        {"view": (1, 1)},
        {"view": (2, 0)},
        {"view": None},
        {"view": (1, 0), "precision": "bf16"},
        {"view": (1, 0), "preprocessing": dataclasses.replace(AUGMENTED, mean=(0, 0, 0))},
        {"view": (1, 0), "backbone": resnet},
    ]
    features = [read(**{"backbone": vit, "paths": paths[:2]} | v)[0] for v in variants]
    assert len({tensor.numpy().tobytes() for tensor in features}) == len(variants)


def test_an_interrupted_encode_keeps_what_it_finished(vit, paths, tmp_path):
    whole, _ = read(vit, paths)
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(KeyboardInterrupt):
        read(vit, paths, fail_at=3)
    resumed, calls = read(vit, paths)
    assert (calls, resumed.equal(whole)) == (6, True)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"?"])
@pytest.mark.parametrize("part", ["*.data", "*.keys"])
def test_a_damaged_entry_is_recomputed_to_the_same_value(vit, paths, tmp_path, part, damage):
    whole, _ = read(vit, paths)
    file = max((tmp_path / "cache").rglob(part), key=lambda file: file.stat().st_mtime_ns)
    file.write_bytes(damage(file.read_bytes()))
    entries._packs_in.cache_clear()  # as in a new process
    mended, calls = read(vit, paths)
    assert (calls, mended.equal(whole), read(vit, paths)[1]) == (1, True, 0)


def test_readers_can_share_a_store(vit, paths):
    load_clip(vit, "cpu", "fp32")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: read(vit, paths)[0], range(3)))
    stored, calls = read(vit, paths)
    assert calls == 0
    assert all(stored.equal(result) for result in results)


def test_an_unwritable_store_costs_only_time(vit, paths, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert read(vit, paths)[0].shape == (30, 48)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture(0).save(tmp_path / "a.jpg", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    np.testing.assert_array_equal(open_image(tmp_path / "a.jpg", True), expected)


@given(st.integers(1, 200), st.integers(1, 200))
def test_padding_is_open_clips_longest_mode(width, height):
    image, ours = picture(0, size=(width, height)), dataclasses.replace(PLAIN, pad=True)
    theirs = open_clip.image_transform(32, False, PLAIN.mean, PLAIN.std, resize_mode="longest")
    torch.testing.assert_close(
        ours.normalised(ours.cropped(image)), theirs(image), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("pad", [False, True])
def test_margins_vary_the_view_and_lose_no_corner(pad):
    corners = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
    pixels = np.full((100, 300, 3), 255, np.uint8)
    for row, rows in enumerate((slice(10), slice(-10, None))):
        for column, columns in enumerate((slice(10), slice(-10, None))):
            pixels[rows, columns] = corners[row, column]
    framing = Preprocessing(96, "nearest", PLAIN.mean, PLAIN.std, pad=pad, margins=True)
    views = [framing.cropped(Image.fromarray(pixels), random.Random(n)).numpy() for n in range(30)]
    assert len({view.tobytes() for view in views}) == 30
    assert all((view == c).all(-1).any() for view in views for c in corners.reshape(4, 3))


def test_a_heic_photo_is_read_upright():
    """The file stores red left of blue, and says to turn it clockwise."""
    image = open_image(Path(__file__).with_name("sideways.heic"), True)
    assert image.size == (64, 96)
    halves = [image.getpixel((32, y)) for y in (10, 86)]
    np.testing.assert_allclose(halves, [(200, 30, 30), (30, 30, 200)], atol=4)


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_colour_profile_is_applied_when_asked(tmp_path, mode):
    image = Image.new("RGB", (8, 8), (204, 102, 51)).convert(mode)
    image.save(tmp_path / "a.png", icc_profile=swapped_profile())
    image.save(tmp_path / "damaged.png", icc_profile=b"nonsense")
    managed = dataclasses.replace(PLAIN, colour_profiles=True)
    assert PLAIN.opened(tmp_path / "a.png", True).getpixel((0, 0)) == (204, 102, 51)
    assert managed.opened(tmp_path / "damaged.png", True).getpixel((0, 0)) == (204, 102, 51)
    for source in (tmp_path / "a.png", Image.open(tmp_path / "a.png")):
        np.testing.assert_allclose(
            managed.opened(source, True).getpixel((0, 0)), (51, 102, 204), 0, 1
        )


def test_files_with_one_digest_and_two_profiles_share_no_features(vit, tmp_path):
    picture(0).save(tmp_path / "a.png")
    picture(0).save(tmp_path / "b.png", icc_profile=swapped_profile())
    assert content_digest(tmp_path / "a.png", True) == content_digest(tmp_path / "b.png", True)
    clip, managed = load_clip(vit, "cpu", "fp32"), dataclasses.replace(PLAIN, colour_profiles=True)
    reader = ImageReader(clip, Pooled(clip), managed, as_displayed=True)
    first, second = (next(reader.batches([tmp_path / name], 1)) for name in ("a.png", "b.png"))
    assert not first.equal(second)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_a_bit_depth_scales_16_bit_files_and_refuses_brighter_ones(tmp_path, name):
    grey = picture(0).convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 16).save(tmp_path / name)
    opened = dataclasses.replace(PLAIN, bit_depth=12).opened(tmp_path / name, True)
    assert opened.tobytes() == grey.convert("RGB").tobytes()
    with pytest.raises(IdaplError, match=f"{name}: .*10-bit.*INPUT.BIT_DEPTH 12"):
        dataclasses.replace(PLAIN, bit_depth=10).opened(tmp_path / name, True)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(tmp_path, progressive):
    picture(0, size=(90, 70)).save(whole := tmp_path / "whole.jpg", progressive=progressive)
    content = whole.read_bytes()
    (tmp_path / "open.jpg").write_bytes(content[:-2])
    assert open_image(tmp_path / "open.jpg", True).tobytes() == Image.open(whole).tobytes()
    (tmp_path / "cut.jpg").write_bytes(content[:-200])
    with pytest.raises(IdaplError, match="cut.jpg: .*truncated"):
        open_image(tmp_path / "cut.jpg", True)


@pytest.mark.parametrize("error", [RuntimeError("no planes"), struct.error("short"), KeyError()])
def test_any_decoders_exception_names_the_file(tmp_path, monkeypatch, error):
    def fail(_):
        raise error

    picture(0).save(tmp_path / "a.png")
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", fail)
    with pytest.raises(IdaplError, match="a.png: [a-zK]"):
        open_image(tmp_path / "a.png", True)


def test_a_readers_seconds_leave_out_the_callers_work(vit, paths):
    clip = load_clip(vit, "cpu", "fp32")
    reader = ImageReader(clip, Pooled(clip), PLAIN, as_displayed=False)
    start = time.perf_counter()
    for _ in reader.batches(paths[:4], 2):
        time.sleep(0.05)
    assert 0 < reader.seconds <= time.perf_counter() - start - 0.1


@pytest.fixture
def large_jpeg(tmp_path):
    """Stored sideways, with fine noise that a careless shrinking would let through."""
    smooth = picture(0, size=(8, 6)).resize((1040, 784), Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).integers(-40, 40, (784, 1040, 3))
    rotated(Image.fromarray((smooth + noise).astype(np.uint8)), tmp_path / "large.jpg")
    return tmp_path / "large.jpg"


def test_a_large_jpeg_is_decoded_smaller_and_looks_the_same(large_jpeg):
    fast = dataclasses.replace(PLAIN, fast_jpeg=True)
    small, whole = (way.opened(large_jpeg, True) for way in (fast, PLAIN))
    assert (small.size, whole.size) == ((130, 98), (1040, 784))
    assert (fast.cropped(small).float() - PLAIN.cropped(whole)).abs().mean() < 1
    assert fast.opened(large_jpeg, as_displayed=False).size == (784, 1040)  # a benchmark's
    cropping = dataclasses.replace(fast, crop_area=(0.08, 1.0))
    assert min(cropping.opened(large_jpeg, True).size) * 0.08**0.5 >= cropping.size


def test_a_large_jpeg_reads_alike_from_bytes_and_without_its_end_marker(large_jpeg):
    fast, content = dataclasses.replace(PLAIN, fast_jpeg=True), large_jpeg.read_bytes()
    read = [fast.opened(source, True).tobytes() for source in (large_jpeg, content, content[:-2])]
    assert len(set(read)) == 1


def test_a_lossless_copy_of_a_large_jpeg_does_not_get_its_features(vit, large_jpeg, tmp_path):
    open_image(large_jpeg, True).save(copy := tmp_path / "copy.png")
    clip, fast = load_clip(vit, "cpu", "fp32"), dataclasses.replace(PLAIN, fast_jpeg=True)
    reader = ImageReader(clip, Pooled(clip), fast, as_displayed=True)
    [features] = reader.batches([large_jpeg, copy], 2)
    assert content_digest(large_jpeg, True) == content_digest(copy, True)
    assert not features[0].equal(features[1])
