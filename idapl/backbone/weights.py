"""Fetches and reads a backbone's weights."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from idapl.backbone import catalogue, hub
from idapl.backbone.architectures import Architecture
from idapl.backbone.names import OPENAI
from idapl.backbone.sources import Source, find_source
from idapl.errors import IdaplError
from idapl.support.files import file_digest
from idapl.support.store.facts import Version, remembered
from idapl.support.torch_archives import read_archive

# The SHA-256 in the address of each of OpenAI's files.
OPENAI_CHECKSUMS = {
    "RN50": "afeb0e10f9e5a86da6080e35cf09123aca3b358a0c3e3b6c78a7b63bc04b6762",
    "RN101": "8fa8567bab74a42d41c5915025a8e4538c3bdbe8804a470a72f30b0d94fab599",
    "RN50x4": "7e526bd135e493cef0776de27d5f42653e6b4c8bf9e0f653bb11773263205fdd",
    "RN50x16": "52378b407f34354e150460fe41077663dd5b39c54cd0bfd2b27167a4a06ec9aa",
    "RN50x64": "be1cfb55d75a9666199fb2206c106743da0f6468c9d327f3e0d0a543a9919d9c",
    "ViT-B/32": "40d365715913c9da98579312b702a82c18be219cc2a73407c4526f58eba950af",
    "ViT-B/16": "5806e77cd80f8b59890b7e101eabd078d9fb84e6937f9e85e4ecb61988df416f",
    "ViT-L/14": "b8cca3fd41ae0c99ba7e8951adf17d267cdb84cd88be6f7c2e0eca1737a03836",
    "ViT-L/14@336px": "3035c92b350959924f9f00213499208652fc7ea050643e8b385c2dac08641f02",
}


@dataclass(frozen=True)
class Weights:
    """A model's configuration and its state, under the names that its file gives the tensors."""

    architecture: Architecture
    tensors: dict[str, Tensor]
    version: Version  # of their file


def find_weights(name: str) -> Weights:
    """The weights of the backbone of that name, downloaded if need be."""
    return read_weights(find_source(name))


def read_weights(source: Source) -> Weights:
    """A safetensors file is mapped into memory, and so is read only where it is used."""
    path = _weights_file(source)
    version = Version.of(path, path.stat())
    return Weights(source.architecture, _read_tensors(path), version)


def _weights_file(source: Source) -> Path:
    if source.repository:
        found = (
            hub.cached(source.repository, *source.files)
            or _openai_download(source)
            or hub.fetch(source.repository, *source.files)
        )
    else:
        paths = (Path(source.folder or "", file) for file in source.files)
        found = next((path for path in paths if path.is_file()), None)
    if found is None:
        raise IdaplError(f"{source.repository or source.folder}: {source.files[0]} is missing.")
    return found


def _openai_download(source: Source) -> Path | None:
    """The file that OpenAI's own package downloaded for these weights, if it is there and whole."""
    for name, checksum in OPENAI_CHECKSUMS.items():
        entry = catalogue.part("pretrained").get_pretrained_cfg(OPENAI[name], "openai")
        if entry["hf_hub"] == f"{source.repository}/":
            file = name.replace("/", "-").replace("@", "-") + ".pt"
            path = Path.home() / ".cache" / "clip" / file
            return path if path.is_file() and _checksum(path) == checksum else None
    return None


def _checksum(path: Path) -> str:
    return remembered("weights", Version.of(path, path.stat()), lambda: file_digest(path))


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError as error:
            raise IdaplError(f"{path}: not a readable safetensors file ({error}).") from None
    return {
        name.removeprefix("state_dict.").removeprefix("module."): value
        for name, value in read_archive(path).items()
        if isinstance(value, Tensor)
    }
