"""Users' folders, tables and description files, as people really have them."""

import json
import shutil
import unicodedata

import pytest
from PIL import Image

from idapl import IdaplError
from idapl.data.descriptions import described, renamed
from idapl.data.image_reader import content_digest
from idapl.data.own.assembly import load_own
from tests.support import NAMES, draw, draw_folder, draw_table, same_tensors, train


@pytest.fixture
def folder(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "copy")


def content(dataset):
    parts = dataset.train, dataset.val, dataset.test
    images = [[(content_digest(s.path, True), s.labels) for s in part] for part in parts]
    return [category.key for category in dataset.classes], images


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


TABLES = {
    "plain": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "header case": lambda text: text.replace("path,label", " Path , LABEL"),
    "blank rows": lambda text: text.replace("\n", "\n,\n\n"),
    "title row": lambda text: "My animals, 2026\n\n" + text,
    "backslashes": lambda text: text.replace("/", "\\"),
    "label spelling": lambda text: text.replace(",red_fox", ",Red Fox", 3),
    "other columns": lambda text: text.replace(",", ',"a, note",').replace('"a, note"', "note", 1),
    "reversed": lambda text: "\n".join([text.split()[0], *text.splitlines()[:0:-1]]),
}


def table_of(folder):
    rows = (f"{p.parent.name}/{p.name},{p.parent.name}\n" for p in sorted(folder.glob("*/*")))
    return "path,label\n" + "".join(rows)


@pytest.mark.parametrize("form", TABLES)
def test_every_form_of_a_table_reads_as_the_folder(photos, folder, form):
    (folder / "t.csv").write_bytes(TABLES[form](table_of(folder)).encode())
    assert content(load_own(folder / "t.csv", False)) == content(load_own(photos, False))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a,b\nyak/0.png,yak", "no header row"),
        (b"path,label\nyak/0.png,yak\nyak/77.png,yak", "line 3: there is no image"),
        (b"path,label\nyak/0.png,", "no image has a label"),
        (b"path,label\nyak/0.png,yak, wild", "line 2: more cells"),
        (b'path,label\nyak/0.png,"yak\nyak/1.png,yak', "line 2: a quote is never closed"),
        (b'path,label\nyak/0.png,"yak\nyak/1.png,yak"', "line 2: a cell spans lines"),
        (b"path,label,class\nyak/0.png,yak,1", "two columns"),
        (b"path,label,split\nyak/0.png,yak,dev", "line 2: the split"),
        (b"path,labels\nyak/0.png,yak;fox", "line 2: .*one label"),
        (b"path,label\nyak/0.png,caf\xe9", "not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(folder, text, message):
    (folder / "t.csv").write_bytes(text)
    with pytest.raises(IdaplError, match=f"t.csv.*{message}"):
        load_own(folder / "t.csv", False)


def test_a_multi_label_table(tmp_path):
    dataset = load_own(draw_table(tmp_path, 8), None)
    labels = {s.path.stem: s.labels for s in (*dataset.train, *dataset.test)}
    assert (dataset.multi_label, labels["0"], labels["5"]) == (True, (), (0, 2))
    with pytest.raises(IdaplError, match="labels.csv, line 6: 'yak' is not one of the classes"):
        load_own(tmp_path / "labels.csv", True, dataset.classes[:2])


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
