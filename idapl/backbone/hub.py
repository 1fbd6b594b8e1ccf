"""Files from the Hugging Face Hub. One that is already here costs no request."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from idapl.errors import IdaplError


def cached(repository: str, *files: str) -> Path | None:
    """The first of `files` that has been downloaded before."""
    for file in files:
        found = huggingface_hub.try_to_load_from_cache(repository, file)
        if isinstance(found, str):
            return Path(found)
    return None


def fetch(repository: str, *files: str) -> Path | None:
    """The first of `files` that is here or in the repository; None if it has none of them."""
    if found := cached(repository, *files):
        return found
    failures = []  # a mirror may report a missing file as a failure, so the next is still tried
    for file in files:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file))
        except Exception as error:  # the client's errors, and its HTTP library's, share no base
            unreachable = isinstance(error, LocalEntryNotFoundError)
            if unreachable or not isinstance(error, EntryNotFoundError):
                failures.append(error)
    if failures:
        raise IdaplError(
            f"Cannot download {files[0]} of {repository} from the Hugging Face Hub; give a local "
            f"folder as the backbone instead. {first_line(failures[0])}"
        )
    return None


def first_line(error: Exception) -> str:
    """The errors of Hugging Face's libraries name their cause, and then go on for paragraphs."""
    return str(error).strip().partition("\n")[0]
