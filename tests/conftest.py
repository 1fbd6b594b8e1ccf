"""Fixtures: tiny random CLIPs, a small folder of images, and no way out to the network."""

import json
import socket

import pytest
import safetensors.torch
from hypothesis import settings

from idapl.engine import device
from tests.support import TINY_RESNET, TINY_VIT, draw_folder, random_clip

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
device.NATIVE_BF16 = False  # the same defaults on every processor; test_hardware.py tries both


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("IDAPL_CACHE", str(tmp_path / "cache"))
    for name in ("DATA", "OUTPUT", "TRAINER", "CFG", "SHOTS", "SOURCE", "COOP_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def loopback_downloads_only(monkeypatch):
    """A card's public links are never contacted: they fail as they would without a network."""
    import gdown

    download = gdown.download

    def guarded(url, *arguments, **options):
        if not url.startswith("http://127.0.0.1:"):
            raise socket.gaierror("no network in tests")
        return download(url, *arguments, **options)

    monkeypatch.setattr(gdown, "download", guarded)


def _saved(architecture, folder):
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": architecture}))
    state = random_clip(architecture).state_dict()
    safetensors.torch.save_file(state, folder / "open_clip_model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    return _saved(TINY_VIT, tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return _saved(TINY_RESNET, tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of ten images. Tests that change it work on a copy."""
    return draw_folder(tmp_path_factory.mktemp("own") / "photos")
