"""KgCoOp, ProGrad, PLOT, the two adapters and RAMT, beyond the recorded values of one step."""

import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from torch.func import functional_call
from torch.nn import functional as F

import idapl
from idapl.backbone.encoders import Pooled
from idapl.categories import Category
from idapl.engine.models.state import seeded
from idapl.methods.prompts.plot import transport_plan
from tests.backbone import families
from tests.support import BASELINES, NAMES, method_on, picture, train

CPU, LABELS = torch.device("cpu"), torch.tensor([2, 0])


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("name", BASELINES)
def test_a_class_scores_the_same_among_trained_new_or_mixed_ones(photos, tmp_path, vit, name):
    trained = train(photos, tmp_path, vit, name, OPTIM__LR=0.003, MODEL__PRECISION="fp32")
    model, new = idapl.load(tmp_path).model, [Category.named("gnu"), Category.named("sea otter")]
    pixels = torch.stack([trained.preprocess(picture(seed)) for seed in range(3)])
    mixed = trained.model.module([new[0], *model.classes, new[1]])(pixels)
    for classes, columns in ((model.classes, [1, 2, 3]), (new, [0, 4])):
        alone = model.module(classes)(pixels[:1])  # nor do the batch's other images matter
        torch.testing.assert_close(alone, mixed[:1, columns], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("template", "words", "zeros"),
    [
        ("a photo of a {}.", "a photo of a", 12),
        ("{} texture.", "a texture of", 13),
        ("a photo of {}, a type of food.", "a type of food, a photo of", 9),
        ("{}", "", 16),
    ],
)
def test_prograd_starts_from_zeros_and_the_templates_words(vit, template, words, zeros):
    classes = [dataclasses.replace(Category.named(name), template=template) for name in NAMES]
    method = method_on("ProGrad", vit, classes)
    lead = torch.cat([method.ctx, method.embed(method.frozen_words)])
    assert not lead[:zeros].any()
    assert lead[zeros:].equal(method.embed(method.clip.text.tokenize(words)))


@given(seed=st.integers(0, 1000))
def test_prograd_takes_the_nearest_gradient_that_does_not_oppose_zero_shot(vit, seed):
    method = method_on("ProGrad", vit)
    own, guide = noise(2, *method.ctx.shape, seed=seed)
    method.backward({"image": (own * method.ctx).sum(), "zero-shot": (guide * method.ctx).sum()})
    agreement = (own * guide).sum().item()
    assert (method.ctx.grad * guide).sum() == pytest.approx(max(0, agreement), abs=1e-3)
    distance = max(0, -agreement) / guide.norm().item()  # from the permitted half-space
    assert (method.ctx.grad - own).norm() == pytest.approx(distance, abs=1e-4)


@given(prompts=st.integers(2, 4), cells=st.integers(2, 5), seed=st.integers(0, 1000))
def test_the_transport_plan_is_the_optimum_that_a_general_solver_finds(prompts, cells, seed):
    cosines = 0.2 + 0.05 * noise(prompts, cells, seed=seed).double()

    def cost(flat):
        plan = torch.tensor(flat).view_as(cosines)
        return float((0.1 * plan.xlogy(plan) - plan * cosines).sum())

    def imbalance(flat):
        plan = flat.reshape(prompts, cells)
        return [*(plan.sum(1) - 1 / prompts), *(plan.sum(0) - 1 / cells)[1:]]

    count, balanced = cosines.numel(), {"type": "eq", "fun": imbalance}
    best = minimize(
        cost, [1 / count] * count, bounds=[(1e-9, 1)] * count, constraints=balanced, tol=1e-12
    )
    assert transport_plan(cosines).flatten().tolist() == pytest.approx(best.x, abs=1e-4)


def test_a_class_attends_to_its_own_descriptions_however_many_others_have(vit):
    yak = Category.named("yak")
    classes = [
        dataclasses.replace(yak, descriptions=("It is shaggy.", "It is tall.")[:n])
        for n in range(3)
    ]
    method = method_on("CLIPASelf", vit)
    together = method.class_features(classes)
    apart = torch.cat([method.class_features([category]) for category in classes])
    torch.testing.assert_close(together, apart, atol=1e-5, rtol=0)
    assert torch.pdist(together).min() > 0.01
    named = dataclasses.replace(yak, descriptions=("a photo of a yak.",))
    torch.testing.assert_close(method.class_features([named]), apart[:1])
    gnu = dataclasses.replace(Category.named("gnu"), descriptions=("It has horns.",))
    assert [method.extra_resources([category]) for category in (yak, named, gnu)] == [
        [],
        ["class descriptions"],
        ["descriptions of unseen classes"],
    ]


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_masks_act_as_zeroed_weights_would_and_touch_nothing_shared(tmp_path, family):
    backbone, pixels = families.save(family, tmp_path), noise(2, 3, 32, 32)
    method = method_on("RAMT", backbone, TRAINER__RAMT__LAMBDA=0, TRAINER__RAMT__NORM_WEIGHT=0)
    (model, tokenizer), frozen = families.oracle(backbone), Pooled(method.clip)(pixels)
    ends = ("conv1.weight", "embed.proj.weight", "in_proj_weight", "out_proj.weight")
    ends += ("attn.qkv.weight", "attn.proj.weight")
    weights = {n: w for n, w in model.named_parameters() if n[:6] == "visual" and n.endswith(ends)}
    masks = []
    for seed, (scores, name) in enumerate(zip(method.scores, weights, strict=True)):
        scores.data += 0.004 * noise(*scores.shape, seed=seed)
        masks.append((scores > 0.005).float().requires_grad_())
        weights[name] = weights[name] * masks[-1].view_as(weights[name])
    tokens = tokenizer([f"a photo of a {category.text}." for category in method.classes])
    images, texts, scale, *_ = functional_call(model, weights, (pixels, tokens))
    expected = scale * images @ texts.T

    features = method.encoder(training=False)(pixels)
    torch.testing.assert_close(method.scorer(method.classes)(features), expected, atol=1e-4, rtol=0)
    method.backward(method.losses(pixels, LABELS))
    theirs = torch.autograd.grad(F.cross_entropy(expected, LABELS), masks)
    torch.testing.assert_close(tuple(s.grad for s in method.scores), theirs, atol=1e-5, rtol=1e-3)
    assert Pooled(method.clip)(pixels).equal(frozen)
    assert not features.allclose(frozen, atol=1e-2)


@pytest.mark.parametrize(("guide", "share"), [(5.0, 1), (0.0, 1), (-1.0, 0.5), (-3.0, 0.25)])
def test_ramt_keeps_an_opposed_gradient_as_often_as_it_outweighs_the_guide(vit, guide, share):
    method = method_on("RAMT", vit)
    total = sum(scores.sum() for scores in method.scores)
    with seeded(0, CPU):
        method.backward({"image": -total, "norm": 0 * total, "zero-shot": -guide * total})
    gradients = torch.cat([scores.grad.flatten() for scores in method.scores])
    assert set(gradients.tolist()) <= {-1, 0}
    assert -gradients.mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize(("rate", "idle"), [(8e-5, True), (3e-3, False)])
def test_ramt_warns_of_a_schedule_too_short_to_mask_anything(photos, tmp_path, vit, rate, idle):
    method = train(photos, tmp_path, vit, "RAMT", OPTIM__LR=rate).model.method
    assert ("hardly a weight can get masked" in (tmp_path / "log.txt").read_text()) == idle
    assert all((scores > 0.005).all() for scores in method.scores) == idle
