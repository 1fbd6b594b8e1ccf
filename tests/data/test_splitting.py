"""Which of a user's images train a model, and which test it."""

import shutil

import numpy as np
import pytest
from PIL import Image

from idapl import IdaplError
from idapl.data.fingerprints import Fingerprint
from idapl.data.image_reader import content_digest
from idapl.data.own.near_copies import near_copy_groups
from idapl.data.sources import load_images
from tests.data.support import config, load, sizes
from tests.support import draw_folder, draw_table, picture


def scene(seed):
    """Smooth, like a photograph."""
    return picture(seed, size=(12, 12)).resize((96, 96), Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def test_the_lowest_digests_of_each_class_are_held_out(photos):
    def lowest(folder):
        return sorted(folder.iterdir(), key=lambda path: content_digest(path, True))[:2]

    expected = {path for folder in photos.iterdir() for path in lowest(folder)}
    assert {sample.path for sample in load(photos).test} == expected


@pytest.mark.parametrize(
    ("settings", "train", "test"),
    [
        ({"DATASET__HOLD_OUT": 0}, 30, 0),
        ({"TEST__NO_TEST": True}, 30, 0),
        ({"DATASET__HOLD_OUT": 0.5}, 15, 15),
        ({"DATASET__NUM_SHOTS": 10}, 30, 0),
        ({"DATASET__NUM_SHOTS": 9}, 27, 3),
        ({"DATASET__NUM_SHOTS": 2}, 6, 6),
    ],
)
def test_the_hold_out_follows_the_settings_and_spares_the_shots(photos, settings, train, test):
    dataset = load(photos, **settings)
    assert sizes(dataset) == (train, 0, test)
    assert load_images(config(photos, **settings), None).test == dataset.test


def test_the_hold_out_spares_each_labels_shots(tmp_path):
    dataset = load_images(config(draw_table(tmp_path), DATASET__NUM_SHOTS=11), True)
    assert dataset.test
    assert dataset.targets(dataset.train).sum(0).min() == 11


def test_a_lone_val_part_is_the_test_but_for_its_training_images(tmp_path):
    draw_folder(tmp_path / "train", count=5)
    draw_folder(tmp_path / "valid", count=2)
    shutil.copy(tmp_path / "train/yak/0.png", tmp_path / "valid/yak/seen.png")
    dataset = load(tmp_path)
    assert (sizes(dataset), dataset.val_as_test, dataset.held_out) == ((15, 7, 6), True, False)
    assert "seen" not in [sample.path.stem for sample in dataset.test]
    assert "repeats 1 training image" in dataset.notes[0]
    choosing = load(tmp_path, TEST__FINAL_MODEL="best_val")
    assert (sizes(choosing), choosing.val_as_test, choosing.held_out) == ((12, 7, 3), False, True)
    with pytest.raises(IdaplError, match="HOLD_OUT would have no effect"):
        load(tmp_path, DATASET__HOLD_OUT=0.5)


def test_one_image_in_two_classes_is_an_error_across_parts(tmp_path):
    for part in ("train", "test"):
        draw_folder(tmp_path / part, count=1)
    shutil.copy(tmp_path / "train/yak/0.png", tmp_path / "test/red_fox/copy.png")
    with pytest.raises(IdaplError, match="copy.png is the same image as .*in another class"):
        load(tmp_path)


def test_near_copies_stay_on_one_side(tmp_path):
    for seed in range(20):
        folder = tmp_path / "ab"[seed % 2]
        save(scene(seed), folder / f"{seed}-fine.jpg", quality=95)
        save(scene(seed), folder / f"{seed}-coarse.jpg", quality=65)
        save(scene(seed).resize((64, 64)), folder / f"{seed}-small.png")
    dataset = load(tmp_path)
    train, test = ({s.path.stem.split("-")[0] for s in p} for p in (dataset.train, dataset.test))
    assert (len(train), len(test), train & test) == (16, 4, set())
    assert "60 images are near-copies" in dataset.notes[0]


def test_near_copies_across_a_users_split_are_reported(tmp_path):
    save(scene(0), tmp_path / "train/a/0.png")
    save(scene(0), tmp_path / "test/a/0.jpg")
    save(scene(1), tmp_path / "test/a/1.jpg")
    dataset = load(tmp_path)
    assert sizes(dataset) == (1, 0, 2)
    assert "test part has 1 near-copy" in dataset.notes[0]


def test_plain_images_under_one_light_are_not_copies(tmp_path):
    light = np.linspace(90, 110, 96)
    for seed in range(30):
        grain = np.random.default_rng(seed).normal(0, 3, (96, 96))
        save(Image.fromarray((light + grain).astype(np.uint8)), tmp_path / f"water/{seed}.png")
    dataset = load(tmp_path)
    assert (sizes(dataset), dataset.notes) == ((24, 0, 6), ())


def test_a_fixed_cameras_images_are_still_tested_with_a_warning(tmp_path):
    for number in range(30):
        image = scene(0)
        image.putpixel((number, 40), (0, 0, 0))
        save(image, tmp_path / f"part/{number}.png")
    dataset = load(tmp_path)
    assert sizes(dataset) == (24, 0, 6)
    assert "may be too high" in dataset.notes[0]


def test_planted_copies_are_found_among_thousands():
    rng = np.random.default_rng(0)
    originals = rng.integers(40, 200, (5000, 256))
    copies = originals[:100] + rng.integers(-8, 9, (100, 256))
    thumbnails = [row.tobytes() for row in np.concatenate([originals, copies]).astype(np.uint8)]
    groups = near_copy_groups([Fingerprint("", t, t, b"rgb") for t in thumbnails])
    assert groups == [[n, 5000 + n] for n in range(100)]
