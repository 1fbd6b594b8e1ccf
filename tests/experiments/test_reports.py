"""Reports, from results written here."""

import csv
import io
import json
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from idapl.cli.main import main
from idapl.experiments.reports.formats import render
from idapl.experiments.reports.layout import Layout
from idapl.experiments.reports.plots import plot_confusion, plot_tables
from idapl.experiments.reports.tables import read_tables

FORMS = ("terminal", "markdown", "latex", "csv")


def report(folder):
    return list(csv.DictReader(io.StringIO(render(read_tables(folder), "csv"))))


def cells(folder):
    """The rows of the Markdown table, by their headings."""
    text = render(read_tables(folder), "markdown")
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    headings, _, *rows = [[cell.strip() for cell in line] for line in lines]
    return [dict(zip(headings, row, strict=True)) for row in rows]


def results(seed, column, accuracy, method="CoOpIDAPL", official=True, zero_shot=50, **training):
    return {
        "protocol": {"name": "base2new", "column": column},
        "accuracy": accuracy,
        "zero_shot": zero_shot and {"accuracy": zero_shot},
        "identity": {"model": f"{method}{seed}", "test images": column},
        "training": {"method": method, "seed": seed, "shots": 16, "examples": 80} | training,
        "evaluation": {"dataset": "Caltech101", "split": "test", "every": 1, "settings": {}}
        | {"official_split": official, "extra_resources": [], "environment": {"precision": "fp32"}},
    }


def save(folder, content):
    path = folder / f"{len(list(folder.iterdir())):02}" / "results.json"
    path.parent.mkdir()
    path.write_text(json.dumps(content))
    return path


def write_results(folder, *arguments, **more):
    return save(folder, results(*arguments, **more))


def test_the_arithmetic_of_a_report_and_when_it_quotes_the_paper(tmp_path):
    for seed, base, novel in ((1, 80, 50), (2, 90, 70)):
        for column, accuracy in (("base", base), ("novel", novel)):
            write_results(tmp_path, seed, column, accuracy)
            write_results(tmp_path, seed, column, accuracy, "CoOp")  # published for 200 epochs
            write_results(tmp_path, seed, column, accuracy, "MaPLe", official=False)
            write_results(tmp_path, seed, column, accuracy, "=CoCoOp_&|", changes={"OPTIM.LR": 1})
    rows = {(row["method"], row["column"]): row for row in report(tmp_path)}
    base, harmonic = rows["CoOpIDAPL", "base"], rows["CoOpIDAPL", "H"]
    assert (base["mean"], base["deviation"], harmonic["mean"]) == ("85.000", "5.000", "70.345")
    assert [rows[m, "base"]["published"] for m in ("CoOpIDAPL", "CoOp", "MaPLe")] == [
        "98.6",
        "",
        "",
    ]
    assert ("'=CoCoOp_&| (LR 1)", "base") in rows
    assert r"=CoCoOp\_\&" in render(read_tables(tmp_path), "latex")
    assert r"=CoCoOp_\&\|" in render(read_tables(tmp_path), "markdown")


def test_encoding_and_training_are_timed_apart_or_said_not_to_be(tmp_path):
    write_results(tmp_path, 1, "base", 80, seconds=3, encoding_seconds=14, peak_memory_mib=900)
    write_results(tmp_path, 2, "base", 80, seconds=5, encoding_seconds=0, peak_memory_mib=700)
    write_results(tmp_path, 1, "base", 80, "CoOp", seconds=17)
    headings = "Encode s", "Train s", "Encode + train s", "Peak MiB"
    assert [[row[h] for h in headings] for row in cells(tmp_path)[1:]] == [
        ["7", "4", "", "800"],
        ["", "", "17", ""],
    ]
    columns = "encode_seconds", "train_seconds", "encode_and_train_seconds", "peak_memory_mib"
    assert [[row[c] for c in columns] for row in report(tmp_path)[1:]] == [
        ["7.0", "4.0", "", "800.0"],
        ["", "", "17.0", ""],
    ]
    for form in ("terminal", "latex"):
        assert all(heading in render(read_tables(tmp_path), form) for heading in headings)


@pytest.mark.parametrize(
    ("score", "zero_shot", "collapsed"),
    [(22, 80, True), (50, 95, True), (2, 27, True), (90, 91.1, False), (41.2, 59.9, False)],
)
def test_a_collapse_is_far_below_zero_shot(tmp_path, score, zero_shot, collapsed):
    write_results(tmp_path, 1, "base", score, zero_shot=zero_shot)
    assert ("‡ Collapsed" in render(read_tables(tmp_path), "terminal")) == collapsed
    assert (r"$^\ddagger$" in render(read_tables(tmp_path), "latex")) == collapsed


def test_one_collapsed_seed_shows_though_the_mean_hides_it(tmp_path):
    for dataset in ("Caltech101", "EuroSAT"):
        for seed in (1, 2, 3):
            for column in ("base", "novel"):
                fallen = (dataset, seed, column) == ("EuroSAT", 2, "novel")
                content = results(seed, column, 22 if fallen else 94, zero_shot=70)
                content["evaluation"]["dataset"] = dataset
                save(tmp_path, content)
    marked = {(r["dataset"], r["column"]): r["collapsed_seeds"] for r in report(tmp_path)}
    assert {cell: seeds for cell, seeds in marked.items() if seeds} == {
        (dataset, column): "2"
        for dataset in ("EuroSAT", "Average of 2")
        for column in ("novel", "H")
    }
    text = render(read_tables(tmp_path), "terminal")
    assert all(part in text for part in ("70.0 ± 33.9 ‡", "1: 94.0/94.0; 2: 94.0/22.0‡;"))


def test_a_checkouts_trainer_is_never_taken_for_ours(tmp_path):
    write_results(tmp_path, 1, "base", 90, "CoCoOp", zero_shot=80)
    unknown = dict.fromkeys(("parameters", "seconds", "encoding_seconds", "views", "examples"))
    write_results(tmp_path, 2, "base", 22, "CoCoOp", zero_shot=None, host="checkout", **unknown)
    bare = results(3, "base", 88, "CoCoOp", host="checkout")
    del bare["zero_shot"], bare["training"]["examples"], bare["identity"]["model"]
    save(tmp_path, bare)
    assert [(r["Method"], r["Seeds"], r["Published"]) for r in cells(tmp_path)] == [
        ("Zero-shot CLIP", "", "96.8"),
        ("CoCoOp", "1: 90.0", "98.0"),
        ("checkout's CoCoOp", "2: 22.0‡; 3: 88.0", ""),
    ]


def test_stored_and_fresh_views_share_no_row_line_or_average(tmp_path, figures):
    for dataset, seed, views in (("A", 1, 4), ("A", 2, 0), ("B", 1, 0), ("B", 2, 0)):
        content = results(seed, "all", 60 + views, views=views)
        content["protocol"] |= {"dataset": dataset, "point": ["shots", 1], "series": "Ours"}
        save(tmp_path, content)
    rows = [r for r in report(tmp_path) if r["method"] == "CoOpIDAPL" and r["dataset"] != "B"]
    assert [(row["dataset"], row["views"], row["seeds"]) for row in rows] == [
        ("A", "4", "1=64.000"),
        ("A", "0", "2=60.000"),
        ("Average of 2", "4", ""),
        ("Average of 2", "0", "2=60.000"),
    ]
    plot_tables(read_tables(tmp_path), tmp_path / "plots")
    legend = {text.get_text() for text in figures[0].legends[0].texts}
    assert legend == {"Zero-shot CLIP", "Ours, 4 views", "Ours, fresh views"}


@pytest.mark.parametrize(
    ("training", "label"),
    [
        ({"identity": {"TRAINER.COOP.CTX_INIT": ""}}, "X (N_CTX 8, LR 1, NUM_SHOTS 4)"),
        ({"identity": {"TRAINER.COOP.CTX_INIT": "a photo of a"}}, "X (LR 1, NUM_SHOTS 4)"),
        ({"extra_resources": ["captions"]}, "X (N_CTX 8, LR 1)"),
        ({"examples": 0}, "X (N_CTX 8)"),
    ],
)
def test_a_label_names_only_settings_in_effect(tmp_path, training, label):
    changes = {"TRAINER.COOP.N_CTX": 8, "OPTIM.LR": 1, "DATALOADER.VIEWS": 2}
    write_results(tmp_path, 1, "base", 80, "X", changes=changes, shots=4, **training)
    assert report(tmp_path)[-1]["method"] == label


@pytest.mark.parametrize("form", FORMS)
def test_what_is_left_out_is_named(tmp_path, capsys, form):
    log = "=> result\n* accuracy: 81.0%\n"
    files = {
        "theirs/log.txt": log,
        "again/log.txt-2024-01-01-00-00-00": log,
        "cut/results.json": '{"evaluation": {',
        "list/results.json": "[1, 2]",
        "other/results.json": '{"evaluation": "bleu"}',
        "plain/results.json": '{"loss": 1}',
    }
    quiet = {
        "running/log.txt": "epoch [1/10]",
        "untested/results.json": '{"training": {"method": "CoOp"}}',
    }
    for name, text in (files | quiet).items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert main(["report", str(tmp_path), "--format", form]) == 1
    assert str(tmp_path / "theirs") in capsys.readouterr().err
    write_results(tmp_path, 1, "base", 83).with_name("log.txt").write_text(log)
    assert main(["report", str(tmp_path), "--format", form]) == 0
    text = capsys.readouterr().out
    assert ("83.0" in text, text.count("Left out")) == (True, len(files))
    assert all(str((tmp_path / name).parent) in text for name in files)


def places(content):
    for key, value in content.items():
        yield content, key
        if isinstance(value, dict):
            yield from places(value)


@settings(max_examples=300)
@given(st.data(), st.sampled_from([..., None, "x", -1, 1.5, float("nan"), [], [[]], {}, {"a": []}]))
def test_no_damage_to_one_file_hides_another(data, damage):
    costs = {"seconds": 1, "encoding_seconds": 1, "parameters": 1, "peak_memory_mib": 1}
    more = {"views": 0, "backbone": "b", "changes": {"A": 1}, "identity": {"weights": "w"}}
    more["curves"] = {"losses": {"image": {"1": 0.5}}}
    damaged = results(1, "novel", 70, **costs, **more)
    damaged |= {"total": 10, "outcomes": {"right": "/gA=", "independent": 10}}
    damaged["protocol"] |= {"swept": {"LR": 1}, "epochs_cut": [2, 1]}
    damaged["protocol"] |= {"row": "r", "declared": {}, "expected": {"seeds": [1], "rows": ["r"]}}
    holder, key = data.draw(st.sampled_from(list(places(damaged))))
    holder[key] = damage
    if damage is ...:
        del holder[key]
    with tempfile.TemporaryDirectory() as name:
        write_results(Path(name), 1, "base", 83, "CoOp")
        save(Path(name), damaged)
        tables = read_tables(Path(name))
    assert all("83.0" in render(tables, form) for form in FORMS)
    assert "83.0" in render(tables, "latex", Layout(True, ["published"]))


@pytest.fixture
def figures(monkeypatch):
    """Those that are saved, in place of their files."""
    saved = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: saved.append(figure))
    return saved


def confusion(classes, cells):
    per_class = [{"class": f"c{n}", "recall": None, "f1": None} for n in range(classes)]
    return {"per_class": per_class, "confusion": cells}


def test_a_few_classes_are_all_plotted(tmp_path, figures):
    plot_confusion(confusion(3, [[0, 0, 3], [0, 2, 1], [2, 2, 5]]), tmp_path / "plot.png")
    shares = figures[0].axes[0].images[0].get_array().tolist()
    assert (shares, figures[0].get_suptitle()) == ([[0.75, 0, 0.25], [0, 0, 0], [0, 0, 1]], "")


def test_of_many_classes_the_most_confused_are_plotted(tmp_path, figures):
    count = 20_000
    cells = [[n, n, 3] for n in range(count)] + [[n, n - 1, 1] for n in range(1, count)]
    many = confusion(count, [*cells, [17_000, 4_000, 4]])
    tracemalloc.start()
    plot_confusion(many, tmp_path / "plot.png")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    axes = figures[0].axes[0]
    assert figures[0].get_suptitle() == "The 30 most confused of 20,000 classes"
    assert [label.get_text() for label in axes.get_yticklabels()][:2] == ["c17000", "c4000"]
    assert axes.images[0].get_array()[0, :2].tolist() == [3 / 8, 4 / 8]
    assert peak < 50 << 20


def test_many_classes_without_a_mistake(tmp_path, figures):
    plot_confusion(confusion(500, [[n, n, 1] for n in range(500)]), tmp_path / "plot.png")
    assert figures[0].get_suptitle() == "30 of 500 classes; none is confused"


def test_methods_on_different_default_backbones_show_them(tmp_path):
    write_results(tmp_path, 1, "base", 80, "TaIDPT", backbone="RN50")
    write_results(tmp_path, 1, "base", 90, "CoOp", backbone="ViT-B/16")
    assert {row["method"] for row in report(tmp_path)} == {
        "Zero-shot CLIP (backbone RN50)",
        "Zero-shot CLIP (backbone ViT-B/16)",
        "TaIDPT (backbone RN50)",
        "CoOp (backbone ViT-B/16)",
    }
