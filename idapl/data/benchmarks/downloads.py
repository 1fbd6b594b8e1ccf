"""Fetches what a card lists and the data root lacks."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from idapl.data.benchmarks.cards import Card, Download, Source
from idapl.data.benchmarks.installing import UnusableFile, install, is_disk_error
from idapl.errors import IdaplError
from idapl.support.files import cache_folder, digest

logger = logging.getLogger(__name__)
TIMEOUT = (4, 30)  # seconds to connect, and to wait for more bytes
RETRIES = 3  # for each mirror, after a broken connection


def missing(download: Download, root: Path) -> list[Path]:
    """Those of its paths that the root lacks."""
    return [root / path for path in download.paths if not (root / path).exists()]


def missing_file(download: Download, root: Path) -> list[Path]:
    """As `missing`, for what `ensure_file` may have left in the cache."""
    if not missing(download, cache_folder() / "downloads"):
        return []
    return missing(download, root)


def is_present(card: Card, root: Path, with_train: bool = True) -> bool:
    """Whether `load_benchmark` would have nothing to download. Nothing is fetched or written."""
    return not any(missing(download, root) for download in card.downloads(with_train))


def ensure(download: Download, root: Path, others: Sequence[Download] = ()) -> None:
    """Tries its mirrors in turn. What `others` lack is taken too, if the same archive has it."""
    if not missing(download, root):
        return
    failures: list[str] = []
    if download.sources:
        try:
            failures = _try_mirrors(download, root, others)
        except OSError as error:
            raise IdaplError(
                f"Cannot write {', '.join(download.paths)} under {root}: {error.strerror or error}."
            ) from None
    if absent := missing(download, root):
        tried = "".join(f"\n  Failed: {failure}" for failure in failures)
        advice = (
            download.help or "Download it in a browser, unpack it if need be, and put it there."
        )
        raise IdaplError(f"Missing: {', '.join(map(str, absent))}{tried}\n  {advice}")


def ensure_file(download: Download, root: Path) -> Path:
    """A file that is no part of CoOp's layout: a read-only root leaves it to the cache."""
    spare = cache_folder() / "downloads"
    read_only = root.exists() and not os.access(root, os.W_OK)
    if missing(download, root) and (read_only or not missing(download, spare)):
        root = spare
    ensure(download, root)
    return root / download.paths[0]


def _try_mirrors(download: Download, root: Path, others: Sequence[Download]) -> list[str]:
    """Returns why each mirror failed. Trouble with the disk is raised, as no mirror would help."""
    scratch = root / ".downloads"  # partial files wait here, so that a repeat resumes
    scratch.mkdir(parents=True, exist_ok=True)
    failures = []
    # Whoever may write to the folder may take its lock.
    with FileLock(scratch / "lock", mode=scratch.stat().st_mode & 0o666):
        for source in download.sources:
            if not missing(download, root):
                break
            file = scratch / digest(source.url)[:16]
            try:
                _fetch(source.url, file)
                install(file, source, root, _wanted(source, [download, *others], root))
            except UnusableFile as error:
                failures.append(f"{source.url} ({error})")
                file.unlink(missing_ok=True)
            except IdaplError as error:
                failures.append(f"{source.url} ({error})")
            else:
                file.unlink()
    return failures


def _wanted(source: Source, downloads: Sequence[Download], root: Path) -> dict[Path, str]:
    """For each missing path that the file at this address provides, its path in the archive."""
    wanted = {}
    for download in downloads:
        for other in download.sources:
            if other.url == source.url:
                entries = other.entries or download.paths
                for path, entry in zip(download.paths, entries, strict=True):
                    wanted[root / path] = entry
    return {target: entry for target, entry in wanted.items() if not target.exists()}


def _fetch(url: str, file: Path) -> None:
    import gdown  # slow to import, and seldom needed

    def attempt() -> None:
        gdown.download(
            url, str(file), resume=True, use_cookies=False, timeout=TIMEOUT, retries=RETRIES
        )

    logger.info(f"Downloading {url}")
    for leftover in _leftovers(file):
        if not os.access(leftover, os.R_OK | os.W_OK):  # a colleague's: gdown makes them private
            leftover.unlink()
    try:
        try:
            attempt()
        except gdown.DownloadError as error:
            if "byte range" not in str(error):  # gdown has no class for this failure
                raise
            logger.info("The server cannot resume a download. Starting again.")
            for leftover in _leftovers(file):
                leftover.unlink()
            attempt()
    except (OSError, gdown.DownloadError) as error:  # requests raises OSErrors
        if is_disk_error(error):
            raise
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise IdaplError(f"HTTP {status}" if status else " ".join(str(error).split())) from None


def _leftovers(file: Path) -> list[Path]:
    """Of earlier attempts. gdown's partial files start with the whole one's name."""
    return list(file.parent.glob(f"{file.name}*"))
