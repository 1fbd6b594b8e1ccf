"""A folder of images: which of its levels are the parts, and where the labels come from."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from idapl.categories import normalised
from idapl.data.own.entries import (
    PART_NAMES,
    UNFAMILIAR,
    UNTAGGED,
    Entry,
    Options,
    Reading,
    part_in,
)
from idapl.data.own.tables import has_labels, read_table
from idapl.data.own.walking import survey, walk
from idapl.errors import IdaplError
from idapl.support.escaping import printable
from idapl.support.logs import warnings_shown
from idapl.support.wording import counted, listed

logger = logging.getLogger(__name__)

TABLE_NAMES = ("metadata.csv", "metadata.jsonl", "_classes.csv")  # Hugging Face's and Roboflow's


@dataclass(eq=False)
class _Folder:
    path: Path
    images: list[str]
    others: list[str]
    folders: list["_Folder"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def tables(self) -> list[Path]:
        return [self.path / name for name in self.others if name.casefold() in TABLE_NAMES]

    def tree(self) -> Iterator["_Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.tree()

    def all_images(self) -> list[Path]:
        return [folder.path / name for folder in self.tree() for name in folder.images]

    def size(self) -> int:
        return sum(len(folder.images) for folder in self.tree())


# A folder that gives its name to a class, a folder of that class's images, and their part.
_Group = tuple[_Folder, _Folder, str]


def find_images(folder: Path) -> Iterator[Path]:
    """Every image under a folder. At the end, a warning counts the other files."""
    count, example = 0, None
    for listing in walk(folder):
        yield from (listing.folder / name for name in listing.images)
        if listing.others:
            count += len(listing.others)
            example = example or listing.folder / listing.others[0]
    if count:
        with warnings_shown():
            logger.warning(printable(_not_images(count, example)))


def read_folder(path: Path, options: Options) -> Reading:
    """The images that class folders, or the tables that come with a download, give labels."""
    root, reading = _tree(path), Reading()
    for apart in [inner for inner in root.folders if inner.name in (UNFAMILIAR, UNTAGGED)]:
        root.folders.remove(apart)
        if apart.size():
            reading.notes.append(f"Passed over {counted(apart.size(), 'image')} in {apart.path}.")
    top = _unwrapped(root)
    sources = [(top, "train")] if _table_in(top, options) else _parts(top) or [(top, "train")]
    groups: list[_Group] = []
    tables = []
    for folder, part in sources:
        folder = _unwrapped(folder)
        if table := _table_in(folder, options):
            tables.append(table)
            read_table(table, options, reading, part if folder is not top else None)
        elif folder.folders:
            groups += _groups(folder, part)
        elif part == "train" or len(sources) == 1:
            raise _no_labels(folder, root)
        else:
            reading.notes.append(f"{folder.path} has no labels, so it is not used.")
    if not tables and (options.images or options.columns):
        raise IdaplError(f"--images and --columns are for a table, but {path} is a folder.")
    _add_groups(_class_level(groups, options, path), reading)
    _note_unused(root, tables, reading)
    return reading


def _tree(path: Path) -> _Folder:
    folders: dict[Path, _Folder] = {}
    for listing in survey(path):
        folders[listing.folder] = _Folder(*listing)
        if listing.folder != path:
            folders[listing.folder.parent].folders.append(folders[listing.folder])
    return folders[path]


def _unwrapped(folder: _Folder) -> _Folder:
    """Skips the extra level that unpacking leaves, as in seg_train/seg_train/forest."""
    if len(folder.folders) != 1 or folder.images or folder.tables:
        return folder
    [inner] = folder.folders
    repeats = inner.folders and normalised(inner.name) == normalised(folder.name)
    deepest = _unwrapped(inner)
    holds_data = deepest.tables or _are_parts(deepest.folders)
    if repeats or (holds_data and inner.name.casefold() not in PART_NAMES):
        return deepest
    return folder


def _are_parts(folders: Sequence[_Folder]) -> bool:
    """Two parts must be named alike, or be all there is: test_tube and bullet_train are classes."""
    mentions = [mention for folder in folders if (mention := part_in(folder.name))]
    if len(mentions) == len(folders) and len({part for part, _ in mentions}) > 1:
        return True
    return any(count > 1 for count in Counter(words for _, words in set(mentions)).values())


def _parts(parent: _Folder) -> list[tuple[_Folder, str]]:
    """The folders that are train, val and test parts. None are if these are the classes."""
    if not _are_parts(parent.folders):
        return _lone_part(parent)
    mentions = {folder: found for folder in parent.folders if (found := part_in(folder.name))}
    parts = []
    for part in ("train", "val", "test"):
        folders = [folder for folder, (mentioned, _) in mentions.items() if mentioned == part]
        if len(folders) > 1 and any(f.name.casefold() not in PART_NAMES for f in folders):
            raise IdaplError(
                f"{parent.path}: each of {listed([f.name for f in folders])} could be the {part} "
                "part. Keep one of them there."
            )
        parts += [(folder, part) for folder in folders]
    return parts


def _lone_part(parent: _Folder) -> list[tuple[_Folder, str]]:
    """A class may be called "train". Only a part has its labels inside it."""
    for folder in parent.folders:
        mention = part_in(folder.name)
        has_labels_inside = folder.tables or folder.size() > 2 * len(folder.images)
        if not mention or not has_labels_inside or _are_parts(folder.folders):
            continue
        others = [other.name for other in parent.folders if other is not folder and other.size()]
        if not others:
            return [(folder, mention[0])]
        if not mention[1]:
            raise IdaplError(
                f"{parent.path}: {folder.name!r} could be a part, or a class like {others[0]!r}. "
                f"If it is a part, give {folder.path} as the data. If it is a class, move its "
                "images out of their subfolders."
            )
    return []


def _table_in(folder: _Folder, options: Options) -> Path | None:
    """Beside class folders, a table without labels is only a table of something else."""
    tables = [t for t in folder.tables if len(folder.folders) < 2 or has_labels(t, options)]
    if len(tables) > 1:
        raise IdaplError(f"{tables[0]} and {tables[1].name} could both hold the labels. Keep one.")
    return tables[0] if tables else None


def _groups(parent: _Folder, part: str) -> list[_Group]:
    """Each folder is a class. It may have the parts inside it, as in cat/train and cat/test."""
    if not any(_are_parts(folder.folders) for folder in parent.folders):
        return [(folder, folder, part) for folder in parent.folders]
    groups = []
    for folder in parent.folders:
        parts = [(inner, found[0]) for inner in folder.folders if (found := part_in(inner.name))]
        groups += [(folder, *inner) for inner in parts or [(folder, part)]]
    return groups


def _class_level(groups: list[_Group], options: Options, path: Path) -> list[_Group]:
    """Deeper folders belong to their class, unless the same names recur under most classes."""
    upper = {normalised(named.name) for named, _, _ in groups}
    deeper = [(named, f, part) for named, folder, part in groups for f in folder.folders]
    pairs = {(normalised(named.name), normalised(f.name)) for named, f, _ in deeper if f.size()}
    recurring = Counter(name for _, name in pairs)
    lower = {name for name, count in recurring.items() if count > max(1, len(upper) / 2)}
    inside = sum(f.size() for _, f, _ in deeper if normalised(f.name) in lower)
    if len(lower) < 2 or 2 * inside <= sum(folder.size() for _, folder, _ in groups):
        return groups
    names_upper, names_lower = bool(upper & options.class_keys), bool(lower & options.class_keys)
    if names_upper == names_lower:
        raise IdaplError(
            f"{path}: the classes could be {listed(sorted(upper), 3)}, or the folders inside them, "
            f"{listed(sorted(lower), 3)}. To choose, write the class names in a file, one a line, "
            f"and train with --classes FILE. Or give one folder, such as {groups[0][0].path}, as "
            "the data."
        )
    return groups if names_upper else [(folder, folder, part) for _, folder, part in deeper]


def _add_groups(groups: list[_Group], reading: Reading) -> None:
    classes: dict[str, set[str]] = {"train": set(), "val": set(), "test": set()}
    for named, _, part in groups:
        classes[part].add(normalised(named.name))
    trained = classes["train"] | {
        normalised(name) for e in reading.entries if e.part == "train" for name in e.names
    }
    strangers = [part for part, keys in classes.items() if keys and trained and not keys & trained]
    for part in strangers:
        reading.notes.append(
            f"The {part} part shares no class with training (it has "
            f"{listed(sorted(classes[part]), 3)}), so it counts as unlabelled and is not used."
        )
    for named, folder, part in groups:
        if part in strangers:
            continue
        if not (images := folder.all_images()):
            raise IdaplError(f"{folder.path}: this class has no images.")
        names, origin = (named.name,), str(folder.path)
        reading.entries += [Entry(image, names, part, origin) for image in images]
    if len(groups) == 1 and len(groups[0][1].folders) > 1:
        only = groups[0][1].path
        reading.notes.append(f"{only} is one class. If it holds the classes, give it as the data.")


def _no_labels(folder: _Folder, root: _Folder) -> IdaplError:
    message = f"{folder.path} has no labels: expected a folder of images for each class."
    tables = [f.path / n for f in root.tree() for n in f.others if n.casefold().endswith(".csv")]
    if not tables:
        return IdaplError(message)
    return IdaplError(
        f"{message} If the labels are in a table ({listed(tables, 3)}), give that as the data, "
        f"with --images {folder.path}."
    )


def _note_unused(root: _Folder, tables: list[Path], reading: Reading) -> None:
    used = {entry.path for entry in reading.entries}
    if unused := [image for image in root.all_images() if image not in used]:
        count = counted(len(unused), "image")
        reading.notes.append(f"Passed over {count} without a class, such as {unused[0]}.")
    others = (folder.path / name for folder in root.tree() for name in folder.others)
    if unread := [path for path in others if path not in tables]:
        reading.notes.append(_not_images(len(unread), unread[0]))


def _not_images(count: int, example: Path | None) -> str:
    files = counted(count, "file that is not an image", "files that are not images")
    return f"Passed over {files}, such as {example}."
