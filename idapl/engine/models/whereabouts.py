"""Where local backbones are. A shared model names no folder, so their paths are kept apart."""

import contextlib
import os
from pathlib import Path
from typing import Any

from idapl.backbone.clip import Clip
from idapl.backbone.names import is_local, local_path, parse
from idapl.errors import IdaplError
from idapl.support.files import cache_folder, write_atomically


def remember(clip: Clip, model_file: Path) -> None:
    """Notes a local backbone's place beside the model and, in case that moves, in the cache."""
    if not is_local(clip.name):
        return
    beside, cached = _notes(clip.fingerprint, model_file)
    write_atomically(beside, os.fsencode(clip.name))
    with contextlib.suppress(OSError):  # a cache may be read-only
        write_atomically(cached, os.fsencode(clip.name))


def find(backbone: dict[str, Any], model_file: Path) -> str:
    """The name under which the backbone that a model records can be loaded here."""
    if not backbone.get("local"):
        return backbone["name"]
    for note in _notes(backbone["fingerprint"], model_file):
        with contextlib.suppress(OSError):
            if local_path(parse(name := os.fsdecode(note.read_bytes())).path).exists():
                return name
    raise IdaplError(
        f"{model_file} was trained on the local backbone {backbone['name']}. Say where that is "
        "now, with --backbone or load(backbone=...)."
    )


def _notes(fingerprint: str, model_file: Path) -> tuple[Path, Path]:
    name = f"backbone-{fingerprint[:16]}"
    return model_file.with_name(f".{name}"), cache_folder() / "backbones" / name
