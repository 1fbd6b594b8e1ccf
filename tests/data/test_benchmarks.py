"""Cards, readers and CoOp's sampling."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idapl import IdaplError
from idapl.categories import Category
from idapl.cli.main import main
from idapl.config.tree import read_yaml
from idapl.data.benchmarks.cards import card_of, cards
from idapl.data.benchmarks.readers import split_file
from idapl.data.benchmarks.splits import load_benchmark, summary
from idapl.data.dataset import Dataset, Sample
from idapl.data.sampling import few_shot, subsample_classes
from idapl.data.sources import load_for_training, load_images
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from tests.support import REPO, draw, draw_benchmark, draw_imagenet_family


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def labelled(samples):
    return [(sample.path.name, sample.labels) for sample in samples]


def test_every_card_has_coops_dataset_file():
    assert len(cards()) == 11 + 4 + 3
    for card in cards().values():
        assert read_yaml(REPO / f"configs/datasets/{card.id}.yaml") == {"DATASET.NAME": card.name}


@pytest.mark.parametrize("name", [c.id for c in cards().values() if c.reader == "split_file"])
def test_split_file_benchmarks_load_without_writing(tmp_path, name):
    card = card_of(name)
    draw_benchmark(tmp_path, name)
    for download in card.files:
        for path in download.paths:
            (tmp_path / path).exists() or (tmp_path / path).mkdir()
    before = sorted(tmp_path.rglob("*"))
    dataset = load_benchmark(card, tmp_path)
    assert [len(part) for part in (dataset.train, dataset.val, dataset.test)] == [30, 15, 20]
    assert dataset.classes[2].identity == (card.name, "Polka_dots")
    assert dataset.official is False
    assert all(sample.path.is_file() for sample in dataset.test)
    assert sorted(tmp_path.rglob("*")) == before


def test_only_the_very_split_counts_as_official(tmp_path, monkeypatch):
    card = card_of("dtd")
    file = draw_benchmark(tmp_path) / card.layout["split"]
    for key, value in summary(split_file(tmp_path, **card.layout), True).items():
        monkeypatch.setitem(card.official, key, value)
    split = json.loads(file.read_text())
    file.write_text(json.dumps(split, indent=2))
    assert load_benchmark(card, tmp_path).official
    split["train"][0], split["test"][0] = split["test"][0], split["train"][0]
    file.write_text(json.dumps(split))
    assert "other images" in load_benchmark(card, tmp_path).notes[0]


def test_aircraft(tmp_path):
    folder = tmp_path / "fgvc_aircraft"
    write(folder / "variants.txt", "707-320\nCessna 172\n")
    (folder / "images").mkdir()
    for part in ("train", "val", "test"):
        write(folder / f"images_variant_{part}.txt", "01 Cessna 172\n02 707-320\n")
    dataset = load_benchmark(card_of("fgvc_aircraft"), tmp_path)
    assert labelled(dataset.test) == [("01.jpg", (1,)), ("02.jpg", (0,))]


def test_the_imagenet_family_shares_identities_and_keeps_namesakes_apart(tmp_path):
    draw_imagenet_family(tmp_path)
    source = load_benchmark(card_of("imagenet"), tmp_path)
    assert [c.name for c in source.classes] == ["missile", "tench", "missile", "sea lion"]
    assert len({c.identity for c in source.classes}) == 4
    for name, first in (
        ("imagenetv2", 0),
        ("imagenet_sketch", 0),
        ("imagenet_a", 2),
        ("imagenet_r", 2),
    ):
        target = load_benchmark(card_of(name), tmp_path)
        assert target.classes == source.classes[first:]
        assert all(s.path.name.startswith(target.classes[s.labels[0]].key) for s in target.test)


def test_imagenetv2_folders_are_numbers_not_text(tmp_path):
    card = card_of("imagenetv2")
    write(tmp_path / card.layout["names"], "".join(f"n{n:02} class {n}\n" for n in range(12)))
    for label in range(12):
        write(tmp_path / card.layout["parts"]["test"] / str(label) / f"{label}.jpeg", "")
    assert labelled(load_benchmark(card, tmp_path).test) == [(f"{n}.jpeg", (n,)) for n in range(12)]


def draw_voc(root):
    card = card_of("voc2007")
    lists = root / "VOCdevkit/VOC2007/ImageSets/Main"
    for part, ids in (("trainval", "12"), ("test", "34")):
        write(lists / f"{part}.txt", "\n".join(ids))
        for name in card.layout["classes"]:
            flags = {"bird": (" 1", " 0"), "cat": (" 1", "-1")}.get(name, ("-1", "-1"))
            write(lists / f"{name}_{part}.txt", f"{ids[0]} {flags[0]}\n{ids[1]} {flags[1]}\n")
        for image in ids:
            draw(root / f"VOCdevkit/VOC2007/JPEGImages/{image}.jpg")
    return card


def test_voc_counts_difficult_objects_as_absent(tmp_path):
    dataset = load_benchmark(draw_voc(tmp_path), tmp_path)
    assert labelled(dataset.test) == [("3.jpg", (2, 7)), ("4.jpg", ())]


def test_coco_orders_classes_by_id_and_keeps_empty_images(tmp_path):
    content = {
        "categories": [{"id": 9, "name": "boat"}, {"id": 1, "name": "person"}],
        "images": [{"id": 5, "file_name": "a.jpg"}, {"id": 6, "file_name": "b.jpg"}],
        "annotations": [{"image_id": 5, "category_id": 9}] * 2,
    }
    for part in ("train2014", "val2014"):
        write(tmp_path / f"COCO/annotations/instances_{part}.json", json.dumps(content))
        (tmp_path / "COCO" / part).mkdir()
    dataset = load_benchmark(card_of("coco2014"), tmp_path)
    assert labelled(dataset.test) == [("a.jpg", (1,)), ("b.jpg", ())]


def test_cocos_training_images_are_wanted_only_to_train_on_them(tmp_path, monkeypatch):
    image = {"id": 5, "file_name": "COCO_val2014_000000000005.jpg"}
    content = {"categories": [{"id": 1, "name": "cat"}], "images": [image], "annotations": []}
    for part in ("train2014", "val2014"):
        write(tmp_path / f"COCO/annotations/instances_{part}.json", json.dumps(content))
    (tmp_path / "COCO/val2014").mkdir()
    captions = {"annotations": [{"image_id": 1, "caption": "a cat"}]}
    write(tmp_path / "COCO/annotations/captions_train2017.json", json.dumps(captions))
    write(tmp_path / "tai-dpt/synonyms_COCO.txt", "cat")
    for key in ("classes", "test"):
        monkeypatch.setitem(card_of("coco2014").official, key, 1)

    def settings(train_on):
        where = {"DATASET.NAME": "coco2014", "DATASET.ROOT": tmp_path}
        return configure(recipe("TaIDPT", train_on=train_on), where)

    captioned = load_for_training(settings("captions"), True)
    for dataset in (captioned, load_images(settings("images"), True)):
        assert (len(dataset.train), len(dataset.test), dataset.official) == (0, 1, True)
    with pytest.raises(IdaplError, match="Missing: .*COCO/train2014"):
        load_for_training(settings("images"), True)


def test_nus_wide(tmp_path):
    folder = tmp_path / "NUSWIDE"
    write(folder / "Concepts81.txt", "airport\r\nanimal\r\n")
    (folder / "Flickr").mkdir()
    for part in ("Train", "Test"):
        write(folder / f"ImageList/{part}Imagelist.txt", "actor\\1.jpg\nzoo\\2.jpg\n")
        write(folder / f"TrainTestLabels/Labels_airport_{part}.txt", "0\n1\n")
        write(folder / f"TrainTestLabels/Labels_animal_{part}.txt", "0\n1\n")
    dataset = load_benchmark(card_of("nuswide"), tmp_path)
    assert dataset.test[1] == Sample(folder / "Flickr/zoo/2.jpg", (0, 1))


def dataset_of(labels):
    samples = [Sample(Path(f"{n}.jpg"), (label,)) for n, label in enumerate(labels)]
    return Dataset("d", [Category.named(f"c{n}") for n in range(max(labels) + 1)], samples, samples)


def test_shots_are_those_that_dassl_draws():
    """Recorded from Dassl 0.6.3's generate_fewshot_dataset, for train and then val, at seed 1."""
    drawn = few_shot(dataset_of([2, 0, 1, 0, 2] * 6 + [3]), 2, seed=1)
    assert [int(sample.path.stem) for sample in drawn.train] == [5, 24, 3, 11, 2, 17, 30]
    assert [int(sample.path.stem) for sample in drawn.val] == [19, 29, 26, 16, 7, 2, 30]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=80), st.integers(1, 16), st.integers(0, 99))
def test_each_class_gets_its_shots_or_all_it_has(labels, shots, seed):
    state, drawn = random.getstate(), few_shot(dataset_of(labels), shots, seed)
    for label in set(labels):
        assert sum(s.labels == (label,) for s in drawn.train) == min(shots, labels.count(label))
    assert random.getstate() == state


@pytest.mark.parametrize(("count", "base"), [(10, 5), (47, 24), (3, 2)])
def test_base_is_the_larger_half(count, base):
    whole = dataset_of(range(count))
    halves = [subsample_classes(whole, part) for part in ("base", "new")]
    assert [len(half.classes) for half in halves] == [base, count - base]
    assert halves[1].train[0] == Sample(Path(f"{base}.jpg"), (0,))


def test_a_missing_split_is_never_invented(tmp_path):
    card = card_of("dtd")
    (draw_benchmark(tmp_path) / card.layout["split"]).unlink()
    with pytest.raises(IdaplError, match=f"Missing: {tmp_path}/dtd/split_zhou_Describable"):
        load_benchmark(card, tmp_path)


def test_data_commands(tmp_path, capsys):
    root = ["--root", str(draw_benchmark(tmp_path))]
    assert main(["data", "list", *root]) == main(["data", "check", "dtd", *root]) == 0
    listing = capsys.readouterr().out
    assert "present" in next(line for line in listing.splitlines() if line.startswith("dtd"))
    (tmp_path / "dtd/images/woven/test1.jpg").unlink()
    assert main(["data", "check", "dtd", *root]) == 1
    assert "woven/test1.jpg" in capsys.readouterr().out
    assert main(["data", "get", "imagenet", *root]) == 1
    assert f"{tmp_path}/imagenet/images/train" in capsys.readouterr().err
