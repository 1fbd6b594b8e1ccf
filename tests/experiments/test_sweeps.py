"""Sweeps of any setting, shortened schedules, and their plots."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idapl import IdaplError
from idapl.cli.main import main
from idapl.experiments.grid import read_grid
from idapl.experiments.planning import plan
from idapl.experiments.protocols import TABLE_1
from tests.experiments.test_protocols import run  # noqa: F401
from tests.experiments.test_reports import figures, report  # noqa: F401

BETA, UDID = "TRAINER.IDAPL.BETA", "TRAINER.IDAPL.DISCRIMINATOR"


def planned(folder, *sweeps, protocol="base2new", methods=("CoOp", "CoOpIDAPL"), **more):
    """The settings of each row."""
    jobs = plan(protocol, folder, ["dtd"], methods, [1], grid=read_grid(sweeps), **more)
    return {c.label["row"]: c.stages[-1].settings | c.stages[-1].scoring for j in jobs for c in j}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("1e-3, 0.1", ["1e-3", "0.1"]),
        ("(0.08, 1),[0.5,1]", ["(0.08, 1)", "[0.5,1]"]),
        ("a bird's {}.,'a {}, a pet.',,x=y", ["a bird's {}.", "a {}, a pet.", "", "x=y"]),
    ],
)
def test_values_are_split_at_commas_outside_brackets_and_quotes(typed, values):
    assert read_grid([f"K={typed}"]) == {"K": values}


@given(st.lists(st.text(st.sampled_from("a ,'()[]=\n")), min_size=1))
def test_any_text_in_quotes_is_one_value(values):
    assert read_grid(["K=" + ",".join(f'"{value}"' for value in values)]) == {"K": values}


def test_a_grid_has_a_row_for_each_combination_that_matters(tmp_path):
    rows = planned(tmp_path, f"{UDID}=true,false", f"{BETA}=1,5")
    assert {label: (s.get(UDID), s.get(BETA)) for label, s in rows.items()} == {
        "CoOp": (None, None),
        "CoOpIDAPL, DISCRIMINATOR True, BETA 1.0": (True, 1),
        "CoOpIDAPL, DISCRIMINATOR True, BETA 5.0": (True, 5),
        "CoOpIDAPL, DISCRIMINATOR False": (False, 5),
    }
    plain = planned(tmp_path)["CoOpIDAPL"]
    assert plain == rows["CoOpIDAPL, DISCRIMINATOR True, BETA 5.0"]  # so the training is shared


@pytest.mark.parametrize(
    ("sweeps", "more", "message"),
    [
        (["OPTIM.LR"], {}, "takes KEY=A,B"),
        (["OPTIM.RL=1,2"], {}, "The nearest is 'OPTIM.LR'"),
        (["OPTIM.LR=1,fast"], {}, "must be a number"),
        (["OPTIM.LR=1"], {}, "two values or more"),
        (["OPTIM.LR=0.1,1e-1"], {}, "has 0.1 twice"),
        (["OPTIM.LR=1,2", "OPTIM.LR=3,4"], {}, "swept twice"),
        (["OPTIM.LR=1,2"], {"overrides": {"OPTIM.LR": 3}}, "both swept and set"),
        (["OPTIM.LR=1,2"], {"methods": ["ZeroshotCLIP"]}, "would show nothing"),
        (["SEED=1,2"], {}, "Use --seed"),
        (["TRAIN.PRINT_FREQ=1,2"], {}, "changes no result"),
        (["TRAINER.MAPLE.N_CTX=1,2"], {}, "does not read"),
        (["TRAINER.COOP.N_CTX=4,8"], {}, "makes 4 vectors"),
        (["DATASET.NUM_SHOTS=1,2"], {"protocol": "few-shot"}, "rows set DATASET.NUM_SHOTS"),
        (
            ["TRAINER.TIP.KEY_VIEWS=2,8"],
            {"methods": ["TipAdapter"], "overrides": {"DATALOADER.VIEWS": 4}},
            "KEY_VIEWS 8 would have no effect",
        ),
        (["OPTIM.MAX_EPOCH=5,20"], {"max_epochs": 10}, "would cut the row"),
        ([], {"max_epochs": 0}, "must be 1 or more"),
    ],
)
def test_a_mistake_is_refused_before_any_run(tmp_path, sweeps, more, message):
    with pytest.raises(IdaplError, match=message):
        planned(tmp_path, *sweeps, **more)


def test_table_1_takes_stored_views_and_a_cap_where_they_apply(tmp_path):
    whole = planned(tmp_path, protocol="table1", methods=())
    quick = planned(
        tmp_path, protocol="table1", methods=(), overrides={"DATALOADER.VIEWS": 4}, max_epochs=12
    )
    assert list(quick) == list(TABLE_1)
    methods = "CoOp", "PromptSRC", "MaPLe"
    assert [whole[name]["OPTIM.MAX_EPOCH"] for name in methods] == [200, 20, 5]
    assert [quick[name]["OPTIM.MAX_EPOCH"] for name in methods] == [12, 12, 5]
    assert [quick[name]["DATALOADER.VIEWS"] for name in methods] == [4, 0, 0]
    assert [quick[name] == whole[name] for name in ("ZeroshotCLIP", "MaPLe")] == [True, True]


def test_the_discriminators_rows_differ_in_it_alone(tmp_path):
    without, cold, warm = planned(tmp_path, protocol="discriminator", methods=()).values()
    assert [
        {k: s[k] for k in s if s[k] != cold[k] and k != "OUTPUT_DIR"} for s in (without, warm)
    ] == [{UDID: False}, {"TRAINER.IDAPL.WARMUP_STEPS": 100}]


def test_a_sweep_and_its_curves_are_reported_and_plotted(run, tmp_path, figures):  # noqa: F811
    sweeps = "--sweep", "OPTIM.LR=0.1,0.001", "--sweep", "INPUT.RRCROP_SCALE=(0.5,1),(0.9,1)"
    flags = "--data", "dtd", "--seed", "1", "--method", "ZeroshotCLIP", "CoOp", "--max-epochs", "2"
    assert run("base2new", *flags, *sweeps, TRAIN__VAL_FREQ=1) == 0
    base = {
        r["method"]: float(r["mean"]) for r in report(tmp_path / "out") if r["column"] == "base"
    }
    assert len(base) == 5
    assert sum("epochs cut from 3 to 2" in label for label in base) == 4
    assert [label.count("LR") for label in base] == [0, 1, 1, 1, 1]

    assert main(["report", str(tmp_path / "out")]) == 0
    swept, curves = figures
    rates, crops = swept.axes[0], swept.axes[3]
    assert (rates.get_xlabel(), rates.get_xscale()) == ("LR", "log")
    assert [text.get_text() for text in crops.get_xticklabels()] == ["(0.5, 1.0)", "(0.9, 1.0)"]
    means = [mean for label, mean in base.items() if "(0.5, 1.0)" in label]
    assert rates.containers[0][0].get_xydata().tolist() == [
        pytest.approx(point, abs=1e-3) for point in ([0.001, means[1]], [0.1, means[0]])
    ]
    first = json.loads(next(tmp_path.glob("out/*/*/CoOp_LR_0.1_*0.5*/base/*/*.json")).read_text())
    losses, validation = first["training"]["curves"].values()
    for panel, points in zip(curves.axes, (*losses.values(), *validation.values()), strict=True):
        assert panel.lines[0].get_xydata().tolist() == [[1, points["1"]], [2, points["2"]]]
