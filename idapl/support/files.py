"""Reading text, writing atomically, and naming things by their content."""

import contextlib
import hashlib
import io
import itertools
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import filetype

from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path

MOST_BYTES = 2**30  # of any text file; COCO's annotations have a third of that
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_ARCHIVES = {"zip", "tar", "gz", "bz2", "xz", "7z", "rar", "zst"}


def shipped(folder: str) -> Path:
    """`configs` or `datasets`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def data_root(root: PathLike | None = None) -> Path:
    """The folder of the benchmarks: `root`, else $DATA, else ./data."""
    return as_path(root or os.environ.get("DATA") or "data", "The data root")


def cache_folder() -> Path:
    """$IDAPL_CACHE, else ~/.cache/idapl."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "idapl"
    return as_path(os.environ.get("IDAPL_CACHE") or default, "IDAPL_CACHE")


@contextlib.contextmanager
def open_text(path: Path, most_bytes: int = MOST_BYTES, most_lines: int = 0) -> Iterator[TextIO]:
    """A UTF-8 file. One that is binary or over a limit is refused before it fills memory."""
    try:
        with path.open("rb") as raw:
            if b"\0" in (start := raw.peek()):
                raise IdaplError(f"{path}: {_instead_of_text(path, start)}")
            if os.fstat(raw.fileno()).st_size > most_bytes:
                raise IdaplError(f"{path}: over the limit of {most_bytes >> 20:,} MB.")
            file = io.TextIOWrapper(raw, encoding="utf-8-sig")
            if most_lines and file.seekable():
                if next(itertools.islice(file, most_lines, None), None) is not None:
                    raise IdaplError(f"{path}: over the limit of {most_lines:,} lines.")
                file.seek(0)
            yield file
    except UnicodeDecodeError:
        raise IdaplError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise IdaplError(f"{path}: {error.strerror}.") from None


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    """The whole of a UTF-8 file."""
    with open_text(path, most_bytes) as file:
        return file.read()


def text_lines(path: Path, most_bytes: int, most_lines: int = 0) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number."""
    with open_text(path, most_bytes, most_lines) as file:
        for number, line in enumerate(file, start=1):
            if stripped := line.replace("\ufeff", "").strip():
                yield number, stripped


def read_json(path: Path, most_bytes: int = MOST_BYTES, **options: Any) -> Any:
    """The value in a JSON file. `options` go to `json.loads`."""
    return _parsed(read_text(path, most_bytes), path, 1, **options)


def json_lines(path: Path, most_bytes: int, most_lines: int) -> Iterator[tuple[int, Any]]:
    """The value on each line of a JSONL file, with the line's number."""
    for number, line in text_lines(path, most_bytes, most_lines):
        yield number, _parsed(line, path, number)


def _parsed(text: str, path: Path, first_line: int, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise IdaplError(f"{path}, line {line}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise IdaplError(f"{path}: its JSON is nested too deeply, or has a huge number.") from None


def _instead_of_text(path: Path, start: bytes) -> str:
    kind = filetype.guess_extension(start)
    if path.suffix.casefold() in _WORKBOOKS:
        return 'this is a workbook. Save its sheet as "CSV UTF-8".'
    if kind in _ARCHIVES:
        return f"this is a {kind} archive. Unpack it, and give what is inside."
    if kind:
        return f"this is a {kind} file, not text."
    return "this is a binary file, or not UTF-8 text. Save text as UTF-8."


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
    """Whole or not at all."""
    write_atomically(path, json.dumps(value, indent=1) + "\n")


def digest(*values: Any) -> str:
    """SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Of its bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
