"""Tables of methods by data sets, from synthetic results."""

import pytest

from idapl import IdaplError
from idapl.experiments.reports.formats import render
from idapl.experiments.reports.layout import Layout
from idapl.experiments.reports.tables import read_tables
from tests.experiments.test_reports import report, results, save


def write(folder, method, dataset, scores, seeds=(1, 2), every=1, protocol=(), **training):
    for seed in seeds:
        for column, score in scores.items():
            content = results(seed, column, score + seed, method, zero_shot=None, **training)
            content["evaluation"] |= {"dataset": dataset, "every": every}
            content["protocol"] |= dict(protocol)
            save(folder, content)


def paper(folder, *columns, form="markdown"):
    return render(read_tables(folder), form, Layout(paper=True, columns=columns))


def lines(text):
    rows = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in row] for row in rows]


def test_methods_by_data_sets_with_the_average_and_the_best(tmp_path):
    write(tmp_path, "A", "X", {"base": 88.5, "novel": 58.5, "all": 1})
    write(tmp_path, "A", "Y", {"base": 68.5, "novel": 38.5, "all": 1})
    write(tmp_path, "B", "X", {"base": 88.5, "novel": 28.5, "all": 1})
    write(tmp_path, "B", "Y", {"base": 78.5, "novel": 78.5, "all": 1})
    write(tmp_path, "C", "Y", {"base": 9, "novel": 9}, seeds=[1])
    assert lines(paper(tmp_path, "h", "base")) == [
        ["Method", "X H", "base", "Y H", "base", "Average H", "base"],
        ["A", "**72.0**", "**90.0**", "50.9", "70.0", "61.5", "80.0"],
        ["B", "45.0", "**90.0**", "**80.0**", "**80.0**", "**66.8**", "**85.0**"],
        ["C", "missing", "missing", "10.0<sup>a</sup>", "10.0<sup>a</sup>", "missing", "missing"],
    ]
    assert "<sup>a</sup> Over 1 of the 2 seeds." in paper(tmp_path)
    assert lines(paper(tmp_path, "novel", "deviation"))[1][1] == "**60.0 ± 0.5**"
    assert paper(tmp_path, form="csv") == render(read_tables(tmp_path), "csv")
    with pytest.raises(IdaplError, match="No column 'new'. There are: base, novel, H, all"):
        paper(tmp_path, "new")


def test_a_validation_score_is_never_the_best_beside_a_test_score(tmp_path):
    for method, split, score in (("A", "val", 90), ("B", "test", 70), ("C", "test", 60)):
        content = results(1, "base", score, method, zero_shot=None)
        content["evaluation"]["split"] = split
        save(tmp_path, content)
    assert [row[1] for row in lines(paper(tmp_path))[1:]] == ["90.0", "**70.0**", "60.0"]


def test_columns_can_be_chosen_in_the_usual_tables(tmp_path):
    write(tmp_path, "A", "X", {"base": 80, "novel": 50}, parameters=7)
    text = render(read_tables(tmp_path), "markdown", Layout(columns=["novel", "parameters"]))
    assert lines(text) == [["Method", "novel", "Parameters"], ["A", "51.5 ± 0.5", "7"]]


def test_data_sets_may_be_thinned_differently(tmp_path):
    write(tmp_path, "A", "X", {"base": 80}, every=6)
    write(tmp_path, "A", "Y", {"base": 60})
    average = report(tmp_path)[-1]
    assert (average["method"], average["mean"]) == ("A (1 image in 6 of X)", "71.500")
    write(tmp_path, "A", "Y", {"base": 40}, every=6)
    averages = {r["method"]: r["mean"] for r in report(tmp_path) if "Average" in r["dataset"]}
    assert averages == {"A (1 image in 6 of X)": "71.500", "A (1 image in 6)": "61.500"}


@pytest.mark.parametrize("form", ["terminal", "markdown", "latex"])
def test_published_figures_stand_beside_footnotes_that_print(tmp_path, form):
    backbone, scores = {"MODEL.BACKBONE.NAME": "ViT-B/32"}, {"base": 70, "novel": 60}
    common = {"every": 6, "changes": backbone, "protocol": {"name": "table1"}}
    write(tmp_path, "CoOp", "EuroSAT", scores, views=4, **common)
    common["protocol"]["epochs_cut"] = [20, 5]
    write(tmp_path, "PromptSRC", "EuroSAT", scores, views=0, **common)
    printed = [line for line in paper(tmp_path, "published", form=form).splitlines() if line]
    text = "\n".join(line for line in printed if not line.startswith("%"))
    parts = [
        *("92.2 / 54.7", "92.9 / 73.9", "Published for MAX", "Epochs cut from 20 to 5."),
        "Trained on 4 stored views of each image.",
        "All rows: Backbone ViT-B/32. Tested on 1 image in 6.",
    ]
    assert [part for part in parts if part not in text] == []
    assert {row["published"] for row in report(tmp_path)} == {""}


def test_a_transfers_average_is_of_its_targets(tmp_path):
    protocol = {"name": "domain", "dataset": "ImageNet"}
    scores = {"ImageNet": 70.5, "ImageNetA": 48.5, "ImageNetR": 74.5}
    write(tmp_path, "CoOp", "ImageNet", scores, protocol=protocol)
    assert lines(paper(tmp_path)) == [
        ["Method", "ImageNet", "ImageNetA", "ImageNetR", "Average of targets"],
        ["CoOp", "**72.0**", "**50.0**", "**76.0**", "**63.0**"],
    ]
    assert lines(paper(tmp_path, "ImageNetA", "published"))[1] == ["CoOp", "**50.0**", "49.7"]


def test_names_stay_text_in_latex(tmp_path):
    for dataset in (r"\input{x}", "50%_#1"):
        write(tmp_path, "[a] $b^2$ & ~<c>", dataset, {"base": 80, "novel": 50})
    text = paper(tmp_path, form="latex")
    assert r"{\textbackslash{}input\{x\}} & \multicolumn{3}{c}{50\%\_\#1}" in text
    assert (
        r"{[}a] \$b\textasciicircum{}2\$ \& \textasciitilde{}\textless{}c\textgreater{} &" in text
    )
