"""An output folder: only our files are touched, and only a whole run replaces another."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import idapl
from idapl import IdaplError
from idapl.cli.main import main
from idapl.engine.run_folder import write_atomically
from tests.engine.test_training import interrupted
from tests.support import draw_benchmark, draw_table, picture, quick, same_tensors, train, words

THEIRS = {
    "log.txt": lambda path: path.write_text("my notes"),
    "results.json": lambda path: path.write_text("[1, 2]"),
    "results.json ": lambda path: path.write_text('{"training": 5, "identity": 1}'),
    "results.json  ": lambda path: path.write_bytes(b"\xff"),
    "config.yaml": lambda path: path.write_text("mine: true"),
    "checkpoint.pt": lambda path: torch.save([torch.ones(1)], path),
    "model.safetensors": lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path),
    "model-epoch1.safetensors": lambda path: path.write_text("?"),
    "confusion.png": lambda path: picture(0).save(path),
    "report.html": lambda path: path.write_text("<!DOCTYPE html>\n<p>mine"),
    "predictions.csv": lambda path: path.write_text("path,part,label"),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def run(photos, tmp_path, vit):
    train(photos, tmp_path / "run", vit)
    return tmp_path / "run"


@pytest.mark.parametrize("name", THEIRS)
def test_another_programs_file_is_never_written_to(run, photos, tmp_path, vit, capsys, name):
    (out := tmp_path / "figs").mkdir()
    THEIRS[name](out / name.strip())
    before, commands = contents(out), []
    if name != "confusion.png":
        commands.append(["train", photos, "--out", out, "--overwrite", *words(quick(vit))])
    if name.startswith(("log", "results", "confusion", "report", "predictions")):
        commands.append(["eval", run, photos, "--out", out])
    for command in commands:
        assert main([*map(str, command)]) == 1
        error = capsys.readouterr().err
        assert (f"{name.strip()} is another program's" in error, "elete" in error) == (True, False)
    assert contents(out) == before


def test_a_link_in_the_folder_is_not_written_through(photos, tmp_path, vit):
    (out := tmp_path / "out").mkdir()
    (out / "log.txt").symlink_to(tmp_path / "elsewhere.txt")
    with pytest.raises(IdaplError, match="log.txt is another program's"):
        train(photos, out, vit)


def test_the_output_never_lies_inside_the_data(run, photos, tmp_path, vit):
    data, table = shutil.copytree(photos, tmp_path / "data"), draw_table(tmp_path / "table")
    (data / "yak").rename(tmp_path / "yaks")
    (data / "yak").symlink_to(tmp_path / "yaks")
    root = draw_benchmark(tmp_path / "root")
    for attempt in (
        lambda: train(data, data / "run", vit),
        lambda: train(data, tmp_path / "yaks/run", vit),
        lambda: idapl.load(run).evaluate(data, out=data / "yak/scores"),
        lambda: train("dtd", root / "dtd/images/run", vit, DATASET__ROOT=root),
    ):
        with pytest.raises(IdaplError, match="lies inside the data"):
            attempt()
    assert not [*tmp_path.rglob("*/*/run"), *tmp_path.rglob("scores")]
    assert train(table, table.parent / "run", vit, "TaIDPT").results.total  # beside a table it may


def overwrite(photos, run, vit, **more):
    settings = quick(vit, **more)
    return idapl.train(photos, run, method="CoOp", settings=settings, overwrite=True, verbose=False)


def test_a_run_is_replaced_only_once_the_new_one_is_complete(
    run, photos, tmp_path, vit, monkeypatch
):
    scores = idapl.load(run).evaluate(photos).folder
    for note in (run / "notes.txt", scores / "notes.txt"):
        note.write_text("mine")
    before = contents(run)
    with pytest.raises(IdaplError, match="different run.*--overwrite"):
        train(photos, run, vit, "CoOp")
    with pytest.raises(IdaplError, match="not finite"):
        overwrite(photos, run, vit, OPTIM__LR=1e30)
    interrupted(monkeypatch, 5, lambda: overwrite(photos, run, vit))
    assert contents(run).items() >= before.items()

    assert overwrite(photos, run, vit).results.training["method"] == "CoOp"
    train(photos, tmp_path / "fresh", vit, "CoOp")
    assert same_tensors(run, tmp_path / "fresh")
    assert "Resuming" in (log := (run / "log.txt").read_text()) and "CoOpIDAPL" not in log
    names = {str(path.relative_to(run)) for path in contents(run) if path.name[0] != "."}
    ours = {"log.txt", "config.yaml", "results.json", "model.safetensors"}
    ours |= {"report.html", "predictions.csv"}
    assert names == ours | {"notes.txt", f"eval/{scores.name}/notes.txt"}


def test_an_edited_table_of_predictions_is_kept(run, photos, vit):
    scores = idapl.load(run).evaluate(photos).folder
    for folder in (run, scores):
        table = folder / "predictions.csv"
        table.write_bytes(edited := table.read_bytes().replace(b"yak", b"gnu"))
    with pytest.raises(IdaplError, match="predictions.csv has been edited"):
        overwrite(photos, run, vit)
    (run / "predictions.csv").rename(run / "mended.csv")
    overwrite(photos, run, vit)
    assert "CoOpIDAPL" not in (run / "report.html").read_text("utf-8")
    assert [*contents(scores).values()] == [edited] == [(run / "mended.csv").read_bytes()]


@pytest.mark.parametrize("copies", range(8))
def test_a_replacement_that_is_killed_can_be_repeated(run, photos, vit, monkeypatch, copies):
    left = iter(range(copies))

    def dying(path, content):
        if path.parent == run and next(left, None) is None:
            raise KeyboardInterrupt
        write_atomically(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("idapl.engine.run_folder.write_atomically", dying)
        overwrite(photos, run, vit)
    assert idapl.load(run).predict(picture(0))[0].label
    overwrite(photos, run, vit)
    assert (
        idapl.load(run).results.training["method"]
        == idapl.load(run).settings["TRAINER.NAME"]
        == "CoOp"
    )
    assert not list(run.glob(".idapl-next"))
    assert "CoOpIDAPL" not in (run / "report.html").read_text("utf-8")


@pytest.mark.parametrize("text", ["", '{"accuracy": 9', "[]"])
def test_damaged_results_do_not_block_prediction(run, photos, text):
    (run / "results.json").write_text(text)
    assert main(["predict", str(run), str(photos / "yak/1.png")]) == 0


def test_damaged_results_are_scored_again(run, photos, vit):
    accuracy = json.loads((run / "results.json").read_text())["accuracy"]
    (run / "results.json").write_text('{"accuracy": 9')
    assert train(photos, run, vit).results.accuracy == accuracy


def test_resuming_from_another_programs_checkpoint(photos, tmp_path, vit):
    THEIRS["checkpoint.pt"](tmp_path / "checkpoint.pt")
    with pytest.raises(IdaplError, match="no checkpoint of idapl's"):
        train(photos, tmp_path / "run", vit, RESUME=tmp_path)


@pytest.mark.parametrize("name", ["log.txt", "checkpoint.pt", "model.safetensors", "results.json"])
def test_a_full_disk_is_one_message_and_loses_nothing(
    photos, tmp_path, vit, monkeypatch, capsys, name
):
    opened = Path.open

    def full(path, mode="r", *more, **options):
        if name in path.name and mode[0] in "wa":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, mode, *more, **options)

    with monkeypatch.context() as patch, pytest.raises(IdaplError, match="No space left"):
        patch.setattr(Path, "open", full)
        train(photos, tmp_path / "run", vit)
    assert "Traceback" not in capsys.readouterr().err
    train(photos, tmp_path / "run", vit)
    train(photos, tmp_path / "whole", vit)
    assert same_tensors(tmp_path / "run", tmp_path / "whole")


def test_latin_1_names_and_loops_of_links(photos, tmp_path, vit, capsys):
    data, out = (tmp_path / os.fsdecode(name) for name in (b"caf\xe9", b"d\xe9j\xe0"))
    shutil.copytree(photos, data)
    (loop := tmp_path / "loop").symlink_to(loop)
    for code, command in (
        (0, ["train", data, "--out", out, *words(quick(vit))]),
        (0, ["eval", out, data]),
        (0, ["predict", out, data / "yak", "--csv"]),
        (0, ["report", out]),
        (1, ["train", loop, "--out", tmp_path / "a"]),
        (1, ["train", photos, "--out", loop / "a"]),
        (1, ["predict", loop, photos]),
        (1, ["predict", out, loop]),
    ):
        assert main([*map(str, command)]) == code


@pytest.mark.parametrize("change", [{"TEST.EVERY": 2}, {"TRAINER.PLUS.HEAD_WEIGHT": 0.0}])
def test_overwrite_also_replaces_what_differs_after_training(photos, tmp_path, vit, change):
    first = train(photos, tmp_path, vit, "IDAPLPlus").results
    with pytest.raises(IdaplError, match="--overwrite"):
        idapl.train(photos, tmp_path, settings=quick(vit) | change)
    second = idapl.train(photos, tmp_path, settings=quick(vit) | change, overwrite=True).results
    loaded = idapl.load(tmp_path)
    assert first["identity"] != second["identity"] == loaded.results["identity"]
    assert loaded.evaluate(photos, settings=change)["identity"] == second["identity"]
    assert loaded.results.folder == tmp_path


def test_overwrite_removes_only_what_tells_of_the_old_model(photos, tmp_path, vit):
    run = tmp_path / "run"
    train(photos, run, vit, TEST__NO_TEST=True, DATASET__NUM_SHOTS=2)
    assert main(["eval", str(run), str(photos), "--out", str(run)]) == 0
    assert len(idapl.load(run).results.training["images"]) == 6
    train(photos, tmp_path / "other", vit, "CoOp").evaluate(photos, out=run / "eval/other")
    idapl.train(photos, run, settings=quick(vit), overwrite=True)
    assert (run / "eval/other/results.json").exists()
    assert not (run / "confusion.png").exists()

    picture(0).save(run / "confusion.png")
    idapl.train(photos, run, seed=2, settings=quick(vit), overwrite=True)
    assert (run / "confusion.png").exists()


def test_damaged_settings_do_not_hide_a_finished_run(photos, run, vit):
    with (run / "config.yaml").open("a") as file:
        file.write("\n: [")
    assert train(photos, run, vit).results == idapl.load(run).results


def test_an_ensemble_is_not_taken_for_its_member(tmp_path, vit):
    table = draw_table(tmp_path / "table")
    for name in ("TaIDPT", "DualCoOp"):
        train(table, tmp_path / name, vit, name)
    idapl.ensemble(tmp_path / "TaIDPT", tmp_path / "DualCoOp", table, tmp_path / "both")
    with pytest.raises(IdaplError, match="holds an ensemble"):
        train(table, tmp_path / "both", vit, "TaIDPT")
