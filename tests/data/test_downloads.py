"""Downloads, against a server on the loopback interface."""

import errno
import os
import random
import stat
import zipfile

import gdown
import pytest

from idapl import IdaplError
from idapl.data.benchmarks.cards import Download
from idapl.data.benchmarks.downloads import ensure, ensure_file
from tests.data.server import source, tarred, zipped

CONTENT = random.Random(0).randbytes(3 << 20)


def test_mirrors_are_tried_until_one_has_the_right_content(server, tmp_path):
    sources = [
        source(server, "gone"),
        source(server, "altered", b"wrong", checksum="md5:0"),
        source(server, "broken", b"no archive", archive="zip"),
        source(server, "good", tarred({"./set/images/a.jpg": b"right"}), archive="tar"),
        source(server, "spare", b""),
    ]
    for _ in range(2):
        ensure(Download(["set/images"], sources), tmp_path)
    assert (tmp_path / "set/images/a.jpg").read_bytes() == b"right"
    assert [path for path, _ in server.requests] == ["/gone", "/altered", "/broken", "/good"]


def test_a_broken_download_resumes(server, tmp_path):
    download = Download(["big.bin"], [source(server, "big", CONTENT)])
    server.cut = 2 << 20
    with pytest.raises(IdaplError, match="Missing: .*big.bin"):
        ensure(download, tmp_path)
    server.cut = None
    ensure(download, tmp_path)
    assert (tmp_path / "big.bin").read_bytes() == CONTENT
    assert int(server.requests[-1][1].removeprefix("bytes=").rstrip("-")) >= 1 << 20


def test_a_connection_that_keeps_breaking_is_retried(server, tmp_path):
    server.at_a_time = 1 << 20
    ensure(Download(["big.bin"], [source(server, "big", CONTENT)]), tmp_path)
    assert (tmp_path / "big.bin").read_bytes() == CONTENT


def test_a_server_that_cannot_resume_is_asked_for_the_whole_file(server, tmp_path):
    download = Download(["big.bin"], [source(server, "big", CONTENT)])
    server.cut, server.resumes = 2 << 20, False
    with pytest.raises(IdaplError, match="Missing"):
        ensure(download, tmp_path)
    server.cut = None
    ensure(download, tmp_path)
    assert (tmp_path / "big.bin").read_bytes() == CONTENT
    assert {path.name for path in (tmp_path / ".downloads").iterdir()} <= {"lock"}


def test_a_colleagues_partial_file_is_not_in_the_way(server, tmp_path, monkeypatch):
    download = Download(["big.bin"], [source(server, "big", CONTENT)])
    server.cut = 2 << 20
    with pytest.raises(IdaplError, match="Missing"):
        ensure(download, tmp_path)
    server.cut = None
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith(".part"))
    ensure(download, tmp_path)
    assert server.requests[-1] == ("/big", None)


@pytest.mark.parametrize(("pack", "kind"), [(tarred, "tar"), (zipped, "zip")])
def test_a_damaged_archive_without_a_checksum_is_fetched_again(server, tmp_path, pack, kind):
    files = {"images/a": b"plain text " * 200, "images/b": CONTENT[:2000]}
    whole = pack(files)
    for place in range(40, len(whole), 97):
        root = tmp_path / str(place)
        damaged = whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]
        download = Download(["images"], [source(server, "a", damaged, archive=kind, checksum="")])
        try:
            ensure(download, root)  # some bytes of an archive mean nothing
        except IdaplError:
            server.files["/a"] = whole
            ensure(download, root)
        assert {name: (root / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(("checked", "kept"), [({}, 1), ({"checksum": ""}, 0)])
def test_a_namesake_never_stands_in_for_an_entry(server, tmp_path, checked, kept):
    content = zipped({"other/list.txt": b"", "list.txt": b"", "more/main/list.txt": b""})
    sources = [source(server, "a", content, archive="zip", **checked)]
    with pytest.raises(IdaplError, match="holds no main/list.txt"):
        ensure(Download(["main/list.txt"], sources), tmp_path)
    assert sum(map(zipfile.is_zipfile, (tmp_path / ".downloads").iterdir())) == kept


@pytest.mark.parametrize("umask", [0o002, 0o022, 0o077])
def test_permissions_follow_the_umask(server, tmp_path, umask):
    sources = {
        "plain/a": source(server, "plain", b"text"),
        "zip": source(server, "zip", zipped({"zip/in/a": b""}), archive="zip"),
        "tar": source(server, "tar", tarred({"tar/in/a": b""}), archive="tar"),
        "kit/a": source(
            server, "kit", tarred({"kit/a": b"", "kit/in/b": b""}), archive="tar", merge="kit"
        ),
    }
    before = os.umask(umask)
    try:
        for path, mirror in sources.items():
            ensure(Download([path], [mirror]), tmp_path)
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_drives_own_words_are_shown(server, tmp_path, monkeypatch):
    quota = gdown.exceptions.FileURLRetrievalError("Failed:\n\n\tToo many users have\n\tviewed it")
    monkeypatch.setattr(gdown, "download", failing(quota))
    with pytest.raises(IdaplError, match="Too many users have viewed it"):
        ensure(Download(["a"], [source(server, "a")]), tmp_path)


@pytest.mark.parametrize("step", [(gdown, "download"), (zipfile.ZipFile, "extractall")])
def test_a_full_disk_is_named_and_blames_no_mirror(server, tmp_path, monkeypatch, step):
    sources = [source(server, name, zipped({"a": b"1"}), archive="zip") for name in ("one", "two")]
    with monkeypatch.context() as patch:
        patch.setattr(*step, failing(OSError(errno.ENOSPC, "No space left on device")))
        with pytest.raises(IdaplError, match=f"under {tmp_path}: No space left on device"):
            ensure(Download(["a"], sources), tmp_path)
    ensure(Download(["a"], sources), tmp_path)
    assert {path for path, _ in server.requests} == {"/one"}


@pytest.mark.parametrize(("pack", "kind"), [(tarred, "tar"), (zipped, "zip")])
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, pack, kind):
    content = pack({"../../escaped": b"", "images/../../../escaped": b""})
    download = Download(["images", "absent"], [source(server, "bad", content, archive=kind)])
    with pytest.raises(IdaplError, match="Missing"):
        ensure(download, tmp_path / "root")
    assert not list(tmp_path.rglob("escaped"))


def test_failure_says_what_goes_where(server, tmp_path):
    with pytest.raises(
        IdaplError, match=rf"(?s){tmp_path}/a/b.json.*gone \(HTTP 404\).*Ask for it"
    ):
        ensure(Download(["a/b.json"], [source(server, "gone")], "Ask for it."), tmp_path)


def test_descriptions_of_a_read_only_root_go_to_the_cache(server, tmp_path, monkeypatch):
    (root := tmp_path / "root").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != root)  # root ignores permissions
    file = ensure_file(Download(["gpt4_data/a.pt"], [source(server, "a", b"text")]), root)
    assert (file.read_bytes(), list(root.iterdir())) == (b"text", [])
