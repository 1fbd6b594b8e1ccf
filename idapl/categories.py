"""A class of images, and how its identity is told."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from idapl.errors import IdaplError, unknown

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


@dataclass(frozen=True)
class Renamed(Category):
    """A trained class under a new name. Its prompts keep the old one, so that no score changes."""

    trained_as: str = ""

    @property
    def text(self) -> str:
        return self.trained_as.replace("_", " ")


def named_classes(names: object) -> list[Category]:
    """The classes that a caller's list of names means."""
    listed = [] if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
    if not (listed and all(isinstance(name, str) for name in listed)):
        raise IdaplError(f"Classes must be a list of names, not {names!r}.")
    return [Category.named(name) for name in listed]


def with_new_names(classes: Sequence[Category], names: Mapping[str, str]) -> list[Category]:
    """`names` leads from old to new. An old name still finds its class, unless another takes it."""
    old = resolve(named_classes(names), classes)
    if stray := next((category for category in old if category not in classes), None):
        raise unknown("class", stray.name, [category.name for category in classes])
    new = dict(zip(old, map(checked_name, names.values()), strict=True))
    counts = Counter(normalised(new.get(category, category.name)) for category in classes)
    if twice := next((name for name in new.values() if counts[normalised(name)] > 1), None):
        raise IdaplError(
            f"Two classes would be called {twice!r}. To merge them, join their images and train "
            "again."
        )
    taken, result = {normalised(name) for name in new.values()}, []
    for category in classes:
        name = new.get(category, category.name)
        key = normalised(name) if category.namespace == BARE and category.key in taken else None
        if category in new or key:
            category = Renamed(**vars(category) | {"trained_as": category.text})  # type: ignore[arg-type]
            category = dataclasses.replace(category, name=name, key=key or category.key)
        result.append(category)
    return result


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
