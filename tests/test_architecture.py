"""Rules of the package as a whole: which way imports run, and that public names are documented."""

import ast
import importlib
import inspect

import pytest

from tests.support import REPO

# Each layer may import only those below it. Two in one tuple may not import each other.
LAYERS = [
    ("cli", "estimator"),
    ("api", "plugin"),
    ("classifier", "experiments"),
    ("engine",),
    ("methods", "data"),
    ("backbone",),
    ("config", "categories"),
    ("support",),
    ("errors",),
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
FILES = sorted(p for p in (REPO / "idapl").rglob("*.py") if p.relative_to(REPO).parts[1][0] != "_")


def module_of(path):
    return ".".join(path.relative_to(REPO).with_suffix("").parts).removesuffix(".__init__")


def imports_of(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def forbidden(layer, source):
    found = []
    for name in imports_of(source):
        package, other, *_ = [*name.split("."), layer]
        if package == "idapl" and other != layer and LEVELS.get(other, 0) <= LEVELS[layer]:
            found.append(name)
        if package == "dassl" and layer != "plugin":
            found.append(name)
    return found


def test_imports_run_one_way():
    found = {p.name: forbidden(module_of(p).split(".")[1], p.read_text("utf-8")) for p in FILES}
    assert {name: imports for name, imports in found.items() if imports} == {}


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("backbone", "def late():\n    from idapl.engine import runs"),
        ("methods", "import idapl.data.dataset"),
        ("engine", "from idapl import train"),
        ("cli", "from dassl.engine import TrainerX"),
    ],
)
def test_an_import_the_wrong_way_is_noticed(layer, source):
    assert forbidden(layer, source)


def undocumented(path):
    """An override may rely on what its base class says."""
    tree = ast.parse(path.read_text("utf-8"))
    if not ast.get_docstring(tree):
        yield "the module"
    for node in public(tree.body):
        if not ast.get_docstring(node):
            yield node.name
        for member in public(node.body) if isinstance(node, ast.ClassDef) else ():
            if not (ast.get_docstring(member) or inherited(path, node.name, member.name)):
                yield f"{node.name}.{member.name}"


def public(body):
    kinds = ast.FunctionDef | ast.ClassDef
    return [node for node in body if isinstance(node, kinds) and not node.name.startswith("_")]


def inherited(path, owner, name):
    if path.parent.name == "plugin":  # Dassl's hooks, which cannot be imported without it
        return True
    bases = inspect.getmro(getattr(importlib.import_module(module_of(path)), owner))[1:]
    return any(hasattr(base, name) for base in bases)


def test_every_public_name_has_a_docstring():
    found = {module_of(path): list(undocumented(path)) for path in FILES}
    assert {module: names for module, names in found.items() if names} == {}
