"""Reports, from results written here."""

import csv
import io
import json

from idapl.experiments.reports.formats import render
from idapl.experiments.reports.tables import read_tables


def report(folder):
    return list(csv.DictReader(io.StringIO(render(read_tables(folder), "csv"))))


def write_results(folder, seed, column, accuracy, method="CoOpIDAPL", official=True, **changes):
    content = {
        "protocol": {"name": "base2new", "column": column},
        "accuracy": accuracy,
        "zero_shot": {"accuracy": 50},
        "identity": {"model": f"{method}{seed}", "test images": column},
        "training": {
            "method": method,
            "seed": seed,
            "shots": 16,
            "examples": 80,
            "changes": changes,
        },
        "evaluation": {"dataset": "Caltech101", "split": "test", "every": 1, "settings": {}}
        | {"official_split": official, "extra_resources": [], "environment": {"precision": "fp32"}},
    }
    (path := folder / f"{method}{seed}{column}").mkdir()
    (path / "results.json").write_text(json.dumps(content))


def test_the_arithmetic_of_a_report_and_when_it_quotes_the_paper(tmp_path):
    for seed, base, novel in ((1, 80, 50), (2, 90, 70)):
        for column, accuracy in (("base", base), ("novel", novel)):
            write_results(tmp_path, seed, column, accuracy)
            write_results(tmp_path, seed, column, accuracy, "CoOp")  # published for 200 epochs
            write_results(tmp_path, seed, column, accuracy, "MaPLe", official=False)
            write_results(tmp_path, seed, column, accuracy, "=CoCoOp_&|", **{"OPTIM.LR": 1})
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
