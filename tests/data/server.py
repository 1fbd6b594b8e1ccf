"""A file server on the loopback interface, and archives for it to serve."""

import contextlib
import hashlib
import io
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler

from idapl.data.benchmarks.cards import Source


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content, span = self.server.files.get(self.path), self.headers.get("Range")
        self.server.requests.append((self.path, span))
        if content is None:
            self.send_error(404)
            return
        span = span if self.server.resumes else None
        start = int(span.removeprefix("bytes=").rstrip("-")) if span else 0
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(content) - start))
        if span:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[start : self.server.cut][: self.server.at_a_time])

    def log_message(self, *_):
        pass


def address(server, name):
    return f"http://127.0.0.1:{server.server_port}/{name}"


def source(server, name, content=None, **more):
    if content is not None:
        server.files[f"/{name}"] = content
        more.setdefault("checksum", f"md5:{hashlib.md5(content).hexdigest()}")
    return Source(address(server, name), **more)


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o600
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
