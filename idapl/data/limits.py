"""How much of a user's data is read. Each limit lies well above real use."""

from pathlib import Path

from idapl.errors import IdaplError

CLASSES = 20_000
ITEMS = 2_000_000  # files in a folder, rows of a table, or captions
FOLDERS = 200_000
NESTING = 100  # folders inside one another
LIST_BYTES = 16 * 2**20  # of class names, synonyms or descriptions
TABLE_BYTES = 512 * 2**20  # of a table or of captions


def require_within(limit: int, count: int, what: str, source: Path) -> None:
    """Refuses a source that has more than `limit` of something."""
    if count > limit:
        raise IdaplError(f"{source}: over the limit of {limit:,} {what}.")
