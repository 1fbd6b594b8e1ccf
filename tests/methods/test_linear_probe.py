"""LinearProbe, against scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from torch.nn import functional as F

from idapl import IdaplError
from idapl.cli import scripts
from idapl.cli.main import main
from idapl.methods.frozen.linear_probe import cross_validated_c, validated_c
from idapl.methods.parts.logistic import LogisticRegression
from tests.experiments.test_reports import report
from tests.support import NAMES, draw_benchmark, examples, method_on, quick, train, words


def clusters(counts, seed=0, noise=1.0, width=48):
    """Unit features around centres that do not depend on the seed."""
    centres = torch.randn(len(counts), width, generator=torch.Generator().manual_seed(99))
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    scatter = torch.randn(len(labels), width, generator=torch.Generator().manual_seed(seed))
    return F.normalize(2 + centres[labels] + noise * scatter), labels


def oracle(features, labels, c):
    # For two classes scikit-learn fits the difference of our two rows, which halves the penalty.
    c = 2 * c if labels.max() == 1 else c
    regression = linear_model.LogisticRegression(C=c, tol=1e-12, max_iter=10_000)
    return regression.fit(features.double().numpy(), labels.numpy())


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.integers(-3, 5))
def test_probabilities_equal_scikit_learns(counts, power):
    (features, labels), (others, _) = clusters(counts, noise=2), clusters(counts, 1, noise=2)
    ours = LogisticRegression(features, labels, len(counts)).solution(10.0**power)
    theirs = oracle(features, labels, 10.0**power).predict_proba(others.double().numpy())
    np.testing.assert_allclose(ours(others).softmax(1), theirs, atol=2e-3)


def test_validation_images_choose_the_penalty():
    """Uneven classes need a weak penalty, and noisy ones a strong one."""
    training, validation = clusters([40, 30, 20, 25], noise=6), clusters([100] * 4, 1, noise=6)

    def accuracy(c):
        return oracle(*training, c).score(validation[0].double().numpy(), validation[1].numpy())

    chosen = validated_c(LogisticRegression(*training, 4), *validation)
    coarse = {power: accuracy(10.0**power) for power in range(-6, 7, 2)}
    assert abs(np.log10(chosen) - max(coarse, key=coarse.get)) <= 1
    assert accuracy(chosen) > max(coarse[-6], coarse[6])


def test_equal_scores_end_where_coops_search_does():
    """It starts from the weakest penalty of the best, and then moves to the stronger side."""
    easy = clusters([4] * 3, noise=0.1)
    assert validated_c(LogisticRegression(*easy, 3), *easy) == 1e5


def test_without_validation_images_the_choice_is_as_good_on_new_ones():
    training, (features, labels) = clusters([40] * 4, noise=4), clusters([200] * 4, 1, noise=4)
    losses = {}
    for c in (10.0**power for power in range(7)):
        probabilities = oracle(*training, c).predict_proba(features.double().numpy())
        losses[c] = -np.log(probabilities[range(len(labels)), labels]).mean()
    assert cross_validated_c(*training, 4) == min(losses, key=losses.get) > 1


@pytest.mark.parametrize("counts", [(1, 1, 1), (1, 2, 1), (60, 1, 3)])
def test_single_images_and_uneven_classes_are_learned(vit, counts):
    probe, (features, labels) = method_on("LinearProbe", vit), clusters([10] * 3, 1, noise=0.3)
    with torch.no_grad():
        probe.fit(examples(clusters(counts, noise=0.3)))
    assert probe.scorer(probe.classes)(features).argmax(1).equal(labels)
    assert probe.scorer(probe.classes[::-1])(features).argmax(1).equal(2 - labels)


def test_a_thousand_classes(vit):
    probe = method_on("LinearProbe", vit, [f"class {number}" for number in range(1000)])
    probe.fit(examples(clusters([1] * 1000, noise=0.3)))
    features, labels = clusters([1] * 1000, 1, noise=0.3)
    assert probe.scorer(probe.classes)(features).argmax(1).equal(labels)


def test_a_given_penalty_is_kept(vit):
    probe, training = method_on("LinearProbe", vit, TRAINER__PROBE__C=7), clusters([5, 3, 9])
    probe.fit(examples(training, validation=clusters([4] * 3, 1)))
    np.testing.assert_allclose(probe.weight.detach(), oracle(*training, 7).coef_, atol=1e-3)


def test_it_learns_and_refuses_what_it_cannot_do(photos, tmp_path, vit):
    classifier = train(photos, tmp_path / "run", vit, "LinearProbe")
    assert classifier.results["accuracy"] == 100 > classifier.results["zero_shot"]["accuracy"]
    with pytest.raises(IdaplError, match="only the classes that it was trained on, and 'gnu'"):
        classifier.predict(photos / "yak/0.png", classes=[*NAMES, "gnu"])
    with pytest.raises(IdaplError, match="VIEWS 2 would have no effect: .* without augmentation"):
        train(photos, tmp_path / "views", vit, "LinearProbe", DATALOADER__VIEWS=2)


def test_base_to_new_gives_the_base_score_and_says_why_no_more(tmp_path, vit, monkeypatch, capsys):
    monkeypatch.setenv("DATA", str(draw_benchmark(tmp_path / "data")))
    settings = words(quick(vit))
    flags = "--data", "dtd", "--seed", "1", "--method", "LinearProbe", "TipAdapter"
    assert main(["run", "base2new", "--out", str(tmp_path / "out"), *flags, *settings]) == 1
    printed = capsys.readouterr()
    assert "LinearProbe scores only the classes that it was trained on" in printed.err
    scored = {(r["method"].split()[0], r["column"]) for r in report(tmp_path / "out") if r["mean"]}
    assert {column for method, column in scored if method == "LinearProbe"} == {"base"}
    assert ("TipAdapter", "H") in scored

    monkeypatch.setenv("TRAINER", "LinearProbe")
    monkeypatch.setenv("OUTPUT", str(tmp_path / "scripts"))
    scripts.main("base2new_train", "dtd", "1", *settings)
    with pytest.raises(IdaplError, match="scores only the classes that it was trained on"):
        scripts.main("base2new_test", "dtd", "1", *settings)
