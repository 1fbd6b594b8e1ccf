"""The IDAPL mechanism against the paper's equations, written out."""

import dataclasses

import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from idapl import IdaplError
from idapl.categories import Category
from tests.support import NAMES, TINY_VIT, examples, method_on, quick, random_clip

SENTENCES = [("A fox is red.", "It has a bushy tail.", "It is sly."), (), ("A yak is shaggy.",)]
DESCRIBED = [
    dataclasses.replace(Category.named(name), descriptions=sentences)
    for name, sentences in zip(NAMES, SENTENCES, strict=True)
]


def batch(method):
    shape = (4, 48) if method.encoder(True).storable else (4, 3, 32, 32)
    inputs = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return F.normalize(inputs, dim=1), torch.tensor([0, 1, 2, 0])


@pytest.mark.parametrize("name", ["CoOpIDAPL", "MaPLeIDAPL"])
def test_losses_are_the_papers(vit, name):
    method, model = method_on(name, vit, DESCRIBED), random_clip(TINY_VIT)
    method.before_training(examples())
    losses, texts = method.losses(*batch(method)), method.class_features(DESCRIBED)
    distances = [
        (texts[label] - model.encode_text(open_clip.tokenize(sentence), normalize=True))
        .square()
        .sum()
        for label, sentences in enumerate(SENTENCES)
        for sentence in sentences
    ]
    torch.testing.assert_close(losses["description"], torch.stack(distances).mean())

    tokens = [open_clip.tokenize(c.text)[0] for c in DESCRIBED]
    originals = [model.token_embedding(ids[1 : ids.argmax()]) for ids in tokens]
    residuals = method.residuals.split([len(original) for original in originals])
    names = [(0.9 * c + 0.1 * r).mean(0) for c, r in zip(originals, residuals, strict=True)]
    outputs = method.discriminator(torch.stack([method.ctx.mean(0)] * 3 + names)).sigmoid()[:, 0]
    expected = 5 * F.binary_cross_entropy(outputs, torch.tensor([0.0, 0, 0, 1, 1, 1]))
    torch.testing.assert_close(losses["discriminator"], expected)
    for parameter in (method.ctx, method.residuals):  # cooperative: no gradient is reversed
        ours, theirs = (
            torch.autograd.grad(loss, parameter, retain_graph=True)
            for loss in (losses["discriminator"], expected)
        )
        torch.testing.assert_close(ours, theirs)


def test_with_every_part_off_it_is_coop(vit):
    off = {
        f"TRAINER__IDAPL__{part}": False for part in ("RESIDUALS", "DESCRIPTIONS", "DISCRIMINATOR")
    }
    ours, coop = method_on("CoOpIDAPL", vit, DESCRIBED, **off), method_on("CoOp", vit)
    assert ours.state_dict().keys() == {"ctx"}
    assert ours.losses(*batch(ours)) == coop.losses(*batch(coop))


def test_the_warm_up_moves_the_discriminator_alone(vit):
    cold, warm = (method_on("CoOpIDAPL", vit, TRAINER__IDAPL__WARMUP_STEPS=n) for n in (0, 100))
    cold.before_training(examples())
    warm.before_training(examples())
    assert all(tensor.equal(warm.learned()[key]) for key, tensor in cold.learned().items())
    before, after = (method.losses(*batch(method))["discriminator"] for method in (cold, warm))
    assert after < before / 2


@given(st.permutations([*NAMES, "gnu", "arctic hare"]), st.integers(1, 5))
def test_each_class_is_seen_or_unseen_by_itself(vit, names, count):
    ours, coop = method_on("CoOpIDAPL", vit), method_on("CoOp", vit)
    mixed = ours.class_features([Category.named(name) for name in names[:count]])
    for name, feature in zip(names, mixed, strict=False):
        source = ours if name in NAMES else coop  # unseen: the original, unscaled name
        torch.testing.assert_close(feature, source.class_features([Category.named(name)])[0])


def test_a_namesake_from_another_data_set_gets_no_residual(vit):
    trained = [Category("A", name, name) for name in NAMES]
    ours, coop = method_on("CoOpIDAPL", vit, trained), method_on("CoOp", vit)
    namesake = [Category("B", "yak", "yak")]
    torch.testing.assert_close(ours.class_features(namesake), coop.class_features(namesake))
    assert not ours.class_features(trained[2:]).allclose(coop.class_features(namesake), atol=1e-3)


def test_maple_starts_from_a_photo_and_keeps_of_a(vit):
    method = method_on("MaPLe", vit, TRAINER__MAPLE__PROMPT_DEPTH=1)
    expected = random_clip(TINY_VIT).encode_text(open_clip.tokenize("a photo of a yak."), True)
    assert method.ctx.shape == (2, 128)
    torch.testing.assert_close(method.class_features(method.classes)[2:], expected)


def test_cnop_starts_as_zero_shot_and_learns_names_only(vit):
    method, zero_shot = method_on("CnOp", vit), method_on("ZeroshotCLIP", vit)
    torch.testing.assert_close(*(m.class_features(m.classes) for m in (method, zero_shot)))
    assert [name for name, p in method.named_parameters() if p.requires_grad] == ["vectors"]


def test_a_class_specific_context_has_nothing_for_an_unseen_class(vit):
    with pytest.raises(IdaplError, match="none for 'gnu'"):
        method_on("CoOp", vit, TRAINER__COOP__CSC=True).scorer([Category.named("gnu")])


@pytest.mark.parametrize("name", ["MaPLe", "MaPLeIDAPL", "PromptSRC"])
def test_impossible_pairs_are_refused(vit, resnet, name):
    with pytest.raises(IdaplError, match="a plain ViT"):
        method_on(name, resnet)
    with pytest.raises(IdaplError, match="depth 9 exceeds"):
        method_on(name, vit, **{key: 9 for key in quick(vit, name) if "DEPTH" in key})


def test_promptsrc_ends_with_its_gaussian_average(vit):
    method = method_on("PromptSRC", vit, TRAINER__PROMPTSRC__GPA_MEAN=2.5)
    for epoch in (1, 2, 3):
        for parameter in method.parameters():
            parameter.data.fill_(epoch)
        method.after_epoch(epoch)
    method.after_training()
    weights = torch.tensor([-1.125, -0.125, -0.125]).exp()
    expected = weights @ torch.tensor([1.0, 2, 3]) / weights.sum()
    assert all(parameter.allclose(expected) for parameter in method.parameters())
