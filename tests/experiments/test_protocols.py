"""Protocols on miniature benchmarks, and their reports."""

import contextlib
import json
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

from idapl import IdaplError
from idapl.cli.main import main
from idapl.engine.settings.merging import configure
from idapl.engine.settings.resolving import changes_from_recipe
from idapl.engine.training.loop import Training
from idapl.experiments.planning import plan
from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.formats import render
from idapl.experiments.reports.tables import read_tables
from tests.experiments.test_reports import report
from tests.support import (
    NAMES,
    REPO,
    draw_benchmark,
    draw_imagenet_family,
    draw_table,
    quick,
    same_tensors,
    words,
)


@pytest.fixture
def run(tmp_path, vit, monkeypatch):
    monkeypatch.setenv("DATA", str(draw_imagenet_family(draw_benchmark(tmp_path / "data"))))

    def call(protocol, *flags, out="out", **more):
        settings = quick(vit, "MaPLe" if "MaPLeIDAPL" in flags else "", **more)
        return main(["run", protocol, "--out", str(tmp_path / out), *flags, *words(settings)])

    return call


def evaluations(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.rglob("results.json"))]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_no_two_jobs_of_a_protocol_share_a_folder(tmp_path, name):
    jobs = plan(name, tmp_path)
    tests = [cell.test["OUTPUT_DIR"] for job in jobs for cell in job]
    models = [folder for job in jobs for folder in {s.folder for cell in job for s in cell.stages}]
    assert len(set(tests + models)) == len(tests + models) > 0


def test_protocols_share_finished_trainings(run, tmp_path, monkeypatch):
    assert run("ablation", "--data", "dtd", "--seed", "1") == 0
    monkeypatch.delattr(Training, "step")
    assert run("base2new", "--data", "dtd", "--seed", "1", "--method", "CoOp", "CoOpIDAPL") == 0
    scores = {
        (row["method"].split(" (")[0], row["column"]): row["mean"]
        for row in report(tmp_path / "out")
    }
    assert scores["and discriminator", "H"] == scores["CoOpIDAPL", "H"] != ""


def test_residuals_transfer_to_the_very_class_and_to_no_namesake(run, tmp_path):
    assert run("domain", "--seed", "1", "--method", "MaPLeIDAPL") == 0
    assert [r["evaluation"]["unseen_classes"] for r in evaluations(tmp_path / "out/domain")] == [
        0
    ] * 5
    draw_benchmark(tmp_path / "data", "caltech101", ("tench", "sea lion"))
    assert run("cross-dataset", "--seed", "1", "--data", "imagenet", "caltech101") == 0
    unseen = {
        r["protocol"]["column"]: r["evaluation"]["unseen_classes"]
        for r in evaluations(tmp_path / "out/cross-dataset")
    }
    assert unseen == {"ImageNet": 0, "Caltech101": 2}


def test_names_are_replaced_in_training_only(run, tmp_path, capsys):
    (tmp_path / "names.json").write_text('{"banded": "banded, with stripes", "woven": "cloth"}')
    assert run("names", "--data", "dtd", "--seed", "1", DATASET__NAMES=tmp_path / "names.json") == 0
    found = {
        (r["protocol"]["row"], r["protocol"]["column"]): [row["class"] for row in r["per_class"]]
        for r in evaluations(tmp_path / "out/names")
    }
    assert {tuple(names) for (_, column), names in found.items() if column == "novel"} == {
        ("zigzagged", "woven")
    }
    models = {r["identity"]["model"] for r in evaluations(tmp_path / "out/names")}
    assert len(models) == 4
    assert main(["report", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out/plots/names-DescribableTextures.png").stat().st_size > 5000


def test_few_shot_is_plotted(run, tmp_path):
    assert run("few-shot", "--data", "dtd", "--seed", "1", OPTIM__MAX_EPOCH=1) == 0
    assert sorted(r["training"]["examples"] for r in evaluations(tmp_path / "out/few-shot")) == [
        5,
        10,
        20,
        30,
        30,
    ]
    assert main(["report", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out/plots/few-shot-DescribableTextures.png").exists()


def test_a_failed_run_stops_no_other_and_shows_as_missing(run, tmp_path, capsys):
    flags = "--data", "stanford_cars", "dtd", "--seed", "1", "2"
    assert run("base2new", *flags, "--dry-run") == 0
    assert "stanford_cars/cars_train" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    assert run("base2new", *flags) == 1
    shutil.rmtree(next(tmp_path.glob("out/base2new/Desc*/*/novel/seed2")))
    text = render(read_tables(tmp_path / "out"), "terminal")
    assert all(p in text for p in ("All runs are missing", "(1 of 2 seeds)", "† Not the official"))
    assert {row["mean"] for row in report(tmp_path / "out") if "Average" in row["dataset"]} == {""}


def test_runs_with_other_settings_never_share_a_cell(run, tmp_path):
    for seed, beta in (("1", 5), ("2", 5), ("3", 1)):
        assert run("base2new", "--data", "dtd", "--seed", seed, TRAINER__IDAPL__BETA=beta) == 0
    rows = [r for r in report(tmp_path / "out") if r["column"] == "base" and "IDAPL" in r["method"]]
    assert sorted(("BETA 1.0" in r["method"], r["seeds"].count("=")) for r in rows) == [
        (False, 2),
        (True, 1),
    ]


def kill_a_worker_in_mid_run(folder, killed):
    """Of the workers under this process, the one that has a run's log open."""
    import psutil  # Ray brings it

    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        running = {checkpoint.parent for checkpoint in folder.rglob("checkpoint.pt")}
        for worker in psutil.Process().children(recursive=True) if running else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                if runs := running & {Path(file.path).parent for file in worker.open_files()}:
                    worker.send_signal(signal.SIGKILL)
                    killed.extend(runs)
                    return
        time.sleep(0.05)


@pytest.mark.filterwarnings("ignore")
def test_a_two_node_ray_cluster_gives_the_same_results_though_a_worker_dies(
    run, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(REPO))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # makes Ray keep to loopback
    # Without this file Ray asks the cloud providers' metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
    cluster, killed = cluster_utils.Cluster(), []
    flags = "--data", "dtd", "--seed", "1", "2", "3"
    try:
        cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        threading.Thread(
            target=kill_a_worker_in_mid_run, args=(tmp_path / "ray", killed), daemon=True
        ).start()
        assert (
            run("base2new", *flags, "--ray", cluster.address, out="ray", OPTIM__MAX_EPOCH=60) == 0
        )
    finally:
        cluster.shutdown()
    assert "Resuming after epoch" in (killed[0] / "log.txt").read_text()
    assert run("base2new", *flags, out="turn", OPTIM__MAX_EPOCH=60) == 0
    for model in tmp_path.glob("turn/models/*/*/*"):
        assert same_tensors(model, tmp_path / "ray" / model.relative_to(tmp_path / "turn"))
    confusions = [
        [r["confusion"] for r in evaluations(tmp_path / out / "base2new")]
        for out in ("ray", "turn")
    ]
    assert (len(confusions[0]), confusions[0]) == (9, confusions[1])


@pytest.mark.parametrize(
    ("protocol", "options", "message"),
    [
        ("sensitivity", {"methods": ["CoCoOp"]}, "'alpha 0.05' would show nothing"),
        ("sensitivity", {"methods": ["LinearProbe"]}, "takes no gradient steps"),
        ("base2new", {"seeds": [1, -1]}, "Seeds must be 0 or more"),
        ("base2new", {"data": ["a/train", "b/train"]}, "have the same name"),
    ],
)
def test_a_sweep_whose_table_would_mislead_is_refused(tmp_path, protocol, options, message):
    with pytest.raises(IdaplError, match=message):
        plan(protocol, tmp_path, **options)


def test_a_method_picks_its_rows_of_a_fixed_table(tmp_path):
    jobs = plan("ablation", tmp_path, ["dtd"], ["CoOp"], [1])
    assert {cell.label["row"] for job in jobs for cell in job} == {"learned context"}


def test_rows_from_captions_and_from_images_meet_the_same_test(run, tmp_path):
    table, captions = draw_table(tmp_path / "table"), tmp_path / "captions.txt"
    captions.write_text("\n".join(f"a {name} {n}" for name in NAMES for n in range(4)))
    assert run("tai-images", "--data", str(table), "--seed", "1", DATASET__CAPTIONS=captions) == 0
    found = evaluations(tmp_path / "out/tai-images")
    assert (len(found), len({results["identity"]["test images"] for results in found})) == (5, 1)


def test_a_backbone_that_only_the_method_chose_is_not_passed_over(tmp_path):
    [[cell, *_]] = plan("base2new", tmp_path, ["dtd"], ["IDAPLHead"], [1])
    assert "MODEL.BACKBONE.NAME" not in cell.label["declared"]
    assert (
        "SigLIP" in changes_from_recipe(configure(cell.stages[0].settings))["MODEL.BACKBONE.NAME"]
    )
