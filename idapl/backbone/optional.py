"""Libraries that only some backbones and commands need."""

import importlib
from types import ModuleType

from idapl.errors import IdaplError


def import_extra(library: str, extra: str, user: str) -> ModuleType:
    """A library that comes with that extra. `user` needs it, and is the subject of the error."""
    try:
        return importlib.import_module(library)
    except ImportError:
        raise IdaplError(
            f'{user} needs the {library} library. Install it with pip install "idapl[{extra}]", '
            f'or in a checkout with pip install -e ".[{extra}]".'
        ) from None


def import_transformers(user: str) -> ModuleType:
    """As `import_extra`."""
    return import_extra("transformers", "hf", user)
