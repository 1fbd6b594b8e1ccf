"""From a folder or a table to a data set."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from idapl.categories import Category, normalised
from idapl.data import limits
from idapl.data.dataset import Dataset, Sample
from idapl.data.decoding import depth_holding
from idapl.data.fingerprints import Fingerprint, attempted
from idapl.data.own.entries import Entry, Options, Reading
from idapl.data.own.folders import read_folder
from idapl.data.own.splitting import with_test_part
from idapl.data.own.staging import in_rows
from idapl.data.own.tables import read_table
from idapl.errors import IdaplError
from idapl.support.escaping import printable
from idapl.support.wording import counted, listed

MULTI_LABEL_HINT = "For several labels an image, use --method IDAPLHead or TaIDPT."
_DEFAULTS = Options()
_DECORATION = re.compile(r"</?\w+>|&\w+;?|\x1b\[[\d;]*m|[\x00 *`'\".,-]")  # markup, punctuation
_SHOWN = 20  # unreadable images that a message names
_BLACK = 16  # where 12-bit values end, if they are read as 16-bit ones

Prints = Mapping[Path, Fingerprint]


def _read_entries(path: Path, options: Options) -> Reading:
    """What a folder or table says, without decoding any image."""
    if path.is_dir():
        return read_folder(path, options)
    reading = Reading()
    read_table(path, options, reading)
    return reading


def load_own(
    path: Path,
    multi_label: bool | None,
    known: Sequence[Category] = (),
    options: Options = _DEFAULTS,
) -> Dataset:
    """`multi_label` None follows the data. With `known`, any other label is an error."""
    options = dataclasses.replace(options, class_keys=options.class_keys | _labels(known).keys())
    reading = _read_entries(path, options)
    notes = reading.notes
    if multi_label is None:
        multi_label = reading.multi_label
    entries = reading.entries if multi_label else _singly_labelled(reading.entries, notes)
    _check_names(path, entries, known)

    prints = _fingerprints(entries, reading.missing, options.skip_unreadable, notes)
    entries = [entry for entry in entries if entry.path in prints]
    classes = list(known) or _classes(entries)
    if not entries or not classes:
        raise IdaplError(f"{path}: no image has a label and can be read.")
    _note_spellings(entries, notes)
    parts = _distinct(entries, _labels(classes), prints, multi_label, notes)
    dataset = Dataset(
        printable(path.resolve().stem),
        classes,
        train=parts["train"],
        val=parts["val"],
        test=parts["test"],
        multi_label=multi_label,
        as_displayed=True,
        bit_depth=_bit_depth(prints, notes),
    )
    _note_pixels(prints, notes)
    dataset = with_test_part(dataset.noting(*notes), prints, options)
    return dataclasses.replace(dataset, notes=tuple(map(in_rows, dataset.notes)))


def _labels(classes: Sequence[Category]) -> dict[str, int]:
    return {normalised(text): n for n, c in enumerate(classes) for text in (c.name, c.key)}


def _singly_labelled(entries: list[Entry], notes: list[str]) -> list[Entry]:
    if several := next((entry for entry in entries if len(entry.names) > 1), None):
        raise IdaplError(
            f"{several.origin}: this image has {len(several.names)} labels, and the method gives "
            f"one label an image. {MULTI_LABEL_HINT}"
        )
    if blank := [entry for entry in entries if not entry.names]:
        notes.append(f"Left out {counted(len(blank), 'row')} without a label ({blank[0].origin}).")
    return [entry for entry in entries if entry.names]


def _check_names(path: Path, entries: list[Entry], known: Sequence[Category]) -> None:
    origins = {name: entry.origin for entry in reversed(entries) for name in entry.names}
    limits.require_within(limits.CLASSES, len({*map(normalised, origins)}), "classes", path)
    labels = _labels(known)
    for name, origin in reversed(origins.items()):
        try:
            key = Category.named(name).key
        except IdaplError as error:
            raise IdaplError(f"{printable(origin)}: {error}") from None
        if known and key not in labels:
            raise IdaplError(f"{origin}: {name!r} is not one of the classes.")


def _fingerprints(entries: list[Entry], missing: list[str], skip: bool, notes: list[str]) -> Prints:
    """Decodes every image, so that all the bad ones are reported at once, before training."""
    results = attempted(list(dict.fromkeys(entry.path for entry in entries)))
    prints = {path: result for path, result in results.items() if not isinstance(result, str)}
    failures = missing + [result for result in results.values() if isinstance(result, str)]
    if not failures:
        return prints
    count, lines = counted(len(failures), "image"), failures[: _SHOWN if prints else 3]
    if len(failures) > len(lines):
        lines.append(f"and {len(failures) - len(lines):,} more.")
    if not (skip and prints):
        advice = ["Give --skip-unreadable to go on without them."] if prints else []
        raise IdaplError("\n  ".join([f"{count} cannot be read:", *map(printable, lines), *advice]))
    notes += [f"Skipped {count} that cannot be read:", *(f"  {line}" for line in lines)]
    return prints


def _classes(entries: list[Entry]) -> list[Category]:
    spellings = sorted({name for entry in entries for name in entry.names}, reverse=True)
    by_key = {category.key: category for category in map(Category.named, spellings)}
    return [by_key[key] for key in sorted(by_key)]


def _note_spellings(entries: list[Entry], notes: list[str]) -> None:
    spellings: dict[str, set[str]] = {}
    for category in map(Category.named, {name for entry in entries for name in entry.names}):
        spellings.setdefault(category.key, set()).add(category.name)
    if merged := sorted(" = ".join(sorted(s)) for s in spellings.values() if len(s) > 1):
        notes.append(f"Merged the spellings {listed(merged)}.")
    letters: dict[str, list[str]] = {}
    for key in sorted(spellings):
        letters.setdefault(_DECORATION.sub("", key), []).append(min(spellings[key]))
    if alike := [name for names in letters.values() if len(names) > 1 for name in names]:
        notes.append(f"Kept as separate classes, although their names are alike: {listed(alike)}.")


def _distinct(
    entries: list[Entry], labels: dict[str, int], prints: Prints, multi: bool, notes: list[str]
) -> dict[str, list[Sample]]:
    """Each part's images, once each. Going by the pixels makes the order, and so the result, the
    same whatever the files are called and however they were saved."""
    parts: dict[str, dict[str, Sample]] = {"train": {}, "val": {}, "test": {}}
    first: dict[str, Sample] = {}
    copies = []
    for entry in entries:
        digest, part = prints[entry.path].digest, parts[entry.part]
        sample = Sample(entry.path, tuple(sorted({labels[normalised(n)] for n in entry.names})))
        twin = first.setdefault(digest, sample)
        if not multi and twin.labels != sample.labels:
            hint = f" {MULTI_LABEL_HINT}" if twin.path == entry.path else ""
            raise IdaplError(
                f"{entry.origin}: {entry.path} is the same image as {twin.path}, in another "
                f"class.{hint}"
            )
        if digest in part:  # a table may give each of an image's labels a row of its own
            copies.append(entry.path)
            sample = Sample(
                part[digest].path, tuple(sorted({*part[digest].labels, *sample.labels}))
            )
        part[digest] = sample
    if copies:
        notes.append(f"Merged {counted(len(copies), 'repeated image')}, such as {copies[0]}.")
    for name in ("train", "val"):  # a test image must not be trained on, nor choose an epoch
        if leaked := [parts[name].pop(digest) for digest in parts["test"] if digest in parts[name]]:
            count = counted(len(leaked), "test image")
            notes.append(f"Took {count} out of the {name} part, such as {leaked[0].path}.")
    return {name: [part[digest] for digest in sorted(part)] for name, part in parts.items()}


def _bit_depth(prints: Prints, notes: list[str]) -> int:
    """One depth for all 16-bit files, so that a dark image stays darker than a bright one."""
    peaks = [(image.peak, path) for path, image in prints.items() if image.peak is not None]
    if not peaks:
        return 16
    peak, path = max(peaks)
    notes.append(
        f"The 16-bit files hold {depth_holding(peak)}-bit values: the brightest pixel, in {path}, "
        f"is {peak}."
    )
    return depth_holding(peak)


def _note_pixels(prints: Prints, notes: list[str]) -> None:
    if paged := [path for path, image in prints.items() if image.several_pages]:
        count = counted(len(paged), "file")
        notes.append(f"Only the first page or frame is read of {count}, such as {paged[0]}.")
    if all(max(image.thumbnail) < _BLACK for image in prints.values()):
        notes.append(
            "Every image is nearly black. If they are colour files with 10 or 12 of their 16 bits "
            "in use, save them with 8 bits."
        )
