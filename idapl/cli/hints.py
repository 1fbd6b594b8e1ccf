"""The next useful command, in a form that can be pasted into a shell."""

import shlex

from idapl.support.escaping import printable


def next_commands(*commands: tuple[str, list[object]]) -> str:
    """Each is what it is for, and the words after `idapl`."""
    width = max(len(purpose) for purpose, _ in commands) + 1
    lines = (
        f"{purpose + ':':{width}} {printable(shlex.join(['idapl', *map(str, words)]))}"
        for purpose, words in commands
    )
    return "\n".join(lines)
