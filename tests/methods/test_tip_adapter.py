"""TipAdapter, against its formula worked out one key at a time."""

import math

import pytest
import torch
from torch.nn import functional as F

import idapl
from idapl.categories import Category
from tests.methods.test_linear_probe import clusters
from tests.support import draw_benchmark, examples, method_on, picture, same_tensors, train


def cached(vit, counts, validation=(), noise=1.0, **more):
    method = method_on("TipAdapter", vit, TRAINER__TIP__KEY_VIEWS=2, **more)
    data = examples(views=[clusters(counts, seed, noise) for seed in (0, 1)], validation=validation)
    method.before_training(data)
    with torch.no_grad():
        method.fit(data)
    return method


def zero_shot(vit, classes, features):
    return method_on("ZeroshotCLIP", vit).scorer(classes)(features)


def test_scores_follow_the_formula(vit):
    method = cached(vit, [2] * 3, TRAINER__TIP__ALPHA=3, TRAINER__TIP__BETA=5.5)
    (first, labels), (second, _), (images, _) = (clusters([2] * 3, seed) for seed in range(3))
    expected = zero_shot(vit, method.classes, images)
    for row, image in zip(expected, images, strict=True):
        for key, label in zip(F.normalize(first + second), labels, strict=True):
            row[label] += 3 * math.exp(-5.5 * (1 - image @ key))
    torch.testing.assert_close(method.scorer(method.classes)(images), expected)
    torch.testing.assert_close(method.scorer(method.classes[:0:-1])(images), expected[:, [2, 1]])
    loss = method.losses(images, labels)["image"]
    torch.testing.assert_close(loss, F.cross_entropy(expected, labels))


def test_unseen_classes_keep_their_zero_shot_scores_and_share(vit):
    method, (images, _) = cached(vit, [16] * 3), clusters([2] * 3, 2)
    unseen = [Category.named("gnu"), Category.named("emu")]
    mixed = [*unseen, *method.classes]
    scores, plain = method.scorer(mixed)(images), zero_shot(vit, mixed, images)
    torch.testing.assert_close(method.scorer(unseen)(images), plain[:, :2])
    torch.testing.assert_close(scores[:, :2], plain[:, :2])
    torch.testing.assert_close(scores.softmax(1)[:, :2], plain.softmax(1)[:, :2])
    among_seen = method.scorer(method.classes)(images).softmax(1)
    torch.testing.assert_close(scores[:, 2:].softmax(1), among_seen)


def test_a_large_class_does_not_outvote_the_others(vit):
    method = cached(vit, [50, 2, 1], noise=0.3, TRAINER__TIP__ALPHA=10)
    images, labels = clusters([5] * 3, 2, noise=0.3)
    assert method.scorer(method.classes)(images).argmax(1).equal(labels)


def test_validation_images_choose_alpha_and_beta(vit):
    validation = images, labels = clusters([30] * 3, 2)
    searched = cached(vit, [2] * 3, validation, TRAINER__TIP__ALPHA=0)
    fixed = cached(vit, [2] * 3, validation, TRAINER__TIP__ALPHA=0, TRAINER__TIP__SEARCH=False)
    right = [(m.scorer(m.classes)(images).argmax(1) == labels).sum() for m in (searched, fixed)]
    assert right[0] > right[1]
    assert fixed.chosen.tolist() == [0, 1]


@pytest.mark.parametrize("tuned", [True, False])
def test_test_images_choose_nothing(tmp_path, vit, tuned):
    root = draw_benchmark(tmp_path / "data")
    more = {"DATASET__ROOT": root, "TRAINER__TIP__TUNED": tuned, "TRAINER__TIP__KEY_VIEWS": 2}
    results = train("dtd", tmp_path / "a", vit, "TipAdapter", **more).results
    for number, path in enumerate(root.rglob("test*.jpg")):
        picture(number).save(path)
    other = train("dtd", tmp_path / "b", vit, "TipAdapter", **more).results
    assert results["accuracy"] > max(other["accuracy"], results["zero_shot"]["accuracy"])
    assert same_tensors(tmp_path / "a", tmp_path / "b")
    assert results["training"]["extra_resources"] == ["validation images"]
    assert results["training"]["epoch"] == (3 if tuned else 0)


def test_a_key_takes_no_more_views_than_are_stored(vit):
    assert method_on("TipAdapter", vit, DATALOADER__VIEWS=3).KEY_VIEWS == 3
    with pytest.raises(idapl.IdaplError, match="KEY_VIEWS 5 .* DATALOADER.VIEWS is only 3"):
        method_on("TipAdapter", vit, DATALOADER__VIEWS=3, TRAINER__TIP__KEY_VIEWS=5)


def test_tuning_moves_the_keys_and_a_saved_cache_needs_no_text(photos, tmp_path, vit):
    plain = train(photos, tmp_path / "plain", vit, "TipAdapter", TRAINER__TIP__TUNED=False)
    tuned = train(photos, tmp_path / "tuned", vit, "TipAdapter")
    assert 0 < (tuned.model.method.keys - plain.model.method.keys).abs().max() < 0.01
    loaded = idapl.load(tmp_path / "tuned")
    assert loaded.predict(picture(0))[0].top == tuned.predict(picture(0))[0].top
    assert "method" not in vars(loaded.model)
    pixels = loaded.preprocess(picture(0))[None]
    exported = torch.export.export(loaded.module(), (pixels,)).module()
    torch.testing.assert_close(exported(pixels), loaded.module()(pixels))
