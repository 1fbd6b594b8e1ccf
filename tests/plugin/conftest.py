import pytest

from tests.plugin.support import folder
from tests.support import draw_benchmark


@pytest.fixture(params=["COOP_DIR", "MAPLE_DIR"])
def checkout(request):
    return folder(request.param)


@pytest.fixture
def data(tmp_path):
    return draw_benchmark(tmp_path / "data")
