"""Imports the plug-ins that hold methods from outside, and tells when their code has changed."""

import ast
import functools
import hashlib
import importlib
import importlib.metadata
import inspect
import marshal
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from idapl.errors import IdaplError
from idapl.support.arguments import as_path
from idapl.support.files import digest, file_digest

VARIABLE, ENTRY_POINTS = "IDAPL_PLUGINS", "idapl.methods"

_imported: set[str] = set()


def listed_plugins() -> list[str]:
    """The entries of IDAPL_PLUGINS: modules by their name, and files by their absolute path."""
    entries = (entry.strip() for entry in os.environ.get(VARIABLE, "").split(","))
    return [
        str(as_path(entry, VARIABLE).resolve()) if entry.endswith(".py") else entry
        for entry in entries
        if entry
    ]


def import_plugins(register: Callable[[Any], object]) -> None:
    """Imports each plug-in once. An entry point may name a module, or a class to `register`."""
    for point in _entry_points():
        _once(point.value, functools.partial(_load_entry_point, point, register))
    for entry in listed_plugins():
        load = _import_file if entry.endswith(".py") else importlib.import_module
        _once(entry, functools.partial(load, entry))


def home_of(method: type) -> str:
    """The file that defines the class or, in a notebook, the module."""
    file = _file_of(sys.modules.get(method.__module__))
    return str(file or method.__module__)


def source_digest(method: type) -> str:
    """Of the files that define the class and its bases, and the neighbours that they use."""
    files: set[Path] = set()
    loose_code = []
    for base in method.__mro__:
        if base.__module__.partition(".")[0] in ("idapl", "torch", "builtins"):
            continue
        if file := _file_of(sys.modules.get(base.__module__)):
            depth = base.__module__.count(".") + (file.stem == "__init__")
            _gather(file, file.parents[depth], base.__module__.partition(".")[0], files)
        else:  # typed into a notebook
            functions = filter(inspect.isfunction, vars(base).values())
            loose_code += [marshal.dumps(function.__code__, 2) for function in functions]
    contents = [*map(file_digest, files), *(hashlib.sha256(c).hexdigest() for c in loose_code)]
    return digest(sorted(contents))


@functools.cache
def _entry_points() -> list[importlib.metadata.EntryPoint]:
    return list(importlib.metadata.entry_points(group=ENTRY_POINTS))


def _load_entry_point(
    point: importlib.metadata.EntryPoint, register: Callable[[Any], object]
) -> None:
    if not isinstance(found := point.load(), ModuleType):
        register(found)


def _once(name: str, load: Callable[[], object]) -> None:
    if name in _imported:
        return
    _imported.add(name)  # first, since the plug-in itself may ask for the methods
    try:
        load()
    except Exception as error:  # it is the user's code, which can fail in any way
        _imported.remove(name)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == name]
        raise IdaplError(
            f"Cannot import the plug-in {name}{lines[-1] if lines else ''}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _import_file(path: str) -> None:
    """As Python runs a script: the files beside it can be imported."""
    name = f"idapl_plugin_{digest(path)[:8]}"
    sys.modules[name] = module = ModuleType(name)
    module.__file__ = path
    sys.path.append(folder := str(Path(path).parent))
    try:
        # Not through cached bytecode, which misses an edit of equal length within one second.
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(folder)


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file and Path(file).is_file() else None


def _gather(file: Path, root: Path, package: str, files: set[Path]) -> None:
    """Adds the file, and those that it imports from its `package` or from beside that."""
    if file in files:
        return
    files.add(file)
    among_libraries = root.name in ("site-packages", "dist-packages")
    for level, name in _imports(file):
        top = name.partition(".")[0]
        if not level and top != package and (among_libraries or top == "idapl"):
            continue
        stem = (file.parents[level - 1] if level else root).joinpath(*name.split("."))
        for other in (stem.parent / f"{stem.name}.py", stem / "__init__.py"):
            if other.is_file():
                _gather(other, root, package, files)


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """The dots that lead each imported name, and the name. It may or may not be a module's."""
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            yield node.level, module
            yield from ((node.level, f"{module}.{alias.name}") for alias in node.names)
