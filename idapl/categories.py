"""A class of images, and how its identity is told."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from idapl.errors import IdaplError

BARE = ""  # the namespace of names from a user's folders, files and command line
DEFAULT_TEMPLATE = "a photo of a {}."


def normalised(name: str) -> str:
    """One spelling for names that differ only in case, spaces and underscores."""
    return " ".join(_visible(name).casefold().replace("_", " ").split())


def checked_name(name: str) -> str:
    """A user's name for a class, as text that can be stored and put into a prompt."""
    if not normalised(name):
        raise IdaplError(f"A class needs a name, not {name!r}.")
    try:
        name.encode()
    except UnicodeEncodeError:  # Python keeps the bytes of a Latin-1 file name as surrogates
        raise IdaplError(f"The class name {name!r} is not UTF-8 text. Rename it.") from None
    return _visible(name).strip()


def _visible(name: str) -> str:
    """Without the zero-width spaces that pasting leaves."""
    return unicodedata.normalize("NFC", name).replace("\u200b", "").replace("\ufeff", "")


@dataclass(frozen=True)
class Category:
    """Whatever is learned for one class belongs to its (namespace, key), never to its position."""

    namespace: str
    key: str
    name: str
    template: str = DEFAULT_TEMPLATE
    descriptions: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str) -> "Category":
        """The class that a user means by this name."""
        return cls(BARE, normalised(name), checked_name(name))

    @property
    def identity(self) -> tuple[str, str]:
        """What stays the same when the class is renamed or described."""
        return self.namespace, self.key

    @property
    def text(self) -> str:
        """The name as it stands in a prompt."""
        return self.name.replace("_", " ")


def resolve(wanted: Sequence[Category], known: Sequence[Category]) -> list[Category]:
    """Gives each bare name the identity of the known class that it names, if there is one."""
    by_name: dict[str, list[Category]] = {}
    for category in known:
        for spelling in {normalised(category.name), normalised(category.key)}:
            by_name.setdefault(spelling, []).append(category)
    resolved = []
    for category in wanted:
        matches = by_name.get(category.key, []) if category.namespace == BARE else [category]
        if len(matches) > 1:
            keys = " or ".join(match.key for match in matches)
            raise IdaplError(f"{category.name!r} names {len(matches)} classes. Write {keys}.")
        unseen = dataclasses.replace(category, template=known[0].template)
        resolved.append(matches[0] if matches else unseen)
    seen = set()
    for category in resolved:
        if category.identity in seen:
            raise IdaplError(f"The class {category.name!r} is listed twice.")
        seen.add(category.identity)
    return resolved
