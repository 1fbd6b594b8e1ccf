"""Every source of every card, against a miniature of what its address holds.

The listings are written here, apart from the cards. A file's content is its own path in the
archive, which shows where each installed file came from.
"""

import dataclasses
import json
import shutil
from pathlib import PurePosixPath

import pytest

from idapl import IdaplError
from idapl.cli.main import main
from idapl.data.benchmarks.cards import card_of, cards
from idapl.data.benchmarks.downloads import ensure, is_present
from idapl.data.benchmarks.splits import load_benchmark
from tests.data.server import address, tarred, zipped


def under(folder, names):
    return [f"{folder}/{name}" for name in names.split()]


def voc_listing(image, *parts):
    lists = [f"{task}/{part}.txt" for task in ("Layout", "Main", "Segmentation") for part in parts]
    lists += [f"Main/aeroplane_{part}.txt" for part in parts]
    files = f"Annotations/{image}.xml JPEGImages/{image}.jpg SegmentationClass/{image}.png"
    return under("VOCdevkit/VOC2007", files) + under("VOCdevkit/VOC2007/ImageSets", " ".join(lists))


def coco_annotations(year):
    kinds = "captions", "instances", "person_keypoints"
    return [f"annotations/{kind}_{part}{year}.json" for kind in kinds for part in ("train", "val")]


COMMIT = "836044dd000296b2bb74d0aa4b4e462e459b01d7"
CALTECH = "101_ObjectCategories/accordion/image_0001.jpg"
FRAME = "UCF-101-midframes/Archery/v_Archery_g01_c01.jpg"
V2 = "imagenetv2-matched-frequency-format-val/0/a.jpeg"
LISTINGS = {  # by the last part of the address
    "caltech-101.zip": [
        *under("caltech-101", "101_ObjectCategories.tar.gz Annotations.tar show_annotation.m"),
        "__MACOSX/caltech-101/._101_ObjectCategories.tar.gz",
    ],
    f"{COMMIT}.zip": under(f"Homework2-Caltech101-{COMMIT}", f"{CALTECH} test.txt train.txt"),
    "dtd-r1.0.1.tar.gz": under(
        "dtd", "images/banded/banded_0002.jpg imdb/imdb.mat labels/val1.txt"
    ),
    "EuroSAT.zip": ["2750/Forest/Forest_1.jpg"],
    "fgvc-aircraft-2013b.tar.gz": [
        *under("fgvc-aircraft-2013b", "README.md evaluation.m"),
        *under(
            "fgvc-aircraft-2013b/data",
            "images/0034309.jpg families.txt variants.txt images_train.txt images_family_test.txt "
            "images_variant_train.txt images_variant_trainval.txt images_variant_val.txt "
            "images_variant_test.txt",
        ),
    ],
    "food-101.tar.gz": under("food-101", "images/waffles/1.jpg meta/test.txt README.txt"),
    "102flowers.tgz": ["jpg/image_00001.jpg"],
    "images.tar.gz": under("images", "Abyssinian_1.jpg Abyssinian_100.mat"),
    "uc?id=10Jqome3vtUA2keJkNanAiFpgbyC9Hc2O": [FRAME],
    "uc?id=1Mj0i5HBthqH1p_yeXzsg22gZduvgoNeA": ["sketch/n01440764/sketch_0.JPEG"],
    "imagenet-a.tar": under("imagenet-a", "n01498041/a.jpg README.txt"),
    "imagenet-r.tar": under("imagenet-r", "n01443537/art_0.jpg README.txt"),
    "imagenetv2-matched-frequency.tar.gz": [V2],
    "VOCtrainval_06-Nov-2007.tar": voc_listing("000005", "train", "trainval", "val"),
    "VOCtest_06-Nov-2007.tar": voc_listing("000001", "test"),
    "annotations_trainval2014.zip": coco_annotations(2014),
    "annotations_trainval2017.zip": coco_annotations(2017),
    "train2014.zip": ["train2014/COCO_train2014_000000000009.jpg"],
    "val2014.zip": ["val2014/COCO_val2014_000000000042.jpg"],
    # The mirror's archives hold CoOp's folders.
    "stanford_cars.zip": under(
        "stanford_cars",
        "cars_train/00001.jpg cars_test/00001.jpg devkit/cars_meta.mat "
        "cars_test_annos_withlabels.mat split_zhou_StanfordCars.json",
    ),
    "sun397.zip": under("sun397", "SUN397/a/abbey/sun_a.jpg ClassName.txt split_zhou_SUN397.json"),
    "ucf101.zip": under("ucf101", f"{FRAME} split_zhou_UCF101.json split_fewshot/a.pkl"),
    "food101.zip": under("food-101", "images/waffles/1.jpg meta/test.txt split_zhou_Food101.json"),
    "imagenet-adversarial.zip": under(
        "imagenet-adversarial", "imagenet-a/n01498041/a.jpg classnames.txt"
    ),
    "imagenet-rendition.zip": under(
        "imagenet-rendition", "imagenet-r/n01443537/art_0.jpg classnames.txt"
    ),
    "imagenet-sketch.zip": under(
        "imagenet-sketch", "images/n01440764/sketch_0.JPEG classnames.txt"
    ),
    "imagenetv2.zip": under("imagenetv2", f"{V2} classnames.txt"),
}
IMAGES = {  # an image of each folder, in CoOp's layout
    "caltech-101/101_ObjectCategories": "accordion/image_0001.jpg",
    "COCO/train2014": "COCO_train2014_000000000009.jpg",
    "COCO/val2014": "COCO_val2014_000000000042.jpg",
    "dtd/images": "banded/banded_0002.jpg",
    "eurosat/2750": "Forest/Forest_1.jpg",
    "fgvc_aircraft/images": "0034309.jpg",
    "food-101/images": "waffles/1.jpg",
    "imagenet-adversarial/imagenet-a": "n01498041/a.jpg",
    "imagenet-rendition/imagenet-r": "n01443537/art_0.jpg",
    "imagenet-sketch/images": "n01440764/sketch_0.JPEG",
    "imagenetv2/imagenetv2-matched-frequency-format-val": "0/a.jpeg",
    "oxford_flowers/jpg": "image_00001.jpg",
    "oxford_pets/images": "Abyssinian_1.jpg",
    "stanford_cars/cars_test": "00001.jpg",
    "stanford_cars/cars_train": "00001.jpg",
    "sun397/SUN397": "a/abbey/sun_a.jpg",
    "ucf101/UCF-101-midframes": "Archery/v_Archery_g01_c01.jpg",
}


def last_part(source):
    return source.url.rpartition("/")[2]


def served(server, source, contents=None):
    """The source, moved to the loopback server. `contents` fills or adds files."""
    name = last_part(source)
    content = name.encode()
    if name in LISTINGS:
        files = {path: path.encode() for path in LISTINGS[name]} | (contents or {})
        if name == "caltech-101.zip":
            files["caltech-101/101_ObjectCategories.tar.gz"] = tarred({CALTECH: CALTECH.encode()})
        content = zipped(files) if name.endswith(".zip") or "?id=" in name else tarred(files)
    server.files[f"/{name}"] = content
    return dataclasses.replace(source, url=address(server, name), checksum="")


SOURCES = [
    pytest.param(download, source, id=f"{card.id}-{download.paths[0]}-{last_part(source)}")
    for card in cards().values()
    for download in (*card.files, card.descriptions, card.captions, card.synonyms)
    if download
    for source in download.sources
]


@pytest.mark.parametrize(("download", "source"), SOURCES)
def test_each_source_installs_the_right_files(server, tmp_path, download, source):
    assert bool(source.archive) == (last_part(source) in LISTINGS)
    ensure(dataclasses.replace(download, sources=[served(server, source)]), tmp_path)
    for path in download.paths:
        file = tmp_path / path / IMAGES.get(path, "")
        if not source.archive:
            assert file.read_text() == last_part(source)
            continue
        origin = PurePosixPath(file.read_text())
        assert origin.name == file.name
        if sum(entry.endswith(f"/{file.name}") for entry in LISTINGS[last_part(source)]) > 1:
            assert origin.parent.name == file.parent.name


def with_sources(card, choose):
    files = [dataclasses.replace(d, sources=choose(d.sources)) for d in card.files]
    return dataclasses.replace(card, files=files)


def test_an_archive_that_holds_split_and_images_is_fetched_once(server, tmp_path):
    split = {part: [["a/abbey/sun_a.jpg", 0, "abbey"]] for part in ("train", "val", "test")}
    contents = {"sun397/split_zhou_SUN397.json": json.dumps(split).encode()}
    card = with_sources(card_of("sun397"), lambda sources: [served(server, sources[-1], contents)])
    assert not is_present(card, tmp_path)
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])
    assert load_benchmark(card, tmp_path).test[0].path.is_file()
    assert (server.requests, is_present(card, tmp_path)) == ([("/sun397.zip", None)], True)


VOC_IMAGES = {"trainval": ["000005", "000007", "000009"], "test": ["000001", "000002", "000003"]}


@pytest.fixture
def voc(server, tmp_path):
    """`ImageSets` of a VOC2007 downloaded to `tmp_path`. The other tasks have one image each."""
    card, kit = card_of("voc2007"), "VOCdevkit/VOC2007"

    def with_lists(sources):
        part = "test" if "VOCtest" in sources[0].url else "trainval"
        images = VOC_IMAGES[part]
        texts = {f"{task}/{part}.txt": images[1] for task in ("Layout", "Segmentation")}
        texts[f"Main/{part}.txt"] = "".join(f"{image}\n" for image in images)
        for name in card.layout["classes"]:
            texts[f"Main/{name}_{part}.txt"] = "".join(f"{image} -1\n" for image in images)
        contents = {f"{kit}/ImageSets/{path}": text.encode() for path, text in texts.items()}
        contents |= {f"{kit}/JPEGImages/{image}.jpg": b"" for image in images}
        return [served(server, sources[0], contents)]

    load_benchmark(with_sources(card, with_lists), tmp_path)
    for extra in (card.captions, card.synonyms):
        ensure(dataclasses.replace(extra, sources=[served(server, extra.sources[0])]), tmp_path)
    return tmp_path / kit / "ImageSets"


def voc_images(root):
    dataset = load_benchmark(card_of("voc2007"), root)
    parts = {"trainval": dataset.train, "test": dataset.test}
    return {name: [sample.path.stem for sample in part] for name, part in parts.items()}


def test_vocs_two_archives_give_every_image(voc, tmp_path):
    assert voc_images(tmp_path) == VOC_IMAGES
    assert len(list(voc.parent.glob("JPEGImages/*"))) == 6


@pytest.mark.parametrize("parts", [["test"], ["trainval"], ["trainval", "test"]])
def test_a_voc_with_the_layout_tasks_lists_is_refused_until_repaired(voc, tmp_path, parts, capsys):
    whole = {path: path.read_text() for path in voc.rglob("*.txt")}
    for part in parts:
        shutil.move(voc / f"Layout/{part}.txt", voc / f"Main/{part}.txt")
    with pytest.raises(IdaplError, match=f"{parts[0]}.txt lists 1 of the 3 .* data get voc2007"):
        voc_images(tmp_path)
    assert main(["data", "check", "voc2007", "--root", str(tmp_path)]) == 1
    assert main(["data", "get", "voc2007", "--root", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count("Repaired") == len(parts)
    assert {path: path.read_text() for path in voc.rglob("*.txt")} == whole


def test_a_voc_list_that_its_user_shortened_is_left_alone(voc, tmp_path):
    (voc / "Main/test.txt").write_text("000003\n")
    assert main(["data", "get", "voc2007", "--root", str(tmp_path)]) == 0
    assert voc_images(tmp_path)["test"] == ["000003"]
