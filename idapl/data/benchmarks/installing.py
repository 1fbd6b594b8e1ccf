"""From a downloaded file or archive to its places under the data root.

Everything is created afresh, so its permissions follow the umask and not the archive.
"""

import errno
import logging
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from idapl.data.benchmarks.cards import Source
from idapl.errors import IdaplError
from idapl.support.files import file_digest

logger = logging.getLogger(__name__)
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES}


class UnusableFile(IdaplError):
    """The downloaded file is damaged or is another one, so it is not worth keeping."""


def is_disk_error(error: Exception) -> bool:
    """Whether the fault lies with this machine's disk, and not with the server or its file."""
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


def install(file: Path, source: Source, root: Path, wanted: dict[Path, str]) -> None:
    """`wanted` gives each target its whole path in the archive. A target appears whole or not."""
    if source.checksum:
        algorithm, expected = source.checksum.split(":")
        if file_digest(file, algorithm) != expected:
            raise UnusableFile("wrong checksum")
    with tempfile.TemporaryDirectory(dir=file.parent) as name:
        unpacked = Path(name)
        if not source.archive:
            for target in wanted:
                _move(Path(shutil.copyfile(file, unpacked / "copy")), target)
            return
        entries = [source.merge] if source.merge else list(wanted.values())
        if source.inner:
            _unpack(file, source.archive, [source.inner], unpacked)
            _unpack(unpacked / source.inner, "tar", entries, unpacked)
        else:
            _unpack(file, source.archive, entries, unpacked)
        for entry in wanted.values():
            if (unpacked / entry).exists():
                continue
            if source.checksum:  # the right archive, which may have taken hours to fetch
                raise IdaplError(f"the archive holds no {entry}; it is kept as {file}")
            raise UnusableFile(f"the archive holds no {entry}")
        if source.merge:
            _merge(unpacked, root, last=[unpacked / entry for entry in wanted.values()])
        for target, entry in wanted.items():
            _move(unpacked / entry, target)


def _unpack(file: Path, kind: str, entries: Sequence[str], folder: Path) -> None:
    """Unpacks these files and folders of the archive, and no others."""

    def is_wanted(name: str) -> bool:
        return any(PurePosixPath(name).is_relative_to(entry) for entry in entries)

    def tar_filter(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
        if not is_wanted(member.name):
            return None
        return tarfile.data_filter(member, path).replace(mode=None, deep=False)  # type: ignore[arg-type]

    logger.info("Unpacking")
    try:
        if kind == "zip":
            with zipfile.ZipFile(file) as zipped:  # drops "..", drives and roots; makes no links
                zipped.extractall(folder, [name for name in zipped.namelist() if is_wanted(name)])
        else:
            with tarfile.open(file) as tarred:
                tarred.extractall(folder, filter=tar_filter)
                while tarred.fileobj.read(1 << 20):  # gzip checks its CRC only at the very end
                    pass
    except Exception as error:  # each decompressor has errors of its own
        if is_disk_error(error):
            raise
        raise UnusableFile(f"damaged archive: {' '.join(str(error).split())}") from None


def _merge(unpacked: Path, root: Path, last: Sequence[Path]) -> None:
    """Adds the files to folders that may exist. Those in `last` mark the work as done, so wait."""
    for file in sorted(unpacked.rglob("*")):
        if file.is_file() and file not in last:
            _move(file, root / file.relative_to(unpacked))


def _move(found: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # The first move may have to copy between disks; the second is all or nothing.
    draft = target.with_name(f".{target.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    Path(shutil.move(found, draft)).replace(target)
