"""scripts/environment.sh, in a copy of its own, with pretend interpreters that install nothing."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support import REPO

# Answers `-c` with a real Python that claims VERSION and has the modules listed in ../modules.
INTERPRETER = """
import importlib.util, os, pathlib, shutil, sys

me, arguments = pathlib.Path(sys.argv[0]), sys.argv[1:]
modules = me.parents[1] / "modules"
if arguments[0] == "-P":
    if VERSION < (3, 11):
        sys.exit("Unknown option: -P")
    del arguments[0]
if arguments[0] == "-c":
    sys.version_info, sys.argv = VERSION, ["-c", *arguments[2:]]
    importlib.util.find_spec = lambda name: name in modules.read_text().split()
    exec(arguments[1])
elif arguments[1] == "venv":
    venv = pathlib.Path(arguments[2])
    os.makedirs(venv / "bin", exist_ok=True)
    for name in ("python", "pip"):
        shutil.copy(me, venv / "bin" / name)
    (venv / "pyvenv.cfg").touch()
    (venv / "modules").write_text("pip ensurepip")
elif arguments[1] == "ensurepip":
    modules.write_text("pip ensurepip")
elif arguments[1] == "pip":
    if VERSION < (3, 11, 4) or "pip" not in modules.read_text().split():
        sys.exit("No matching distribution found")
    modules.write_text("pip idapl open_clip yacs")
"""
OLD, NEW = (3, 8, 20), (3, 12, 1)


def pretend(folder, version, name="python", modules="pip venv ensurepip"):
    (folder / "bin").mkdir(parents=True)
    file = folder / "bin" / name
    file.write_text(f"#!{sys.executable} -IS\nVERSION = {version}\n{INTERPRETER}")
    file.chmod(0o755)
    (folder / "modules").write_text(modules)
    return folder / "bin"


def pretend_venv(folder, version, **more):
    pretend(folder, version, **more)
    for name in ("pyvenv.cfg", "bin/pip", "precious"):
        (folder / name).touch(0o755)


@pytest.fixture
def venv(tmp_path):
    (tmp_path / "check out/scripts").mkdir(parents=True)
    shutil.copy(REPO / "scripts/environment.sh", tmp_path / "check out/scripts")
    return tmp_path / "check out/.venv"


@pytest.fixture
def set_up(tmp_path, venv):
    (tools := tmp_path / "tools").mkdir()
    for name in ("bash", "dirname", "ls", "rm", "touch"):
        (tools / name).symlink_to(shutil.which(name))

    def call(*path):
        """Prints the chosen interpreter's version."""
        script = 'source scripts/environment.sh; "$PYTHON" -c "print(sys.version_info)"'
        variables = {"PATH": ":".join(map(str, [*path, tools]))}
        return subprocess.run(
            [tools / "bash", "-c", script],
            cwd=venv.parent,
            env=variables,
            capture_output=True,
            text=True,
        )

    return call


def test_the_oldest_python_is_the_packages_own():
    oldest = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["requires-python"]
    script = (REPO / "scripts/environment.sh").read_text()
    assert f"OLDEST_PYTHON={oldest.removeprefix('>=')}\n" in script


def test_an_active_environment_with_idapl_is_used(set_up, venv, tmp_path):
    done = set_up(pretend(tmp_path / "active", NEW, modules="idapl open_clip yacs"))
    assert (done.stdout, done.stderr, venv.exists()) == (f"{NEW}\n", "", False)


@pytest.mark.parametrize("version", [OLD, (3, 11, 3)])
def test_too_old_a_python_is_named_and_builds_nothing(set_up, venv, tmp_path, version):
    done = set_up(pretend(tmp_path / "coop", version))
    assert (done.returncode, venv.exists()) == (1, False)
    assert "needs Python 3.11.4" in done.stderr
    assert f"active: Python {'.'.join(map(str, version))}" in done.stderr


def test_no_python_at_all_is_said(set_up):
    assert "active: no working Python" in set_up().stderr


@pytest.mark.parametrize("name", ["python", "python3", "python3.12"])
def test_a_suitable_python_is_found_behind_unsuitable_ones(set_up, tmp_path, name):
    path = [
        pretend(tmp_path / "coop", OLD),
        pretend(tmp_path / "no venv", (3, 13, 0), name, modules="venv"),
        pretend(tmp_path / "the system", NEW, name),
    ]
    assert set_up(*path).stdout == f"{NEW}\n"
    again = set_up(path[0])
    assert (again.stdout, again.stderr) == (f"{NEW}\n", "")


@pytest.mark.parametrize("fault", ["old", "no pip", "interpreter gone"])
def test_an_unfit_venv_is_rebuilt_if_there_is_a_python_for_it(set_up, venv, tmp_path, fault):
    pretend_venv(venv, OLD if fault == "old" else NEW, modules="" if fault == "no pip" else "pip")
    if fault == "interpreter gone":
        (venv / "bin/python").unlink()
    assert set_up(venv / "bin").returncode == 1
    assert (venv / "precious").exists()
    done = set_up(venv / "bin", pretend(tmp_path / "system", NEW))
    assert (done.stdout, (venv / "precious").exists()) == (f"{NEW}\n", False)
    assert "Rebuilding" in done.stderr


def test_a_venv_that_only_lacks_pip_is_kept(set_up, venv):
    pretend_venv(venv, NEW, modules="ensurepip")
    assert (set_up().stdout, (venv / "precious").exists()) == (f"{NEW}\n", True)


@pytest.mark.parametrize("kind", ["link", "other folder"])
def test_only_a_virtual_environment_of_our_own_is_deleted(set_up, venv, tmp_path, kind):
    if kind == "link":
        pretend_venv(tmp_path / "elsewhere", OLD)
        venv.symlink_to(tmp_path / "elsewhere")
    else:
        pretend_venv(venv, OLD)
        (venv / "pyvenv.cfg").unlink()
    done = set_up(pretend(tmp_path / "system", NEW))
    assert (done.returncode, (venv / "precious").exists()) == (1, True)
    assert "has Python 3.8.20" in done.stderr
