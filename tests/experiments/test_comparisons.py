"""Paired differences and their intervals, on synthetic results."""

import csv
import io

import numpy as np
import pytest
import torch
from scipy import stats

from idapl.cli.main import main
from idapl.engine.evaluation.metrics import classification
from idapl.experiments.reports.intervals import Paired, radius
from tests.experiments.test_reports import results, save


def simulated(rng, seeds, images, seed_spread, image_spread):
    """Which images two methods get right, (2, seeds, images), and their true accuracies.

    An image is right if a sum of normal effects is positive, so the truth has a closed form.
    """
    skill, noise = np.array([1.0, 0.7]), 0.3
    margins = (
        skill[:, None, None]
        + rng.normal(size=images)
        + rng.normal(0, image_spread, (2, 1, images))
        + rng.normal(0, seed_spread, (2, seeds, 1))
        + rng.normal(0, noise, (2, seeds, images))
    )
    spread = np.linalg.norm([1, image_spread, seed_spread, noise])
    return margins > 0, 100 * stats.norm.cdf(skill / spread)


def coverage(seeds, seed_spread, image_spread, trials, images=300):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(trials):
        right, truth = simulated(rng, seeds, images, seed_spread, image_spread)
        differences = 100.0 * right[0] - 100.0 * right[1]
        error = differences.mean() - (truth[0] - truth[1])
        covered += abs(error) <= radius([Paired(differences, images, 100)])
    return covered / trials


@pytest.mark.parametrize("seeds", [3, 10])
@pytest.mark.parametrize(("seed_spread", "image_spread"), [(0.3, 0.3), (0.05, 0.3), (0, 0.5)])
def test_the_interval_covers_the_truth_and_is_not_needlessly_wide(seeds, seed_spread, image_spread):
    assert 0.93 <= coverage(seeds, seed_spread, image_spread, trials=600) <= 0.99


def scored(seed, column, right, method, dataset="Caltech101", independent=0):
    """Results in which these images were right."""
    truth = torch.ones(len(right), dtype=torch.long)
    metrics = classification(torch.tensor(right).long(), truth, "ab", independent)
    content = results(seed, column, 0, method) | metrics
    content["evaluation"]["dataset"] = dataset
    content["identity"]["test images"] = f"{dataset} {column}"
    return content


def write(folder, right, column="base", **more):
    for method, by_seed in zip("AB", right, strict=True):
        for seed, outcomes in enumerate(by_seed, start=1):
            save(folder, scored(seed, column, outcomes, method, **more))


@pytest.fixture
def compared(capsys):
    def lines(folder, baseline="B"):
        assert main(["report", str(folder), "--format", "csv", "--baseline", baseline]) == 0
        found = csv.DictReader(io.StringIO(capsys.readouterr().out))
        return {(line["dataset"], line["column"]): line for line in found if line["method"] == "A"}

    return lines


def bounds(line):
    return [float(line[key]) for key in ("low", "high")]


def test_where_only_seeds_vary_it_is_the_paired_t_interval(tmp_path, compared):
    rng = np.random.default_rng(0)
    right = rng.random((2, 4, 20_000)) < rng.uniform(0.3, 0.9, (2, 4, 1))
    write(tmp_path, right)
    expected = stats.ttest_rel(*100 * right.mean(2)).confidence_interval()
    assert bounds(compared(tmp_path)["Caltech101", "base"]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("copies", [1, 4])
def test_where_only_images_vary_it_is_theirs_and_copies_count_once(tmp_path, compared, copies):
    right = np.random.default_rng(0).random((2, 1, 2000)) < 0.7
    write(tmp_path, np.tile(right, (1, 3, copies)), independent=2000)
    expected = stats.ttest_rel(*100.0 * right[:, 0]).confidence_interval()
    assert bounds(compared(tmp_path)["Caltech101", "base"]) == pytest.approx(expected, abs=0.02)


def test_h_and_the_average_agree_with_a_bootstrap_of_images(tmp_path, compared):
    rng = np.random.default_rng(0)
    levels = np.array([[[0.95, 0.9], [0.5, 0.3]], [[0.8, 0.85], [0.6, 0.5]]])
    right = rng.random((2, 2, 2, 1000)) < levels[..., None]  # data set, half, method, image
    for dataset, halves in zip("XY", right, strict=True):
        for column, own in zip(("base", "novel"), halves, strict=True):
            write(tmp_path, np.stack([own, own], axis=1), column, dataset=dataset)
    drawn = rng.integers(1000, size=(1000, 2, 2, 1, 1000))
    accuracies = 100 * np.take_along_axis(right[None], drawn, -1).mean(-1)
    lines = compared(tmp_path)
    for name, halves in (("X", accuracies[:, 0]), ("Average of 2", accuracies.mean(1))):
        gains = -np.diff(stats.hmean(halves, axis=1))
        expected = np.percentile(gains, [2.5, 97.5])
        assert bounds(lines[name, "H"]) == pytest.approx(expected, abs=0.3)


def spoil_seeds(contents):
    return [c for c in contents if c["training"]["method"] == "B" or c["training"]["seed"] == 2]


def spoil_pairs(contents):
    return [c for c in contents if (c["training"]["method"] == "A") == (c["training"]["seed"] == 2)]


def spoil_outcomes(contents):
    del contents[0]["outcomes"]
    return contents


def spoil_images(contents):
    for content in contents:
        content["identity"]["test images"] = content["training"]["method"]
    return contents


def spoil_metric(contents):
    return [content | {"mAP": content["accuracy"]} for content in contents]


@pytest.mark.parametrize(
    ("spoil", "points", "reason"),
    [
        (spoil_seeds, "20.000", "No interval: it takes two seeds"),
        (spoil_outcomes, "15.000", "No interval: an earlier version"),
        (spoil_metric, "15.000", "No interval: mAP"),
        (spoil_pairs, "", "No difference: the two rows share no seed"),
        (spoil_images, "", "No difference: the two rows were tested on other images"),
    ],
)
def test_it_says_when_there_is_no_interval(tmp_path, compared, capsys, spoil, points, reason):
    correct = {("A", 1): 7, ("A", 2): 5, ("B", 1): 6, ("B", 2): 3}
    contents = [scored(s, "base", np.arange(10) < n, m) for (m, s), n in correct.items()]
    for content in spoil(contents):
        save(tmp_path, content)
    line = compared(tmp_path)["Caltech101", "base"]
    assert (line["difference"], line["low"], line["high"]) == (points, "", "")
    for flags in ([], ["--paper"], ["--format", "markdown"], ["--format", "latex"]):
        assert main(["report", str(tmp_path), "--baseline", "b", *flags]) == 0
        assert reason in capsys.readouterr().out


def test_only_a_clear_difference_is_bold(tmp_path, capsys):
    images = np.arange(1000)
    for seed in (1, 2, 3):
        for method, correct in (("A", 800), ("B", 600), ("C", 550 + 30 * seed)):
            save(tmp_path, scored(seed, "base", images < correct, method))
    assert main(["report", str(tmp_path), "--baseline", "B", "--format", "markdown"]) == 0
    text = capsys.readouterr().out
    assert ("| **+20.0 (+" in text, "| +1.0 (-" in text) == (True, True)


def test_a_baseline_must_name_one_row(tmp_path, capsys):
    for views in (0, 4):
        save(tmp_path, results(1, "base", 80 + views, "CoOp", views=views))
    for name, message in (("Coup", "The nearest is 'CoOp"), ("CoOp", "'CoOp, fresh views'; ")):
        assert main(["report", str(tmp_path), "--baseline", name]) == 1
        assert message in capsys.readouterr().err
    for name, shown in (("CoOp, fresh views", "+4.0"), ("Zero-shot CLIP", "+34.0")):
        assert main(["report", str(tmp_path), "--baseline", name]) == 0
        assert shown in capsys.readouterr().out


def test_data_sets_with_other_settings_are_compared_each_alone(tmp_path, capsys):
    for dataset, shots in (("X", 4), ("Y", 8)):
        for method, score in (("A", 70), ("B", 70 + shots)):
            content = results(1, "base", score, method, shots=shots)
            content["evaluation"]["dataset"] = dataset
            save(tmp_path, content)
    assert main(["report", str(tmp_path), "--baseline", "A"]) == 0
    text = capsys.readouterr().out
    assert "+4.0" in text and "+8.0" in text


def test_outcomes_that_contradict_the_score_are_left_out(tmp_path, capsys):
    save(tmp_path, scored(1, "base", np.arange(10) < 5, "A"))
    save(tmp_path, scored(2, "base", np.arange(10) < 5, "A") | {"accuracy": 60})
    assert main(["report", str(tmp_path)]) == 0
    assert "01/results.json is damaged" in capsys.readouterr().out.replace("\\", "/")
