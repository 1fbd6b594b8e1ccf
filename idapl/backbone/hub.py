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
    for file in files:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, file))
        except Exception as error:  # the client's errors, and its HTTP library's, share no base
            unreachable = isinstance(error, LocalEntryNotFoundError)
            if unreachable or not isinstance(error, EntryNotFoundError):
                cause = str(error).strip().partition("\n")[0]
                raise IdaplError(
                    f"Cannot download {file} of {repository} from the Hugging Face Hub; give a "
                    f"local folder as the backbone instead. {cause}"
                ) from None
    return None
