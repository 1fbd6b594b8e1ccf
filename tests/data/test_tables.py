"""Users' tables of images and labels."""

import shutil
import unicodedata

import pytest

from idapl import IdaplError
from idapl.data.own.assembly import load_own
from tests.data.support import content, load, sizes
from tests.support import draw, draw_table


@pytest.fixture
def folder(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "copy")


def table(folder, *lines):
    (folder / "t.csv").write_text("\n".join(lines))
    return folder / "t.csv"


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
    "notes of two lines": lambda text: text.replace("\n", ',"a, b, c\nd, e, f"\n').replace(
        '"a, b, c\nd, e, f"', "note", 1
    ),
    "other headings": lambda text: text.replace("path,label", "Image ID,target"),
    "no suffixes": lambda text: text.replace(".png", ""),
    "paths in another case": lambda text: text.replace("yak/", "Yak/").replace(".png", ".PNG"),
    "unlabelled rows": lambda text: text + "yak/0.png,\nnowhere.png,\n",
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
        (b"path,labels\nyak/0.png,yak;fox", "line 2: .*--method IDAPLHead or TaIDPT"),
        (b'path,label,note\nyak/0.png,yak,"odd\nyak/1.png,yak,ok', "line 2: a quote"),
        (b'path,label,note\nyak/0.png,yak,"a\nyak/1.png,yak,"b', "line 2: a cell spans"),
        (b'note,path,label\n"a,yak/0.png,yak\nb",yak/1.png,yak', "line 2: a cell spans"),
        (b"path,label,subset\nyak/0.png,yak,train\nyak/1.png,yak,dev", "line 3: the split"),
        (b"name,kind\nyak/0.png,yak", "headings are 'name', 'kind'.*--columns"),
        (b"path,age,sex\nyak/0.png,31,1", "line 2, 'age' is '31'"),
        (b"path,label\nyak/0.png,0.5\nyak/1.png,0.50", "line 3: .*same number"),
        (b"path,label\nyak/0.png,yak\nyak/1.png,#N/A", "line 3: .*no label"),
        (b"path,label\nyak/0.png,yak\nyak/1.png,yak|wet", "line 3: .*several with '.'"),
        (b'path,labels\nyak/0.png,"yak, wet"', "line 2: .*several with ','"),
        (b"path,tags\nyak/0.png,a b\nyak/1.png,a\nyak/2.png,b", "line 2: .*several with ' '"),
        (b"path,label\n" + b"x" * 300 + b",yak", "line 2: there is no image"),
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


@pytest.mark.parametrize("cell", ["yak;wet", "yak|wet", '"yak, wet"', "\"['yak', 'wet']\""])
def test_every_separator_gives_the_same_tags(folder, cell):
    file = table(folder, "path,labels", "yak/0.png,yak", f"yak/1.png,{cell}")
    dataset = load(file, DATASET__HOLD_OUT=0)
    assert [c.name for c in dataset.classes] == ["wet", "yak"]
    assert {s.path.stem: s.labels for s in dataset.train} == {"0": (1,), "1": (0, 1)}


def test_a_class_list_settles_a_doubtful_label(folder):
    file = table(folder, "path,label", "yak/0.png,NA", 'yak/1.png,"yak, wild"', "yak/2.png,yak")
    (names := folder / "names.txt").write_text("NA\nyak, wild\nyak")
    assert sorted(s.labels for s in load(file, DATASET__CLASSES=names).train) == [(0,), (1,), (2,)]


def test_one_number_is_one_class(folder):
    rows = (f"yak/{n}.png,{label}" for n, label in enumerate(["1", "1.0", "2.0", "2E+00"]))
    assert [c.name for c in load(table(folder, "path,label", *rows)).classes] == ["1", "2"]


def test_any_column_of_parts_is_the_split(folder):
    rows = (
        f"yak/{n}.png,yak,{part},x" for n, part in enumerate(["Train", "train", "valid", "test"])
    )
    dataset = load(table(folder, "path,label,role,camera", *rows))
    assert (sizes(dataset), dataset.test[0].path.stem) == ((2, 1, 1), "3")
    assert "passed over the columns 'camera'" in dataset.notes[0]


def test_paths_with_a_tilde_or_other_accents(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    files = {
        draw(tmp_path / unicodedata.normalize("NFD", "été/café.png")),
        draw(tmp_path / "home/a.png"),
    }
    dataset = load(table(tmp_path, "path,label", "été/café.png,a", "~/a.png,b"))
    assert {sample.path for sample in dataset.train} == files


def test_images_elsewhere_are_found_but_never_guessed(folder, tmp_path):
    def found(*cells):
        file = table(tmp_path, "upload,kind", *(f"{cell},{n}" for n, cell in enumerate(cells)))
        dataset = load(file, DATASET__IMAGES=folder, DATASET__COLUMNS=("upload", "kind"))
        return {str(sample.path.relative_to(folder)) for sample in dataset.train}

    draw(folder / "yak/deep/unique.png")
    draw(folder / "top.png")
    assert found("C:\\data\\yak\\1.png", "unique") == {"yak/1.png", "yak/deep/unique.png"}
    for cells, message in (
        (["1.png"], "could be any of"),
        (["gnu/unique.png"], "there is no image"),
        (["a/top.png", "b/top.png"], "both 'a/top.png' and 'b/top.png'"),
    ):
        with pytest.raises(IdaplError, match=message):
            found(*cells)


@pytest.mark.parametrize(
    ("data", "setting"),
    [
        ("dtd", {"DATASET__IMAGES": "x"}),
        ("dtd", {"DATASET__SKIP_UNREADABLE": True}),
        (None, {"DATASET__COLUMNS": ("a", "b")}),
        (None, {"DATASET__IMAGES": "x"}),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(photos, data, setting):
    with pytest.raises(IdaplError, match="no effect|are for a table"):
        load(data or photos, **setting)
