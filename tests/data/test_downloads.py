"""Downloads, against a server on the loopback interface."""

import contextlib
import hashlib
import io
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from idapl import IdaplError
from idapl.data.benchmarks.cards import Download
from idapl.data.benchmarks.downloads import ensure, ensure_file


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content, span = self.server.files.get(self.path), self.headers.get("Range")
        self.server.requests.append((self.path, span))
        if content is None:
            self.send_error(404)
            return
        start = int(span.removeprefix("bytes=").rstrip("-")) if span else 0
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(content) - start))
        if span:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[start : self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut = {}, [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def source(server, name, content=None, **more):
    if content is not None:
        server.files[f"/{name}"] = content
        more.setdefault("checksum", f"md5:{hashlib.md5(content).hexdigest()}")
    return {"url": f"http://127.0.0.1:{server.server_port}/{name}", **more}


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def test_mirrors_are_tried_until_one_has_the_right_content(server, tmp_path):
    sources = [
        source(server, "gone"),
        source(server, "altered", b"wrong", checksum="md5:0"),
        source(server, "broken", b"no archive", archive="zip"),
        source(server, "good", tarred({"deep/er/images/a.jpg": b"right"}), archive="tar"),
        source(server, "spare", b""),
    ]
    for _ in range(2):
        ensure(Download(["set/images"], sources), tmp_path)
    assert (tmp_path / "set/images/a.jpg").read_bytes() == b"right"
    assert [path for path, _ in server.requests] == ["/gone", "/altered", "/broken", "/good"]


def test_a_broken_download_resumes(server, tmp_path):
    content = os.urandom(3 << 20)
    download = Download(["big.bin"], [source(server, "big", content)])
    server.cut = 2 << 20
    with pytest.raises(IdaplError, match="Missing: .*big.bin"):
        ensure(download, tmp_path)
    server.cut = None
    ensure(download, tmp_path)
    assert (tmp_path / "big.bin").read_bytes() == content
    assert int(server.requests[-1][1].removeprefix("bytes=").rstrip("-")) >= 1 << 20


def test_an_archive_inside_an_archive(server, tmp_path):
    content = zipped({"c/inner.tgz": tarred({"objects/a": b"1"}), "__MACOSX/objects/x": b""})
    ensure(
        Download(["c/objects"], [source(server, "c", content, archive="zip", inner="inner.tgz")]),
        tmp_path,
    )
    assert [path.name for path in (tmp_path / "c/objects").iterdir()] == ["a"]


def test_two_archives_can_share_their_folders(server, tmp_path):
    for part in ("train", "test"):
        content = tarred({f"kit/images/{part}.jpg": b"", f"kit/a/b/c/{part}.txt": b""})
        sources = [source(server, part, content, archive="tar", merge="kit")]
        ensure(Download([f"kit/a/b/c/{part}.txt"], sources), tmp_path)
    assert len(list((tmp_path / "kit").rglob("*.*"))) == 4


@pytest.mark.parametrize(("pack", "kind"), [(tarred, "tar"), (zipped, "zip")])
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, pack, kind):
    content = pack({"../../escaped": b"", "../../../escaped": b""})
    with pytest.raises(IdaplError, match="Missing"):
        ensure(
            Download(["images"], [source(server, "bad", content, archive=kind)]), tmp_path / "root"
        )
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
