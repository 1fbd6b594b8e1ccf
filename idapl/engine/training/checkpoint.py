"""`checkpoint.pt`: an unfinished run's state after its last whole epoch."""

import io
from pathlib import Path
from typing import Any

import torch

from idapl.errors import IdaplError
from idapl.support.files import write_atomically

_PARTS = {"identity", "epoch", "best", "seconds", "method", "optimizer", "scaler"}


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Whole or not at all."""
    torch.save(state, content := io.BytesIO())
    write_atomically(path, content.getvalue())


def read_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    """Only tensors and plain values are read."""
    try:
        state = torch.load(io.BytesIO(path.read_bytes()), map_location=device, weights_only=True)
    except Exception:  # a damaged file can fail in any way
        state = None
    if not (isinstance(state, dict) and state.keys() >= _PARTS):
        raise IdaplError(
            f"{path} is damaged, or is no checkpoint of idapl's. Choose another output folder."
        )
    return state
