"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable


class IdaplError(Exception):
    """A problem with the input, the settings or the files; its message names the cause."""


def unknown(kind: str, name: str, known: Iterable[str]) -> IdaplError:
    """An error for a name that does not exist, pointing at the nearest one that does."""
    spelled = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), spelled, n=1, cutoff=0)
    hint = f" The nearest is {spelled[nearest[0]]!r}." if nearest else ""
    return IdaplError(f"Unknown {kind} {name!r}.{hint}")
