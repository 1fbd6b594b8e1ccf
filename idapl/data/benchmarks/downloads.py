"""Fetches what a card lists and the data root lacks."""

import logging
import os
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from idapl.data.benchmarks.cards import Card, Download
from idapl.errors import IdaplError
from idapl.support.files import cache_folder, digest, file_digest

logger = logging.getLogger(__name__)
TIMEOUT = (4, 30)  # seconds to connect, and to wait for more bytes


def missing(download: Download, root: Path) -> list[Path]:
    return [root / path for path in download.paths if not (root / path).exists()]


def is_present(card: Card, root: Path, with_train: bool = True) -> bool:
    """Whether `load_benchmark` would have nothing to download. Nothing is fetched or written."""
    return not any(missing(download, root) for download in card.downloads(with_train))


def ensure(download: Download, root: Path) -> None:
    if not missing(download, root):
        return
    failures: list[str] = []
    if download.sources:
        try:
            failures = _try_mirrors(download, root)
        except OSError as error:
            failures = [f"cannot write under {root}: {error.strerror}"]
    if absent := missing(download, root):
        tried = "".join(f"\n  Failed: {failure}" for failure in failures)
        advice = (
            download.help or "Download it in a browser, unpack it if need be, and put it there."
        )
        raise IdaplError(f"Missing: {', '.join(map(str, absent))}{tried}\n  {advice}")


def missing_file(download: Download, root: Path) -> list[Path]:
    """As `missing`, for what `ensure_file` may have left in the cache."""
    return missing(download, cache_folder() / "downloads") and missing(download, root)


def ensure_file(download: Download, root: Path) -> Path:
    """A file that is no part of CoOp's layout: a read-only root leaves it to the cache."""
    spare = cache_folder() / "downloads"
    read_only = root.exists() and not os.access(root, os.W_OK)
    if missing(download, root) and (read_only or not missing(download, spare)):
        root = spare
    ensure(download, root)
    return root / download.paths[0]


def _try_mirrors(download: Download, root: Path) -> list[str]:
    import gdown  # slow to import, and seldom needed

    scratch = root / ".downloads"  # partial files wait here, so that a repeat resumes
    scratch.mkdir(parents=True, exist_ok=True)
    failures = []
    with FileLock(scratch / "lock"):
        for source in download.sources:
            if not missing(download, root):
                break
            url, file = source["url"], scratch / digest(source["url"])[:16]
            logger.info(f"Downloading {url}")
            try:
                gdown.download(url, str(file), resume=True, use_cookies=False, timeout=TIMEOUT)
            except (OSError, gdown.DownloadError) as error:  # requests raises OSErrors
                status = getattr(getattr(error, "response", None), "status_code", None)
                failures.append(f"{url} ({f'HTTP {status}' if status else type(error).__name__})")
                continue
            try:
                _install(file, source, root, missing(download, root))
            except (IdaplError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
                failures.append(f"{url} ({error})")
            file.unlink(missing_ok=True)
    return failures


def _install(file: Path, source: dict[str, str], root: Path, targets: list[Path]) -> None:
    if "checksum" in source:
        algorithm, expected = source["checksum"].split(":")
        if file_digest(file, algorithm) != expected:
            raise IdaplError("wrong checksum")
    with tempfile.TemporaryDirectory(dir=file.parent) as unpacked:
        if "archive" in source:
            _unpack(file, source["archive"], Path(unpacked))
            if "inner" in source:  # Caltech's zip holds a tar
                _unpack(_find(Path(unpacked), source["inner"]), "tar", Path(unpacked))
            if "merge" in source:  # VOC's archives share their folders; the targets come last
                shared = _find(Path(unpacked), source["merge"])
                last = shutil.ignore_patterns(*(target.name for target in targets))
                shutil.copytree(shared, root / shared.name, ignore=last, dirs_exist_ok=True)
        for target in targets:
            name = source.get("folder", target.name)
            found = _find(Path(unpacked), name) if "archive" in source else file
            target.parent.mkdir(parents=True, exist_ok=True)
            # The first move may have to copy between disks; the second is all or nothing.
            draft = target.with_name(f".{target.name}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            Path(shutil.move(found, draft)).replace(target)


def _unpack(file: Path, kind: str, folder: Path) -> None:
    logger.info("Unpacking")
    if kind == "zip":
        with zipfile.ZipFile(file) as zipped:
            zipped.extractall(folder)  # drops "..", drives and roots, and makes no links
    else:
        with tarfile.open(file) as tarred:
            tarred.extractall(folder, filter="data")


def _find(folder: Path, name: str) -> Path:
    """The shallowest entry of that name, since mirrors nest their folders differently."""
    for depth in range(6):
        for path in sorted(folder.glob("*/" * depth + name)):
            if "__MACOSX" not in path.parts:
                return path
    raise IdaplError(f"the archive holds no {name}")
