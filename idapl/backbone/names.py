"""The forms of a backbone's name, and the local paths in them."""

import os
from pathlib import Path
from typing import NamedTuple

from idapl.backbone import catalogue

HUB = "hf-hub:"
OPENAI = {
    name: name.replace("/", "-").replace("@336px", "-336") + "-quickgelu"
    for name in (
        *("RN50", "RN101", "RN50x4", "RN50x16", "RN50x64"),
        *("ViT-B/32", "ViT-B/16", "ViT-L/14", "ViT-L/14@336px"),
    )
}
ACTIVATIONS = ("gelu", "quickgelu")  # in place of a tag, for a file that descends from none


class Name(NamedTuple):
    """The parts of ARCHITECTURE:TAG:PATH, of which any may be missing."""

    architecture: str = ""
    tag: str = ""
    path: str = ""

    def __str__(self) -> str:
        return ":".join(part for part in self if part)


def parse(name: str) -> Name:
    """Splits any name but an `hf-hub:` one. The path need not exist."""
    if name in OPENAI:
        return Name(OPENAI[name], "openai")
    architecture, _, rest = name.partition(":")
    if not rest or architecture not in catalogue.models():
        return Name(path=name)
    tag, _, path = rest.partition(":")
    published = catalogue.part("pretrained").is_pretrained_cfg(architecture, tag)
    if published or (path and tag in ACTIVATIONS):
        return Name(architecture, tag, path)
    return Name(architecture, path=rest)


def is_local(name: str) -> bool:
    """Whether it points to a file or folder, and so means nothing on another machine."""
    return not name.startswith(HUB) and bool(parse(name).path)


def without_directories(name: str) -> str:
    """The name with only the last part of its path: fit to be saved and shown, not to be loaded."""
    if not is_local(name):
        return name
    parts = parse(name)
    return str(parts._replace(path=Path(parts.path).name))


def absolute_name(name: str) -> str:
    """The same backbone, named so that it is found from any folder."""
    if not is_local(name):
        return name
    parts = parse(name)
    path = local_path(parts.path)
    return str(parts._replace(path=str(path.resolve()))) if path.exists() else name


def local_path(text: str) -> Path:
    """A path with `~` expanded. A `~` that names no user stays, as it does in a shell."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def name_from_format_1(name: str) -> str:
    """In models of format 1, ARCHITECTURE:FILE took the activation of the architecture's name."""
    parts = parse(name)
    if parts.tag or not parts.architecture:
        return name
    quick = catalogue.configuration(parts.architecture).get("quick_gelu")
    return str(parts._replace(tag="quickgelu" if quick else "gelu"))
