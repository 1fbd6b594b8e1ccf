"""Runs commands in the real checkouts that DASSL_DIR, COOP_DIR and the like name."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from idapl.engine.settings.recipes import recipe_files
from idapl.methods.registry import BUILT_IN
from tests.support import REPO, words

FOLDERS = dict(os.environ)  # read before the fixture that clears COOP_DIR


def folder(variable):
    if not (FOLDERS.get(variable) and FOLDERS.get("DASSL_DIR")):
        pytest.skip(f"needs real checkouts: set DASSL_DIR and {variable}")
    return Path(FOLDERS[variable])


def call(*command, cwd=None, fails=False, **variables):
    environment = os.environ | {"PYTHONPATH": f"{REPO}{os.pathsep}{FOLDERS['DASSL_DIR']}"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert bool(done.returncode) == fails, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


def arguments(trainer, data, out, settings, *flags, dataset="dtd", name=None):
    config = recipe_files(trainer).get(BUILT_IN[trainer].recipe_files["images"])
    return [
        *("--root", str(data), "--seed", "2", "--trainer", name or trainer),
        *("--dataset-config-file", str(REPO / f"configs/datasets/{dataset}.yaml")),
        *(("--config-file", str(config)) if config else ()),
        *("--output-dir", str(out), *map(str, flags)),
        *words({"DATASET.NUM_SHOTS": 4, "DATASET.SUBSAMPLE_CLASSES": "base"} | settings),
    ]


def results(run):
    return json.loads((run / "results.json").read_text())


def launched(checkout):
    return sys.executable, "-m", "idapl", "coop", checkout


def with_drop_ins(checkout, copy):
    shutil.copytree(checkout, copy, ignore=shutil.ignore_patterns(".git", "docs"))
    for file in (REPO / "trainers").glob("*.py"):
        shutil.copy(file, copy / "trainers")
    line = "import trainers.coop\nfrom trainers import coop_idapl, idapl_plus, maple_idapl\n"
    (copy / "train.py").write_text(
        (copy / "train.py").read_text().replace("import trainers.coop\n", line)
    )
    return copy


def script(name, seed, settings, **variables):
    return call(
        "bash", REPO / f"scripts/base2new_{name}.sh", "dtd", seed, *words(settings), **variables
    )
