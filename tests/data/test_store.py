"""The packed store: against a dictionary, and under other writers, kills, damage and its limit."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idapl import IdaplError
from idapl.cli.main import main
from idapl.data import fingerprints
from idapl.support.store import entries, facts, upkeep
from idapl.support.store.entries import Entries
from idapl.support.store.packs import Packs
from tests.support import REPO, picture, train

WRITER = """
import itertools, random, sys
from idapl.support.store.entries import Entries
store, first, count = Entries("recipe"), int(sys.argv[1]), int(sys.argv[2])
for n in itertools.islice(itertools.count(first), count or None):
    store.write({str(n): random.Random(n).randbytes(3000)})
    if n == first + 50:
        print(flush=True)
"""


def value(number, size=3000):
    return random.Random(number).randbytes(size)


def writer(first, count):
    command = [sys.executable, "-c", WRITER, str(first), str(count)]
    return subprocess.Popen(command, cwd=REPO, stdout=subprocess.PIPE)


def reopened(recipe="recipe"):
    """As a new process would find it."""
    entries._packs_in.cache_clear()
    return Entries(recipe)


def stored(numbers, recipe="recipe"):
    found = reopened(recipe).read(map(str, numbers))
    assert all(entry == value(int(name)) for name, entry in found.items())
    return sorted(map(int, found))


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(0, 30))), max_size=30))
def test_several_writers_make_one_dictionary(tmp_path_factory, writes):
    folder, expected = tmp_path_factory.mktemp("packs"), {}
    writers = [Packs(folder) for _ in range(3)]
    keys = [bytes([n]) * 16 for n in range(31)]
    for who, numbers in writes:
        batch = {keys[n]: value(n, size=n) for n in numbers}
        writers[who].write(batch)
        expected |= batch
        writers[who - 1].refresh()
        assert writers[who - 1].read(keys) == expected


@given(
    st.sampled_from([upkeep.DATA, upkeep.KEYS]),
    st.floats(0, 1),
    st.binary(max_size=40),
    st.booleans(),
)
def test_damage_loses_entries_and_never_changes_one(tmp_path_factory, suffix, share, junk, cut):
    folder, whole = (
        tmp_path_factory.mktemp("packs"),
        {bytes([n]) * 16: value(n, 50) for n in range(9)},
    )
    Packs(folder).write(whole)
    [file] = folder.glob(f"*{suffix}")
    content, at = file.read_bytes(), int(share * file.stat().st_size)
    file.write_bytes(content[:at] + junk + (b"" if cut else content[at + len(junk) :]))
    (packs := Packs(folder)).refresh()
    found = packs.read(whole)
    assert found.items() <= whole.items()
    assert len(found) >= at * 9 // len(content)
    packs.write({key: whole[key] for key in whole.keys() - found.keys()})
    (later := Packs(folder)).refresh()
    assert later.read(whole) == whole


def test_two_processes_write_at_once_into_few_files(tmp_path):
    processes = [writer(0, 2000), writer(1000, 2000)]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert stored(range(3000)) == [*range(3000)]
    assert len(files(tmp_path)) == 4


def test_a_killed_writer_leaves_what_it_finished():
    with writer(0, 0) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    found = stored(range(100_000))
    assert len(found) > 50
    assert found == [*range(len(found))]


def test_many_short_commands_leave_few_files(tmp_path, monkeypatch):
    for number in range(100):
        if number == 30:
            assert len(files(tmp_path)) == 2 * 30  # their writers may still be at work
            monkeypatch.setattr(upkeep, "IDLE_SECONDS", 0)
        reopened().write({str(number): value(number)})
    assert stored(range(100)) == [*range(100)]
    assert len(files(tmp_path)) <= 2 * 17


def test_a_writer_goes_on_after_its_pack_is_removed():
    (store := Entries("recipe")).write({"1": value(1)})
    main(["cache", "clear"])
    assert store.read(["1"]) == {}
    store.write({"2": value(2)})
    assert stored([1, 2]) == [2]


def test_the_limit_drops_what_was_used_least_recently(tmp_path, monkeypatch):
    monkeypatch.setenv("IDAPL_CACHE_LIMIT", "0.0001")  # 33 entries
    for recipe in ("old", "read again", "new"):
        for number in range(10):
            Entries(recipe).write({str(number): value(number)})
        for file in files(tmp_path):  # file times are coarse
            os.utime(file, (file.stat().st_mtime - 10,) * 2)
    assert stored(range(10), "read again") == [*range(10)]
    for number in range(18):
        Entries("newest").write({str(number): value(number)})
        assert sum(file.stat().st_size for file in files(tmp_path)) <= 100_000 + 3100
    left = [len(stored(range(18), name)) for name in ("old", "new", "read again", "newest")]
    assert (left[0], 0 < left[1] < 10, left[2:]) == (0, True, [10, 18])


def test_a_limit_of_nothing_neither_stores_nor_drops(photos, tmp_path, vit, monkeypatch):
    Entries("recipe").write({"1": value(1)})
    before = files(tmp_path / "cache/store")
    monkeypatch.setenv("IDAPL_CACHE_LIMIT", "0")
    assert train(photos, tmp_path / "run", vit).results.accuracy is not None
    assert files(tmp_path / "cache/store") == before


@pytest.mark.parametrize("limit", ["20GB", "-1", "nan", "inf", "2,5"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("IDAPL_CACHE_LIMIT", limit)
    with pytest.raises(IdaplError, match="IDAPL_CACHE_LIMIT must be a number of gigabytes"):
        Entries("recipe")


def test_prune_and_clear_remove_only_what_is_ours(tmp_path, monkeypatch, capsys):
    cache, recipe = tmp_path / "cache", "0123456789abcdef01234567"
    loose = [f"{recipe}/ab/{'c' * 30}", f"{'f' * 24}/00/.{'c' * 30}.{'d' * 32}"]
    others = ["backbones/backbone-1", "downloads/dtd.pt", "photo.jpg", "store/notes.data"]
    others += [f"{recipe}/ab/notes.txt", f"store/{recipe}/mine.keys"]
    for name in loose + others:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text("content")
    Entries("recipe").write({"1": value(1)})
    assert main(["cache"]) == 0
    assert "in 2 files.\nThe limit is 20 GB" in (shown := capsys.readouterr().out)
    assert "An earlier release left 2 files" in shown
    assert main(["cache", "prune"]) == 0
    assert "earlier" not in capsys.readouterr().out
    assert (stored([1]), (cache / ("f" * 24)).exists()) == ([1], False)
    assert main(["cache", "clear"]) == 0
    assert set(files(cache)) == {cache / name for name in others}


def test_prune_shrinks_the_store_to_a_lowered_limit(monkeypatch):
    for recipe in range(5):
        Entries(recipe).write({"1": value(1)})
    monkeypatch.setenv("IDAPL_CACHE_LIMIT", "0.000007")
    main(["cache", "prune"])
    assert len(upkeep.packs()) == 2


@pytest.fixture
def readings(monkeypatch):
    """How often an image has been decoded for its fingerprint, each time as in a new process."""
    taken, original = [], fingerprints._taken
    monkeypatch.setattr(fingerprints, "_taken", lambda *a: taken.append(a) or original(*a))

    def read(path):
        fingerprints._fingerprint.cache_clear()
        facts._entries.cache_clear()
        entries._packs_in.cache_clear()
        return fingerprints.fingerprint(path), len(taken)

    return read


def test_a_file_is_read_again_only_if_it_has_changed(tmp_path, monkeypatch, readings):
    monkeypatch.setattr(facts, "SETTLED_NS", 0)
    picture(0).save(path := tmp_path / "a.bmp")
    (first, _), before = readings(path), path.stat()
    assert readings(path) == (first, 1)
    time.sleep(0.02)
    picture(1).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    changed, count = readings(path)
    assert (changed.digest != first.digest, count) == (True, 2)


def test_a_file_that_has_just_been_written_is_not_trusted_to_stay(tmp_path, readings):
    picture(0).save(path := tmp_path / "a.bmp")
    assert [readings(path)[1] for _ in range(2)] == [1, 2]
