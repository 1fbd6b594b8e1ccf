"""Reads the tensors in a PyTorch or TorchScript archive without running anything it names.

OpenAI's CLIP files are TorchScript programs and Dassl's checkpoints hold live optimisers, so
`torch.load(weights_only=True)` refuses both. Here every class in the pickle, other than tensors,
becomes an inert dictionary.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from idapl.errors import IdaplError

_DTYPES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "DoubleStorage": torch.float64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_BUILDERS = {
    "_rebuild_tensor_v2": lambda flat, start, shape, step, *_: flat.as_strided(shape, step, start),
    "_rebuild_parameter": lambda tensor, *_: tensor,
}


class _Inert(dict):
    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, shapes_only: bool) -> None:
        self.archive, self.shapes_only = archive, shapes_only
        self.folder = archive.namelist()[0].split("/")[0]
        super().__init__(archive.open(f"{self.folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        return _DTYPES.get(name) or _BUILDERS.get(name, _Inert)

    def persistent_load(self, storage: Any) -> torch.Tensor:
        _, dtype, key, _, size = storage
        if self.shapes_only:
            return torch.empty(size, dtype=dtype, device="meta")
        content = bytearray(self.archive.read(f"{self.folder}/data/{key}"))
        return torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)


def read_archive(path: Path, shapes_only: bool = False) -> dict[str, Any]:
    """The archive's nested dictionaries and modules, flattened to dotted names."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _flatten(_Unpickler(archive, shapes_only).load())
    except Exception as error:  # a damaged pickle can fail in any way
        raise IdaplError(f"{path}: not a readable PyTorch file ({error}).") from None


def is_torchscript(path: Path) -> bool:
    """Whether it is a program, as OpenAI's CLIP files are, and not plain tensors."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _flatten(tree: dict, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= _flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
