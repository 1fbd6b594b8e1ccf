"""Keeps users' names and paths as text, wherever they are shown."""


def printable(text: str) -> str:
    """Control characters are spelled out, so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from taking the cell for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
