"""Reading text, writing atomically, and naming things by their content."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

from idapl.errors import IdaplError


def shipped(folder: str) -> Path:
    """`configs` or `datasets`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def data_root(root: str | Path | None = None) -> Path:
    return Path(root or os.environ.get("DATA") or "data").expanduser()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "idapl"
    return Path(os.environ.get("IDAPL_CACHE") or default).expanduser()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise IdaplError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise IdaplError(f"{path}: {error.strerror}.") from None


def read_json(path: Path, **options: Any) -> Any:
    try:
        return json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise IdaplError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the whole new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=1) + "\n")


def digest(*values: Any) -> str:
    """SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
