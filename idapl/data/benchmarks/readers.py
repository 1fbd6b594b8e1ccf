"""The few layouts that all benchmarks come in. A card names one and gives its arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from idapl.data.dataset import Sample
from idapl.errors import IdaplError
from idapl.support.files import read_json, read_text


@dataclass
class Listing:
    """What a reader finds: the classes, and the images of each part."""

    names: dict[str, str]  # key to name, in label order
    parts: dict[str, list[Sample]]
    family: dict[str, str] = field(default_factory=dict)


def split_file(root: Path, split: str, images: str) -> Listing:
    """CoOp's `split_zhou_*.json`: lists of [path, label, name]."""
    content, folder = read_json(root / split), root / images
    try:
        rows = {part: [(p, int(n), c) for p, n, c in content[part]] for part in PARTS}
    except (KeyError, TypeError, ValueError):
        raise IdaplError(
            f"{root / split}: expected train, val and test lists of [path, label, name]."
        ) from None
    labelled = sorted({(label, name) for part in rows.values() for _, label, name in part})
    names = [name for _, name in labelled]
    if [label for label, _ in labelled] != list(range(len(labelled))):
        raise IdaplError(f"{root / split}: labels must run from 0 up, with one name each.")
    return Listing(
        keyed(names), {part: [Sample(folder / p, (n,)) for p, n, _ in rows[part]] for part in rows}
    )


def variant_lists(root: Path, folder: str) -> Listing:
    """FGVC-Aircraft: `variants.txt`, and lines of image id and variant."""
    names = _lines(root / folder / "variants.txt")
    parts: dict[str, list[Sample]] = {}
    for part in PARTS:
        file = root / folder / f"images_variant_{part}.txt"
        parts[part] = []
        for image, name in _pairs(file):
            if name not in names:
                raise IdaplError(f"{file}: {name!r} is not in variants.txt.")
            path = root / folder / "images" / f"{image}.jpg"
            parts[part].append(Sample(path, (names.index(name),)))
    return Listing(keyed(names), parts)


def wnid_folders(root: Path, names: str, parts: dict[str, str], numbered: bool = False) -> Listing:
    """The ImageNet family: a folder for each WNID or, in V2, for each line of the names."""
    family = dict(_pairs(root / names))
    wnids = {str(n) if numbered else wnid: wnid for n, wnid in enumerate(family)}
    first = root / next(iter(parts.values()))
    folders = [path.name for path in _visible(first) if path.is_dir()]
    if strays := [folder for folder in folders if folder not in wnids]:
        raise IdaplError(f"{first / strays[0]} is not a class of {root / names}.")
    if numbered:
        folders.sort(key=int)
    samples = {
        part: [
            Sample(path, (label,))
            for label, folder in enumerate(folders)
            for path in _visible(root / images / folder)
        ]
        for part, images in parts.items()
    }
    return Listing({wnids[folder]: family[wnids[folder]] for folder in folders}, samples, family)


def voc(root: Path, folder: str, classes: list[str]) -> Listing:
    """Objects marked as difficult (flag 0) count as absent, as in TaI-DPT."""
    lists, parts = root / folder / "ImageSets" / "Main", {}
    for part, name in (("train", "trainval"), ("test", "test")):
        flags = [dict(_pairs(lists / f"{category}_{name}.txt")) for category in classes]
        parts[part] = [
            Sample(
                root / folder / "JPEGImages" / f"{image}.jpg",
                tuple(label for label, flag in enumerate(flags) if flag.get(image) == "1"),
            )
            for image in _lines(lists / f"{name}.txt")
        ]
    return Listing(keyed(classes), parts)


def coco(root: Path, folder: str, parts: dict[str, str]) -> Listing:
    """COCO's `instances_*.json`. Classes go by their ids; an image may have none."""
    samples = {}
    for part, name in parts.items():
        content = read_json(root / folder / "annotations" / f"instances_{name}.json")
        categories = sorted((entry["id"], entry["name"]) for entry in content["categories"])
        labels = {number: label for label, (number, _) in enumerate(categories)}
        present: dict[int, set[int]] = {image["id"]: set() for image in content["images"]}
        for annotation in content["annotations"]:
            present[annotation["image_id"]].add(labels[annotation["category_id"]])
        samples[part] = [
            Sample(root / folder / name / image["file_name"], tuple(sorted(present[image["id"]])))
            for image in content["images"]
        ]
    return Listing(keyed([name for _, name in categories]), samples)


def nus_wide(root: Path, folder: str) -> Listing:
    """NUS-WIDE: a list of images for each part, and a column of flags for each concept."""
    base, parts = root / folder, {}
    concepts = _lines(base / "Concepts81.txt")
    for part in ("Train", "Test"):
        images = _lines(base / "ImageList" / f"{part}Imagelist.txt")
        columns = []
        for concept in concepts:
            file = base / "TrainTestLabels" / f"Labels_{concept}_{part}.txt"
            columns.append(_lines(file))
            if len(columns[-1]) != len(images):
                raise IdaplError(f"{file}: {len(columns[-1])} lines for {len(images)} images.")
        parts[part.lower()] = [
            Sample(
                base / "Flickr" / image.replace("\\", "/"),
                tuple(label for label, flag in enumerate(flags) if flag == "1"),
            )
            for image, *flags in zip(images, *columns, strict=True)
        ]
    return Listing(keyed(concepts), parts)


PARTS = ("train", "val", "test")
READERS: dict[str, Callable[..., Listing]] = {
    reader.__name__: reader
    for reader in (split_file, variant_lists, wnid_folders, voc, coco, nus_wide)
}


def keyed(names: list[str]) -> dict[str, str]:
    """Names are their own keys; a repeated one gets its label too, and stays a class apart."""
    keys: dict[str, str] = {}
    for label, name in enumerate(names):
        keys[f"{name}#{label}" if name in keys else name] = name
    return keys


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def _pairs(path: Path) -> list[tuple[str, str]]:
    split = (line.partition(" ") for line in _lines(path))
    return [(first, rest.strip()) for first, _, rest in split]


def _visible(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise IdaplError(f"Missing: {folder}")
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
