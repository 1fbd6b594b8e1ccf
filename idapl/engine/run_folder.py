"""A run's folder. Nothing in it is changed or removed unless idapl wrote it."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from idapl.engine.evaluation.results import Results
from idapl.engine.models.saving import MODEL_FILE, our_metadata
from idapl.errors import IdaplError
from idapl.support.files import file_digest, write_atomically

RESULTS_FILE, LOG_FILE, PLOT_FILE = "results.json", "log.txt", "confusion.png"
REPORT_FILE, TABLE_FILE = "report.html", "predictions.csv"
CONFIG_FILE, CHECKPOINT_FILE = "config.yaml", "checkpoint.pt"
CONFIG_HEADING, LOG_HEADING = "# The settings of this idapl run.\n", "# The log of an idapl run.\n"
REPORT_HEADING = "<!DOCTYPE html>\n<!-- The report of an idapl run. -->\n"
_TABLE_DIGEST = ".idapl-predictions"  # a table that the user has edited is no longer ours
PLOT_SIGNATURE = "idapl"  # in the PNG's "Software" field
EVALUATIONS, STAGING = "eval", ".idapl-next"  # folders inside it

REPORT_FILES = (REPORT_FILE, TABLE_FILE)
SCORE_FILES = (RESULTS_FILE, LOG_FILE, PLOT_FILE)
EVALUATION_FILES = (*REPORT_FILES, *SCORE_FILES)
TRAINING_FILES = (
    RESULTS_FILE,
    LOG_FILE,
    CONFIG_FILE,
    CHECKPOINT_FILE,
    "model-epoch*.safetensors",
    MODEL_FILE,
)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps other processes out of it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".idapl-lock").acquire(timeout=0)
    except Timeout:
        raise IdaplError(f"Another process is working in {folder}.") from None
    except OSError as error:
        raise IdaplError(f"Cannot write to {folder}: {error.strerror}.") from None
    with lock:
        yield


def require_ours(folder: Path, patterns: Iterable[str]) -> None:
    """Refuses a folder in which a file that we may write is someone else's."""
    for path in _present(folder, patterns):
        if _is_ours(path):
            continue
        if path.name == TABLE_FILE and (folder / _TABLE_DIGEST).exists():
            raise IdaplError(f"{path} has been edited, and so is yours. Rename or move it first.")
        raise IdaplError(f"{path} is another program's or your own. Choose another output folder.")


def require_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Compares two identities. A key that only `wanted` has is newer than the stored run."""
    changes = [
        f"{key} was {stored[key]!r}, is now {wanted.get(key)!r}"
        if key.isupper()
        else f"other {key}"
        for key in stored
        if stored[key] != wanted.get(key)
    ]
    if changes:
        raise IdaplError(
            f"{folder} holds a different run ({'; '.join(changes[:5])}). "
            "Choose another output folder."
        )


def has_our_settings(folder: Path) -> bool:
    """Whether a training of ours has begun in the folder."""
    return _starts(folder / CONFIG_FILE, CONFIG_HEADING)


def read_results(folder: Path) -> Results | None:
    """None if the folder has no results of ours, or damaged ones."""
    content = _json(folder / RESULTS_FILE)
    ours = isinstance(content, dict) and all(
        isinstance(content.get(key), dict) for key in ("protocol", "training")
    )
    return Results(content) if ours else None


def has_report(folder: Path, start: str = REPORT_HEADING) -> bool:
    """Whether both of its files are there, and the page begins with `start`."""
    return (folder / TABLE_FILE).exists() and _starts(folder / REPORT_FILE, start)


def write_report(folder: Path, page: str, table: bytes) -> None:
    """In an order that leaves no file of ours unrecognised if the process is killed."""
    remove_report(folder)
    require_ours(folder, REPORT_FILES)  # a training may have begun hours ago
    write_atomically(folder / _TABLE_DIGEST, hashlib.sha256(table).hexdigest())
    write_atomically(folder / TABLE_FILE, table)
    write_atomically(folder / REPORT_FILE, page)


def remove_results(folder: Path) -> None:
    """Those of a run's own test, their report, and the plot that `idapl eval` may have drawn."""
    remove_report(folder)
    plot = folder / PLOT_FILE
    if plot.is_file() and f"Software\0{PLOT_SIGNATURE}".encode() in plot.read_bytes()[:200]:
        plot.unlink()
    (folder / RESULTS_FILE).unlink(missing_ok=True)


def replace_run(folder: Path) -> None:
    """Puts the finished run in STAGING in place of the folder's. If killed, it can be repeated."""
    staged, old = folder / STAGING, read_results(folder)
    for evaluation in folder.glob(f"{EVALUATIONS}/*"):
        results = None if evaluation.is_symlink() else read_results(evaluation)
        if old and results and results.training.get("identity") == old.training.get("identity"):
            remove_report(evaluation)
            for path in _present(evaluation, (*SCORE_FILES, ".idapl-lock", ".lock")):
                path.unlink()
            with contextlib.suppress(OSError):  # the user may keep other files there
                evaluation.rmdir()
    remove_results(folder)
    # The old model stays until the new one replaces it, and the settings mark the rest as ours.
    for path in _present(folder, TRAINING_FILES):
        if path.name not in (MODEL_FILE, CONFIG_FILE):
            path.unlink()
    for path in _present(
        staged, (CONFIG_FILE, ".backbone-*", "model*.safetensors", LOG_FILE, RESULTS_FILE)
    ):
        write_atomically(folder / path.name, path.read_bytes())
    if has_report(staged):
        page = (staged / REPORT_FILE).read_text("utf-8")
        write_report(folder, page, (staged / TABLE_FILE).read_bytes())
    shutil.rmtree(staged)


def remove_report(folder: Path) -> None:
    """Only the files that are ours. Repeating the command then writes them again."""
    for path in filter(_is_ours, _present(folder, REPORT_FILES)):
        path.unlink()
    (folder / _TABLE_DIGEST).unlink(missing_ok=True)


def _present(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Links that lead nowhere count too: writing to one would create a file elsewhere."""
    named = (folder.glob(name) if "*" in name else [folder / name] for name in patterns)
    return [path for paths in named for path in paths if os.path.lexists(path)]


def _is_ours(path: Path) -> bool:
    """By its content or, where that says nothing or is damaged, by the files beside it."""
    folder = path.parent
    if not path.is_file():
        return False
    if path.name == REPORT_FILE:
        return _starts(path, REPORT_HEADING)
    if path.name == TABLE_FILE:
        return _starts(folder / _TABLE_DIGEST, file_digest(path))
    trained_here = has_our_settings(folder)
    worked_here = trained_here or _starts(folder / LOG_FILE, LOG_HEADING)
    if path.name in (CONFIG_FILE, CHECKPOINT_FILE):
        return trained_here
    if path.suffix == ".safetensors":
        metadata = our_metadata(path)
        return trained_here if metadata is None else bool(metadata)
    if read_results(folder):
        return True
    if path.name == RESULTS_FILE:
        return worked_here and _json(path) is None
    return worked_here and path.name == LOG_FILE


def _starts(path: Path, heading: str) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(heading)) == heading


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
