"""The learning curve: what it is fitted to, what it costs, and what is read from it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from idapl.backbone.image import VisionTransformer
from idapl.backbone.text import OwnTextTower
from idapl.engine.report import learning_curve
from idapl.engine.report.learning_curve import MOST_FITTED, nested_subsets
from idapl.engine.report.readings import outlook
from idapl.engine.training.loop import Training
from tests.report.support import section, trained
from tests.support import draw_folder, train


def draw_noise(folder, count, seed):
    """The labels say nothing of the images, so only a model that has seen one can know it."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        (own := folder / "abcd"[number % 4]).mkdir(parents=True, exist_ok=True)
        blots = Image.fromarray(rng.integers(0, 255, (6, 6, 3), dtype=np.uint8))
        blots.resize((64, 64)).save(own / f"{number}.png")
    return folder


def test_no_image_is_scored_by_a_fit_that_saw_it(tmp_path, vit):
    results = trained(draw_noise(tmp_path / "data", 64, 0), tmp_path / "run", vit).results
    curve = results.learning_curve
    assert (curve["examples"], curve["scored_on"]) == (pytest.approx([8, 16, 32, 64], abs=2), 64)
    assert curve["scores"][-1] == pytest.approx(results.accuracy)
    assert max(curve["scores"]) < 40


def test_nor_by_one_that_saw_another_frame_of_it(tmp_path, vit):
    for path in list(draw_noise(tmp_path / "data", 40, 0).glob("*/*")):
        for step in (6, 12):  # too much for near-copies by their pixels
            brighter = Image.open(path).point([min(255, v + step) for v in range(256)] * 3)
            brighter.save(path.with_suffix(f".{step}.png"))
    curve = trained(tmp_path / "data", tmp_path / "run", vit).results.learning_curve
    assert "No two images" in section(tmp_path / "run", "copies")
    assert max(curve["scores"]) < 45


@pytest.mark.parametrize(
    ("method", "more"),
    [("IDAPLHead", {}), ("LinearProbe", {}), ("TipAdapter", {"TRAINER__TIP__TUNED": False})],
)
def test_a_point_is_the_score_of_a_run_on_those_images(tmp_path, vit, monkeypatch, method, more):
    data, drawn = tmp_path / "data", []
    draw_noise(data / "train", 24, 0), draw_noise(data / "test", 40, 1)
    refitted = learning_curve._refitted

    def watched(training: Training, subset):
        drawn.append([training.dataset.train[place].path for place in subset])
        return refitted(training, subset)

    monkeypatch.setattr(learning_curve, "_DRAWS_OF_FEW", 1)
    monkeypatch.setattr(learning_curve, "_refitted", watched)
    curve = train(data, tmp_path / "whole", vit, method, **more).results.learning_curve
    for path in {*data.glob("train/*/*")} - {*drawn[0]}:
        path.unlink()
    half = train(data, tmp_path / "half", vit, method, **more).results
    assert (curve["examples"][-2], curve["scores"][-2]) == (12, pytest.approx(half.accuracy))


def test_the_report_encodes_no_image_and_no_text(tmp_path, vit, monkeypatch):
    calls = []
    for owner, name in ((VisionTransformer, "_before_last"), (OwnTextTower, "forward")):

        def counted(*given, name=name, original=getattr(owner, name), **options):  # noqa: B008
            calls.append(name)
            return original(*given, **options)

        monkeypatch.setattr(owner, name, counted)
    data = draw_folder(tmp_path / "data", ["an emu", "a gnu"], 12)
    assert trained(data, tmp_path / "run", vit, settings={"USE_CUDA": False}).results.learning_curve
    # 24 images, 4 at a time. The head and the zero-shot score share one reading of the names.
    assert (calls.count("_before_last"), calls.count("forward")) == (6, 1)


def test_without_a_store_there_is_no_curve(photos, tmp_path, vit, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("IDAPL_CACHE", str(tmp_path / "a file/cache"))
    assert trained(photos, tmp_path / "run", vit).results.learning_curve is None
    assert "when it can store its features" in section(tmp_path / "run", "curve")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 60)), min_size=1, max_size=80))
def test_subsets_are_nested_and_keep_every_class_and_whole_groups(examples):
    labels, groups = torch.tensor(examples).T
    larger = set(range(len(examples)))
    for subset in nested_subsets(labels, groups).values():
        assert set(subset) < larger
        assert labels[subset].unique().equal(labels.unique())
        assert torch.isin(groups, groups[subset]).sum() == len(subset)
        larger = set(subset)


def test_subsets_of_many_images_are_bounded():
    subsets = nested_subsets(torch.arange(50_000) % 8, torch.arange(50_000))
    assert [len(s) / MOST_FITTED for s in subsets.values()] == pytest.approx([1, 0.5, 0.25], 0.02)


@pytest.mark.parametrize(
    ("examples", "scores", "scored_on", "kind"),
    [
        ([50, 100], [80, 88], 100, "rising"),
        ([50, 100], [86, 88], 100, "unclear"),  # two images
        ([25, 50, 100], [70, 88, 88], 100, "unclear"),
        ([10, 20], [80, 80], 20, "unclear"),
        ([500, 1000], [87.5, 88], 1000, "level"),
        ([50, 100], [90, 100], 100, "top"),
        ([2048, 90_000], [80, 88], 2000, "far"),
    ],
)
def test_the_outlook(examples, scores, scored_on, kind):
    assert outlook({"examples": examples, "scores": scores, "scored_on": scored_on}) == kind
