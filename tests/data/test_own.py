"""Users' folders and description files, as people really have them."""

import json
import os
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from idapl import IdaplError
from idapl.categories import Category
from idapl.data.dataset import Dataset, Sample
from idapl.data.descriptions import described, renamed
from idapl.data.overview import overview
from idapl.data.own.assembly import load_own
from idapl.data.own.entries import Options
from tests.data.support import content
from tests.support import NAMES, draw, draw_folder, picture, same_tensors, train


@pytest.fixture
def folder(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "copy")


def test_a_fifth_of_each_class_is_held_out(folder):
    draw(folder / "single" / "only.png")
    dataset = load_own(folder, False)
    assert [c.name for c in dataset.classes] == ["red_fox", "Sea Lion", "single", "yak"]
    assert sorted(s.labels[0] for s in dataset.test) == [0, 0, 1, 1, 3, 3]
    assert (len(dataset.train), dataset.held_out) == (25, True)
    assert not set(dataset.train) & set(dataset.test)


def test_a_messy_folder_trains_the_same_model_as_a_clean_one(photos, folder, tmp_path, vit):
    for clutter in (".DS_Store", "yak/Thumbs.db", "yak/._3.png", "__MACOSX/yak/1.png", "yak/a.txt"):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_text("junk")
    (folder / "yak/0.png").rename(folder / "yak/Мой снимок 猫.PNG")
    (folder / "yak/trip").mkdir()
    Image.open(folder / "yak/1.png").save(folder / "yak/trip/1.tiff")
    (folder / "yak/1.png").unlink()
    (folder / "yak/loop").symlink_to(folder / "yak")
    (folder / "red_fox").rename(tmp_path / "elsewhere")
    (folder / "red_fox").symlink_to(tmp_path / "elsewhere")
    shutil.copy(folder / "yak/2.png", folder / "yak/2 copy.png")
    for name, data in (("clean", photos), ("messy", folder)):
        train(data, tmp_path / name, vit)
    assert same_tensors(tmp_path / "clean", tmp_path / "messy")


def test_parts_above_the_classes(tmp_path):
    draw_folder(tmp_path / "Train", ["train", "Café"], 3)
    draw_folder(tmp_path / "valid", ["train"], 1)
    draw_folder(tmp_path / "test", [unicodedata.normalize("NFD", "café"), "bus"], 2)
    shutil.copy(next(tmp_path.glob("test/caf*/0.png")), tmp_path / "Train/Café/leak.png")
    dataset = load_own(tmp_path, False)
    assert [c.key for c in dataset.classes] == ["bus", "café", "train"]
    assert [len(part) for part in (dataset.train, dataset.val, dataset.test)] == [6, 1, 4]
    assert [c.key for c in load_own(tmp_path / "Train", False).classes] == ["café", "train"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "empty").mkdir(), "empty: this class has no images"),
        (lambda f: (f / "yak/bad.jpg").write_text("?"), "bad.jpg: not an image"),
        (lambda f: (f / "yak/a.HEIC").write_text("?"), "a.HEIC: not an image"),
        (lambda f: (f / "yak/link.png").symlink_to(f / "gone"), "link.png: No such file"),
        (lambda f: shutil.copy(f / "yak/0.png", f / "red_fox/x.png"), "in another class"),
        (lambda f: draw(f / ("a " * 80 + "b") / "0.png"), "a a b' is too long"),
    ],
)
def test_faults_are_named_before_anything_is_written(folder, tmp_path, vit, spoil, message):
    spoil(folder)
    with pytest.raises(IdaplError, match=message):
        train(folder, tmp_path / "run", vit)
    assert not (tmp_path / "run").exists()


def test_descriptions_match_loosely_and_strays_are_reported(photos, tmp_path):
    file = tmp_path / "d.json"
    file.write_text(
        '\ufeff{"RED fox": ["a", " b "], "sea_lion": "c", "gnu": ["d"], "RED fox": ["e"]}'
    )
    dataset = described(load_own(photos, False), file)
    assert [c.descriptions for c in dataset.classes] == [("a", "b", "e"), ("c",), ()]
    assert all(name in " ".join(dataset.notes) for name in ("'gnu'", "'yak'"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["a"]', "expected an object"),
        ('{"yak": [1]}', "'yak' must be"),
        ('{"yak": {"a": "b"}}', "'yak' must be"),
        ('{\n"yak": ["a",]}', "line 2"),
        ('{"gnu": ["a"]}', "no description of"),
    ],
)
def test_bad_descriptions(photos, tmp_path, text, message):
    (tmp_path / "d.json").write_text(text)
    with pytest.raises(IdaplError, match=message):
        described(load_own(photos, False), tmp_path / "d.json")


def test_renaming_keeps_identities(photos, tmp_path):
    dataset = load_own(photos, False)
    (tmp_path / "n.json").write_text(json.dumps({"yak": "yak, a shaggy ox"}))
    for source, names in (
        ("codes", ["00", "01", "02"]),
        (tmp_path / "n.json", [*NAMES[:2], "yak, a shaggy ox"]),
    ):
        classes = renamed(dataset, str(source)).classes
        assert [c.name for c in classes] == names
        assert [c.identity for c in classes] == [c.identity for c in dataset.classes]


def test_two_classes_cannot_be_given_one_name(photos, tmp_path):
    (file := tmp_path / "n.json").write_text('{"yak": "Red Fox"}')
    with pytest.raises(IdaplError, match="'red_fox' and 'yak' would both be called"):
        renamed(load_own(photos, False), str(file))
    namesakes = Dataset("d", [Category("imagenet", key, "missile") for key in ("n1", "n2")])
    file.write_text('{"missile": "rocket"}')
    assert [c.name for c in renamed(namesakes, str(file)).classes] == ["rocket"] * 2


def test_cut_descriptions_are_named(photos, tmp_path):
    (file := tmp_path / "d.json").write_text(
        '{"yak": ["Short.", "Far too long."], "red fox": "Red."}'
    )
    notes = described(load_own(photos, False), file, readable=lambda text: text[:8]).notes
    assert "beginning of 1 description, of 'yak'." in notes[-1]


def test_bad_images_are_listed_at_once_or_skipped(photos, folder):
    for name in ("yak/empty.jpg", "red_fox/a.avif"):
        (folder / name).touch()
    with pytest.raises(IdaplError, match="(?s)2 images.*a.avif.*empty.jpg.*--skip-unreadable"):
        load_own(folder, False)
    dataset = load_own(folder, False, options=Options(skip_unreadable=True))
    assert content(dataset) == content(load_own(photos, False))
    assert all(word in overview(dataset) for word in ("Skipped 2", "a.avif", "empty.jpg"))


def test_ten_bit_files_make_the_same_data_set_as_eight_bit_ones(photos, tmp_path):
    for path in photos.glob("*/*"):
        grey = np.array(Image.open(path).convert("L"))
        for name, pixels in (("8", grey), ("10", grey.astype(np.uint16) * 4)):
            (tmp_path / name / path.parent.name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / name / path.relative_to(photos))
    eight, ten = (load_own(tmp_path / name, False) for name in ("8", "10"))
    assert (ten.bit_depth, content(ten)) == (10, content(eight))


def test_each_image_is_decoded_once(folder, monkeypatch):
    opened, original = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path: opened.append(path) or original(path))
    content(load_own(folder, False))
    assert sorted(opened) == sorted(folder.glob("*/*"))


def test_the_overview_shows_counts_and_all_that_was_changed(folder):
    draw(folder / "YAK/more.png")
    draw(folder / "red-fox/only.png")
    shutil.copy(folder / "yak/0.png", folder / "yak/again.png")
    picture(1).save(folder / "yak/pages.tif", save_all=True, append_images=[picture(2)])
    (folder / "read\x1bme.txt").touch()
    text = overview(load_own(folder, False))
    rows = [line.split() for line in text.splitlines()]
    assert all(
        row in rows for row in (["YAK", "9", "3"], ["red-fox", "1", "0"], ["(all)", "26", "7"])
    )
    for phrase in ("YAK = yak", "again.png", "pages.tif", "read\\x1bme", "'red_fox', 'red-fox'"):
        assert phrase in text


def test_the_overview_of_thousands_of_classes_is_short(tmp_path):
    samples = [Sample(tmp_path, (n,)) for n in range(3000) if n != 77]
    text = overview(Dataset("d", [Category.named(f"c{n}") for n in range(3000)], samples))
    assert len(text.splitlines()) < 30
    assert ["c77", "0"] in [line.split() for line in text.splitlines()]


def test_odd_names_and_links_cause_no_traceback(photos, folder):
    (folder / "yak/itself").symlink_to("itself")
    (folder / "yak/up").symlink_to(folder.parent)
    (folder / "yak/0.png").rename(folder / "yak" / os.fsdecode(b"caf\xe9"))
    (folder / os.fsdecode(b"r\xe9sum\xe9.txt")).touch()
    folder = folder.rename(folder.with_name(os.fsdecode(b"donn\xe9es")))
    dataset = load_own(folder, False)
    assert content(dataset) == content(load_own(photos, False))
    assert b"Passed over 2 files" in overview(dataset).encode()
    (folder / "yak").rename(folder / os.fsdecode(b"caf\xe9"))
    with pytest.raises(IdaplError, match="caf.* is not UTF-8 text. Rename"):
        load_own(folder, False)
