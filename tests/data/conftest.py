"""The loopback server that stands in for the benchmarks' hosts."""

import random
import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.data.server import Handler


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(random, "uniform", lambda low, high: low)  # gdown's wait before a retry
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.resumes = {}, [], True
        # The connection breaks at this byte of the file, or after this many bytes.
        server.cut = server.at_a_time = None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
