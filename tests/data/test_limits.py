"""Binary and oversized inputs are refused at once, in little memory."""

import os
import shutil
import tracemalloc

import pytest

from idapl import IdaplError
from idapl.categories import Category
from idapl.data import limits
from idapl.data.captions.files import read_captions, read_classes, read_synonyms
from idapl.data.dataset import Dataset
from idapl.data.descriptions import described
from idapl.data.own.assembly import load_own

READERS = {
    "data": lambda path: load_own(path, None),
    "classes": read_classes,
    "synonyms": read_synonyms,
    "captions": read_captions,
    "descriptions": lambda path: described(Dataset("d", [Category.named("a")]), path),
}


def refused(read, path, message, megabytes=2):
    tracemalloc.start()
    try:
        with pytest.raises(IdaplError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("form", "name", "message"),
    [
        ("zip", "a.zip", "a zip archive. Unpack"),
        ("zip", "a.json", "a zip archive"),
        ("zip", "a.xlsx", "a workbook. Save"),
        ("tar", "a.tar", "a tar archive"),
        ("gztar", "a.csv", "a gz archive"),
    ],
)
def test_a_binary_is_told_what_it_is(photos, tmp_path, reader, form, name, message):
    file = shutil.move(shutil.make_archive(tmp_path / "x", form, photos / "yak"), tmp_path / name)
    os.truncate(file, 2**31)
    refused(READERS[reader], file, message)


@pytest.mark.parametrize("reader", READERS)
def test_a_huge_text_is_not_read(tmp_path, reader):
    (file := tmp_path / "a.txt").write_text("path,label\n" * 100_000)
    os.truncate(file, 2**31)
    refused(READERS[reader], file, "over the limit of (16|512) MB")


@pytest.mark.parametrize("reader", ["data", "captions"])
def test_too_many_rows_are_not_read(tmp_path, reader):
    (file := tmp_path / "a.txt").write_text("path,label\n" + "a,b\n" * 2_000_001)
    refused(READERS[reader], file, "over the limit of 2,000,00. lines")


def test_too_many_classes_are_refused_before_any_image_is_decoded(tmp_path):
    (file := tmp_path / "a.txt").write_text("\n".join(f"c{n}" for n in range(20_001)))
    refused(read_classes, file, "20,000 classes", megabytes=20)
    file.write_text("path,label\n" + "\n".join(f"a.txt,c{n}" for n in range(20_001)))
    with pytest.raises(IdaplError, match="20,000 classes"):
        load_own(file, None)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("ITEMS", 5, "5 files"), ("ITEMS", 15, "15 files"), ("FOLDERS", 2, "2 folders")],
)
def test_a_walk_stops_at_its_limit(photos, monkeypatch, limit, value, message):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    refused(READERS["data"], photos, f"over the limit of {message}")
    assert photos / "yak" not in listed


def test_deeply_nested_json_is_refused(tmp_path):
    (file := tmp_path / "a.json").write_text("[" * 100_000)
    refused(READERS["descriptions"], file, "nested too deeply")
