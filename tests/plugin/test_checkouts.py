"""Our trainers inside real checkouts, named by DASSL_DIR, COOP_DIR and MAPLE_DIR.

PROMPTSRC_DIR and IDAPL_DIR add those two programs' checkpoints. Each test works on a copy.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.reference import PROGRAMS, save_weights
from idapl.cli import train_py
from idapl.config.tree import read_yaml
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe_files
from idapl.methods.registry import BUILT_IN
from tests.support import REPO, draw_benchmark, draw_imagenet_family, quick, same_tensors, words

FOLDERS = dict(os.environ)  # read before the fixture that clears COOP_DIR
OURS = ["CoOpIDAPL", "MaPLeIDAPL", "IDAPLPlus"]


def folder(variable):
    if not (FOLDERS.get(variable) and FOLDERS.get("DASSL_DIR")):
        pytest.skip(f"needs real checkouts: set DASSL_DIR and {variable}")
    return Path(FOLDERS[variable])


@pytest.fixture(params=["COOP_DIR", "MAPLE_DIR"])
def checkout(request):
    return folder(request.param)


@pytest.fixture
def data(tmp_path):
    return draw_benchmark(tmp_path / "data")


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
    config = recipe_files(trainer)[BUILT_IN[trainer].recipe_files["images"]]
    return [
        *("--root", str(data), "--seed", "2", "--trainer", name or trainer),
        *("--dataset-config-file", str(REPO / f"configs/datasets/{dataset}.yaml")),
        *("--config-file", str(config), "--output-dir", str(out), *map(str, flags)),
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


@pytest.mark.parametrize("trainer", OURS)
def test_copied_files_learn_what_our_runner_learns(checkout, data, tmp_path, vit, trainer):
    copy, theirs, ours = with_drop_ins(checkout, tmp_path / "copy"), tmp_path / "a", tmp_path / "b"
    settings = quick(vit, trainer, TEST__FINAL_MODEL="best_val")
    log = call(sys.executable, "train.py", *arguments(trainer, data, theirs, settings), cwd=copy)
    assert train_py.main(arguments(trainer, data, ours, settings)) == 0
    assert same_tensors(theirs, ours)
    assert f"* correct: {results(ours)['correct']}\n" in log  # from the checkout's evaluator

    settings["DATASET.SUBSAMPLE_CLASSES"] = "all"
    crossed = arguments(trainer, data, tmp_path / "c", settings, "--eval-only", "--model-dir", ours)
    call(sys.executable, "train.py", *crossed, cwd=copy)
    assert (
        train_py.main(
            arguments(trainer, data, tmp_path / "d", settings, "--eval-only", "--model-dir", theirs)
        )
        == 0
    )
    assert results(tmp_path / "c")["identity"] == results(tmp_path / "d")["identity"]
    assert results(tmp_path / "c")["confusion"] == results(tmp_path / "d")["confusion"]
    assert results(tmp_path / "c")["evaluation"]["unseen_classes"] == 2


@pytest.mark.parametrize("trainer", OURS)
def test_the_scripts_run_in_an_unedited_checkout(checkout, data, tmp_path, vit, trainer):
    variables = {"DATA": data, "OUTPUT": tmp_path, "TRAINER": trainer, "COOP_DIR": checkout}
    for script in ("train", "test"):
        command = "bash", REPO / f"scripts/base2new_{script}.sh", "dtd", 1
        log = call(
            *command, *words(quick(vit, trainer, TRAINER__IDAPL__DESCRIPTION_WEIGHT=2)), **variables
        )
    assert "System info" in log  # printed by the checkout's train.py
    assert re.search(r"base [\d.]+  novel [\d.]+  H [\d.]+", log)
    for part, flags in (("train_base", []), ("test_new", ["--test-log"])):
        [run] = tmp_path.glob(f"base2new/{part}/dtd/shots_16/{trainer}/*/seed1")
        parsed = call(sys.executable, checkout / "parse_test_res.py", run.parent, *flags)
        assert f"* accuracy: {results(run)['accuracy']:.1f}0%" in parsed


def test_a_run_killed_under_dassl_resumes(data, tmp_path, vit):
    checkout, run = folder("COOP_DIR"), tmp_path / "run"
    settings = quick(vit, "CoOpIDAPL", OPTIM__MAX_EPOCH=150)
    command = [*launched(checkout), *arguments("CoOpIDAPL", data, run, settings)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=REPO) as process:
        assert any(line.startswith("epoch [3/") for line in process.stdout)
        process.kill()
    assert "Resuming after epoch" in call(*command)
    assert train_py.main(arguments("CoOpIDAPL", data, tmp_path / "whole", settings)) == 0
    assert same_tensors(run, tmp_path / "whole")
    assert [path.name for path in run.glob("log*")] == ["log.txt"]
    assert "* accuracy" in (run / "log.txt").read_text()


def test_imagenet_residuals_reach_imagenet_a_under_dassl(tmp_path, vit):
    data, checkout = draw_imagenet_family(tmp_path / "data"), folder("COOP_DIR")
    settings = quick(vit, "CoOpIDAPL", DATASET__SUBSAMPLE_CLASSES="all")
    call(
        *launched(checkout),
        *arguments("CoOpIDAPL", data, tmp_path / "a", settings, dataset="imagenet"),
    )
    flags = "--eval-only", "--model-dir", tmp_path / "a"
    call(
        *launched(checkout),
        *arguments("CoOpIDAPL", data, tmp_path / "b", settings, *flags, dataset="imagenet_a"),
    )
    assert results(tmp_path / "b")["evaluation"]["unseen_classes"] == 0


def test_a_data_set_of_the_users_own(photos, tmp_path, vit):
    copy = with_drop_ins(folder("COOP_DIR"), tmp_path / "copy")
    (copy / "datasets/__init__.py").write_text(
        "from pathlib import Path\n"
        "from dassl.data.datasets import DATASET_REGISTRY, DatasetBase, Datum\n"
        "@DATASET_REGISTRY.register()\n"
        "class Zoo(DatasetBase):\n"
        "    def __init__(self, cfg):\n"
        "        folders = enumerate(sorted(Path(cfg.DATASET.ROOT).iterdir()))\n"
        "        items = [Datum(str(p), n, 0, f.name) for n, f in folders for p in f.iterdir()]\n"
        "        super().__init__(train_x=items[::2], test=items[1::2])\n"
    )
    settings = quick(vit, "CoOpIDAPL", DATASET__NAME="Zoo", DATASET__SUBSAMPLE_CLASSES="all")
    log = call(
        sys.executable,
        "train.py",
        *arguments("CoOpIDAPL", photos, tmp_path / "a", settings),
        cwd=copy,
    )
    assert "No descriptions were given" in log
    assert results(tmp_path / "a")["total"] == 15


def test_what_dassl_would_get_wrong_is_refused(data, tmp_path, vit):
    command = launched(folder("COOP_DIR"))
    untrained = arguments("CoOpIDAPL", data, tmp_path / "a", quick(vit, "CoOpIDAPL"), "--eval-only")
    assert "give --model-dir" in call(*command, *untrained, fails=True)
    sampled = arguments("CoOpIDAPL", data, tmp_path / "a", {"DATALOADER.K_TRANSFORMS": 2})
    assert "does not support DATALOADER.K_TRANSFORMS" in call(*command, *sampled, fails=True)


@pytest.mark.parametrize("trainer", ["CoOp", "CoCoOp"])
def test_a_checkouts_own_trainers_run_and_their_checkpoints_open_here(data, tmp_path, vit, trainer):
    copy = with_drop_ins(folder("COOP_DIR"), tmp_path / "copy")
    weights = save_weights(vit, tmp_path / "clip.pt")
    with (copy / "clip/clip.py").open("a") as file:
        file.write(f"\n_download = lambda *_: {str(weights)!r}\n")
    settings = quick(vit, trainer, DATALOADER__NUM_WORKERS=0) | {
        f"TRAINER.{trainer.upper()}.PREC": "fp32"
    }
    theirs = settings | {"MODEL.BACKBONE.NAME": "ViT-B/16"}
    variables = {"DATA": data, "OUTPUT": tmp_path, "TRAINER": trainer, "COOP_DIR": copy}
    for script in ("train", "test"):
        log = call(
            "bash", REPO / f"scripts/base2new_{script}.sh", "dtd", 1, *words(theirs), **variables
        )
    [run] = tmp_path.glob(f"base2new/train_base/dtd/*/{trainer}/*/seed1")
    assert (run / "prompt_learner/model.pth.tar-3").exists()  # it was theirs that ran

    settings["DATASET.SUBSAMPLE_CLASSES"] = "new"
    assert (
        train_py.main(
            arguments(trainer, data, tmp_path / "a", settings, "--eval-only", "--model-dir", run)
        )
        == 0
    )
    assert f"novel {results(tmp_path / 'a')['accuracy']:.1f}" in log


@pytest.mark.parametrize("variable", sorted({variable for variable, _ in PROGRAMS.values()}))
def test_their_yaml_files_load_unchanged(variable):
    files = [
        f for f in folder(variable).glob("configs/trainers/*/*.yaml") if f.parent.name in BUILT_IN
    ]
    assert files
    for file in files:
        assert configure(read_yaml(file), {"TRAINER.NAME": file.parent.name}).INPUT.SIZE == (
            224,
            224,
        )


@pytest.mark.parametrize("trainer", PROGRAMS)
def test_a_reference_programs_step_and_checkpoint_agree_with_ours(trainer):
    variable = PROGRAMS[trainer][0]
    command = sys.executable, "-m", "tests.methods.reference_case", trainer
    assert "no element of a gradient" in call(*command, cwd=REPO, **{variable: folder(variable)})
