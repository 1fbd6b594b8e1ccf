"""IDAPLHead and ZeroshotTagger, on features whose truth is known."""

import dataclasses

import pytest
import torch
from sklearn.metrics import average_precision_score
from torch.nn import functional as F

import idapl
from idapl import IdaplError
from idapl.categories import Category
from idapl.engine.models.predictor import Predictor
from idapl.methods.parts.anchors import anchors
from tests.support import NAMES, draw_table, examples, method_on, picture, train

GNU = Category.named("gnu")


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


@pytest.fixture
def head(vit):
    return method_on("IDAPLHead", vit)


def world(pooled=0.0, inner=0.0, names=None):
    """Draws `Layered` rows for labels. Classes differ by that much, or as their `names` do."""
    means = torch.randn(3, 3, 64) * torch.tensor([pooled, inner, inner])[:, None]
    if names is not None:
        means[:, 0, :48] += 4 * F.normalize(names - names.mean(0))

    def draw(targets):
        shown = F.one_hot(targets, 3) if targets.ndim == 1 else targets
        rows = torch.tensordot(shown.float(), means, dims=1) + torch.randn(len(targets), 3, 64) + 1
        rows[:, 0, 48:] = 0
        if targets.ndim == 2:
            rows = torch.cat([rows, rows[:, :1].expand(-1, 49, -1)], dim=1)
        return F.normalize(rows, dim=-1), targets

    return draw


def labels_of(*sizes):
    return torch.repeat_interleave(torch.tensor(sizes))


def accuracy(scores, labels):
    return (scores.argmax(1) == labels).float().mean().item()


def tried(head, draw):
    inputs, labels = draw(labels_of(500, 500, 500))
    return head.scorer(head.classes)(inputs), labels


@pytest.mark.parametrize("signal", [{"pooled": 0.4}, {"inner": 0.3}])
@pytest.mark.parametrize("shots", [40, 300], ids=["dual", "primal"])
def test_cross_validation_and_confidence_foretell_accuracy(head, signal, shots):
    draw, labels = world(**signal), labels_of(shots, shots, shots)
    head.fit(examples(draw(labels)))
    scores, truth = tried(head, draw)
    reached = accuracy(scores, truth)
    assert 0.8 < reached < 0.99
    assert accuracy(head.cross_validated, labels) == pytest.approx(reached, abs=0.07)
    assert scores.softmax(1).amax(1).mean() == pytest.approx(reached, abs=0.05)


@pytest.mark.parametrize("told", [True, False], ids=["by pixels", "by features"])
def test_copies_do_not_vouch_for_each_other(head, told):
    inputs, labels = world()(labels_of(30, 30, 30))
    scenes = torch.arange(90).repeat(3)
    frames = inputs[scenes] + 0.01 * torch.randn(270, 3, 64)
    head.fit(examples((frames, labels[scenes]), groups=scenes if told else None))
    assert accuracy(head.cross_validated, labels[scenes]) < 0.5


def test_a_rare_class_is_found_about_as_often_as_a_common_one(head):
    draw = world(pooled=0.4, inner=0.4)
    head.fit(examples(draw(labels_of(60, 60, 3))))
    scores, labels = tried(head, draw)
    assert min(accuracy(scores[labels == n], n) for n in range(3)) > 0.8


def test_names_help_one_image_a_class_and_wrong_names_do_no_harm(head):
    names, reached = head.class_features(head.classes), []
    for meaning in (names, names.roll(1, 0)):
        draw = world(names=meaning)
        head.fit(examples(draw(labels_of(1, 1, 1))))
        assert head.cross_validated.isfinite().all()
        reached.append(accuracy(*tried(head, draw)))
    assert reached[0] > reached[1] + 0.03
    head.fit(examples(draw(labels_of(20, 20, 20))))
    assert accuracy(*tried(head, draw)) > 0.97


def test_images_that_are_all_near_copies_are_refused(head):
    with pytest.raises(IdaplError, match="near-copies"):
        head.fit(examples(world()(labels_of(1, 1, 1)), groups=torch.zeros(3).long()))


def test_equal_images_give_even_odds(head):
    inputs = world()(labels_of(1))[0].expand(6, -1, -1)
    head.fit(examples((inputs, labels_of(2, 2, 2))))
    chances = head.scorer(head.classes)(inputs).softmax(1)
    torch.testing.assert_close(chances, torch.full((6, 3), 1 / 3), atol=0.02, rtol=0)


@pytest.mark.parametrize("tags", [False, True])
def test_the_list_changes_nothing_among_trained_classes(head, tags):
    labels = labels_of(5, 5, 5)
    inputs, targets = world(0.4, 0.4)(F.one_hot(labels) if tags else labels)
    head.expect(multi_label=tags)
    head.fit(examples((inputs, targets)))
    fox, _, yak = head.classes
    whole = head.scorer(head.classes)(inputs)[:, [2, 0]]
    torch.testing.assert_close(head.scorer([yak, fox])(inputs), whole)
    mixed = head.scorer([yak, GNU, fox])
    scores = mixed(inputs)[:, [0, 2]]
    torch.testing.assert_close(scores.diff(), whole.diff(), atol=1e-4, rtol=0)
    assert not tags or scores.allclose(whole, atol=1e-4)
    assert mixed.unfamiliar(-inputs).all()
    assert not mixed.unfamiliar(inputs).any()
    assert head.scorer([GNU])(inputs).isfinite().all()


def test_an_image_that_looks_like_no_trained_class_leans_to_a_new_one(head):
    draw = world(inner=1.0)
    head.fit(examples(draw(labels_of(12, 12, 12))))
    usual = draw(labels_of(20, 20, 20))[0]
    strange = usual.clone()  # the names see no difference
    strange[:, 1:] = world(inner=1.0)(labels_of(60))[0][:, 1:]
    scorer = head.scorer([*head.classes, GNU])
    assert (scorer(strange).softmax(1) > scorer(usual).softmax(1))[:, 3].all()


def test_a_description_counts_though_other_classes_have_none(head):
    inputs, labels = world(0.4, 0.4)(labels_of(5, 5, 5))
    head.fit(examples((inputs, labels)))
    described = dataclasses.replace(GNU, descriptions=("It has horns.",))
    bare, told = (head.scorer([*head.classes, c])(inputs).softmax(1) for c in (GNU, described))
    assert not bare.allclose(told, atol=1e-3)
    assert head.extra_resources([described]) == ["descriptions of unseen classes"]
    plain, _ = anchors(head.clip, [head.classes[0], described])
    torch.testing.assert_close(plain, head.texts[0])


@pytest.mark.parametrize("known", [1, 0.5])
def test_tags_are_learned_and_calibrated(head, known):
    draw = world(0.3, 0.3)
    head.expect(multi_label=True)
    inputs, targets = draw((torch.rand(300, 3) < 0.3).to(torch.int8))
    head.fit(examples((inputs, targets.masked_fill(torch.rand(300, 3) >= known, -1))))
    later, truth = draw(torch.rand(1000, 3) < 0.3)
    scores = head.scorer(head.classes)(later)
    reached = average_precision_score(truth, scores)
    assert reached > 0.8
    assert average_precision_score(targets, head.cross_validated) == pytest.approx(
        reached, abs=0.08
    )
    assert scores.sigmoid().mean() == pytest.approx(0.3, abs=0.05)


def test_one_window_is_enough_for_a_tag(vit):
    tagger = method_on("ZeroshotTagger", vit)
    inputs = world()(torch.zeros(1, 3))[0].repeat(2, 1, 1)
    names = tagger.class_features(tagger.classes)
    inputs[1, 5, :48] = F.normalize(names[2] - names.mean(0), dim=0)
    without, within = tagger.scorer(tagger.classes)(inputs)
    assert (within - without).argmax() == 2
    assert within[2] > without[2] + 0.3


@pytest.mark.parametrize("tags", [False, True])
def test_a_saved_head_predicts_without_text_and_exports(photos, tmp_path, vit, tags):
    data = draw_table(tmp_path / "table") if tags else photos
    trained = train(data, tmp_path / "run", vit, "IDAPLHead")
    loaded = idapl.load(tmp_path / "run")
    assert loaded.predict(picture(0))[0].top == trained.predict(picture(0))[0].top
    assert isinstance(loaded.model.saved.predictor, Predictor)
    assert "method" not in vars(loaded.model)
    pixels = torch.stack([loaded.preprocess(picture(seed)) for seed in range(3)])
    module = loaded.module()
    batch = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(module, (pixels[:2],), dynamic_shapes=batch).module()
    torch.testing.assert_close(exported(pixels), module(pixels))
    assert len(loaded.predict(picture(0), [*NAMES, "gnu"])[0].top) == 4
