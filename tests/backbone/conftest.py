"""A fixture that saves each family's tiny model once."""

import functools

import pytest

from tests.backbone import families


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    return functools.cache(lambda family: families.save(family, tmp_path_factory.mktemp("model")))
