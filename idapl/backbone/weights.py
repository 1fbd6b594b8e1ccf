"""Fetches and reads a backbone's weights."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from idapl.backbone import hub
from idapl.backbone.architectures import Architecture
from idapl.backbone.sources import Source, find_source
from idapl.errors import IdaplError
from idapl.support.torch_archives import read_archive


@dataclass(frozen=True)
class Weights:
    """A model's configuration and its state, under the names that its file gives the tensors."""

    architecture: Architecture
    tensors: dict[str, Tensor]


def find_weights(name: str) -> Weights:
    """Downloads them if need be. A safetensors file is mapped, and read only where it is used."""
    source = find_source(name)
    return Weights(source.architecture, _read_tensors(_weights_file(source)))


def _weights_file(source: Source) -> Path:
    if source.repository:
        found = hub.fetch(source.repository, *source.files)
    else:
        paths = (Path(source.folder or "", file) for file in source.files)
        found = next((path for path in paths if path.is_file()), None)
    if found is None:
        raise IdaplError(f"{source.repository or source.folder}: {source.files[0]} is missing.")
    return found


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
