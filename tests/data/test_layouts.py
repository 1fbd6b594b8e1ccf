"""One data set, in the layouts that downloads come in."""

import csv
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from idapl import IdaplError
from idapl.categories import Category
from idapl.data.sources import load_images
from tests.data.support import config, load, sizes
from tests.support import NAMES, draw, draw_folder, picture

CLASSES = ("café", "sea lion", "train")
PART_FOLDERS = [
    ("train", "val", "test"),
    ("Training", "Validation", "Testing"),
    ("seg_train", "seg_valid", "seg_test"),
    ("trainset", "valset", "testset"),
    ("TrainData2017", "val_images", "test1"),
]
FORMS = [
    "folders",
    "doubled",
    "parts inside",
    "table",
    "metadata.csv",
    "metadata.jsonl",
    "_classes.csv",
]


def write_table(path, headings, rows, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        lines = (json.dumps(dict(zip(headings, row, strict=True))) for row in rows)
        path.write_text("\n".join(lines))
        return
    order = rng.sample(range(len(headings)), len(headings))
    with path.open("w", newline="", encoding=rng.choice(["utf-8", "utf-8-sig"])) as file:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file, delimiter=rng.choice(",;\t"), quoting=quoting)
        writer.writerows([row[n] for n in order] for row in [headings, *rows])


def write_layout(root, truth, form, rng):
    """Saves image `seed` of each (seed, class, part), and returns what to give as the data."""
    folders = dict(zip(("train", "val", "test"), rng.choice(PART_FOLDERS), strict=True))
    top, rows = root / rng.choice(["", "archive", "archive/data"]), {}
    for seed, name, part in rng.sample(truth, len(truth)):
        file = f"{rng.randrange(10**6)}-{seed}{rng.choice(['.png', '.TIF', '.bmp'])}"
        spelled = rng.choice([name, name.upper(), name.replace(" ", "_")])
        part_folder = top / folders[part]
        path = {
            "folders": part_folder / name / rng.choice(["", f"trip {seed}"]) / file,
            "doubled": part_folder / folders[part] / name / file,
            "parts inside": root / name / folders[part] / file,
        }.get(form, part_folder / file)
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(seed, size=(12, 9)).save(path)
        (path.parent / rng.choice([".DS_Store", "Thumbs.db", "notes.txt"])).touch()
        if form == "table":
            cell = str(path.relative_to(root).with_suffix(rng.choice(["", path.suffix])))
            rows.setdefault(root / "t.csv", []).append([cell, spelled, part])
        elif form == "_classes.csv":
            ticks = [int(name == other) for other in CLASSES]
            rows.setdefault(part_folder / form, []).append([file, *ticks])
        elif form.startswith("metadata"):
            rows.setdefault(part_folder / form, []).append([file, spelled])
    headings = {
        "table": [rng.choice(["path", "Image"]), rng.choice(["label", "target"]), "subset"],
        "_classes.csv": ["filename", *CLASSES],
    }.get(form, ["file_name", "label"])
    for path, its_rows in rows.items():
        write_table(path, headings, its_rows, rng)
    return root / "t.csv" if form == "table" else root


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=12)
@given(st.sampled_from([("val", "test"), ("test",)]), st.randoms(use_true_random=True))
def test_every_layout_gives_the_same_classes_parts_and_images(form, others, rng):
    cells = [(name, part) for name in CLASSES for part in ("train", *others)]
    truth = [(seed, *cell) for seed, cell in enumerate(cells + rng.choices(cells, k=6))]
    with tempfile.TemporaryDirectory() as folder:
        dataset = load(write_layout(Path(folder), truth, form, rng))
        found = [
            (Image.open(sample.path).tobytes(), dataset.classes[sample.labels[0]].key, part)
            for part in ("train", "val", "test")
            for sample in getattr(dataset, part)
        ]
    assert [category.key for category in dataset.classes] == list(CLASSES)
    assert sorted(found) == sorted((picture(s, size=(12, 9)).tobytes(), *c) for s, *c in truth)


def draw_files(root, *folders):
    for folder in folders:
        for number in range(2):
            draw(root / folder / f"{folder.replace('/', '-')}{number}.png")
    return root


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["train", "bus"], ["bus", "train"]),
        (["train", "train/old", "bus"], ["bus", "train"]),
        (["bullet_train", "test_tube", "dog"], ["bullet train", "dog", "test tube"]),
        (["cat/siamese", "cat/manx", "dog/pug", "dog/collie"], ["cat", "dog"]),
        (["cat/images", "dog/images"], ["cat", "dog"]),
        (["seg_train/cat", "seg_test/cat", "seg_pred/seg_pred"], ["cat"]),
        (["train/cat", "train/dog", "test"], ["cat", "dog"]),
    ],
)
def test_which_folders_are_the_classes(tmp_path, folders, classes):
    assert [c.key for c in load(draw_files(tmp_path, *folders)).classes] == classes


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "test"], "train has no labels"),
        (["data/train_images", "data/test_images"], "train_images has no labels"),
        (["train/cat", "dog"], "could be a part, or a class"),
        (["train/a", "train_2/a", "test/a"], "could be the train part"),
        (["f0/train/a", "f0/test/b", "f1/train/a", "f1/test/b"], "the classes could be"),
    ],
)
def test_a_doubtful_layout_is_a_question(tmp_path, folders, message):
    with pytest.raises(IdaplError, match=message):
        load(draw_files(tmp_path, *folders))


def test_a_class_may_have_only_one_of_the_parts_inside_it(tmp_path):
    assert sizes(load(draw_files(tmp_path, "cat/train", "cat/test", "dog/test"))) == (2, 0, 4)


def test_an_unlabelled_download_points_to_its_table(tmp_path):
    (draw_files(tmp_path, "train", "test") / "train.csv").write_text("id,label\ntrain0,a\ntrain1,b")
    with pytest.raises(IdaplError, match="train.csv.*--images .*train"):
        load(tmp_path)
    assert sizes(load(tmp_path / "train.csv", DATASET__IMAGES=tmp_path / "train")) == (2, 0, 0)


def test_each_way_to_choose_between_two_levels_works(tmp_path):
    data = draw_files(tmp_path / "data", *(f"fold{n}/{c}" for n in range(3) for c in "ab"))
    with pytest.raises(IdaplError, match="--classes FILE.*one folder"):
        load(data)
    for names in (["a", "b"], ["fold0", "fold1", "fold2"]):
        (tmp_path / "names.txt").write_text("\n".join(names))
        trained = load(data, DATASET__CLASSES=tmp_path / "names.txt")
        assert all(names[s.labels[0]] in s.path.parts for s in trained.train)
        assert sum(sizes(trained)) == 12
        tested = load_images(config(data), None, expected=[*map(Category.named, names)])
        assert tested.test == trained.test
    assert [c.name for c in load(data / "fold0").classes] == ["a", "b"]


def test_a_test_part_without_a_trained_class_is_unlabelled(tmp_path):
    draw_folder(tmp_path / "train", count=5)
    dataset = load(draw_files(tmp_path, "test/images"))
    assert ([c.name for c in dataset.classes], sizes(dataset)) == (list(NAMES), (12, 0, 3))
    assert "counts as unlabelled" in dataset.notes[0]


def test_a_table_of_captions_leaves_class_folders_their_labels(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "copy")
    (folder / "metadata.csv").write_text("file_name,text\nyak/0.png,A yak.")
    assert sizes(load(folder)) == (24, 0, 6)
