"""The library that only some backbones need."""

from types import ModuleType

from idapl.errors import IdaplError


def import_transformers(user: str) -> ModuleType:
    """`user` is what needs it, as the subject of the error's sentence."""
    try:
        import transformers
    except ImportError:
        raise IdaplError(
            f'{user} needs the transformers library. Install it with pip install "idapl[hf]", or '
            'in a checkout with pip install -e ".[hf]".'
        ) from None
    return transformers
