"""Tuned towers, against open_clip's own model with the deltas merged into its weights."""

import pytest
import torch
from torch.func import functional_call
from torch.nn import functional as F

from idapl import IdaplError
from idapl.backbone.block import Block
from idapl.backbone.clip import load_clip
from idapl.backbone.description import Capability, describe_backbone
from idapl.backbone.tuning import LowRank, Tuned
from idapl.engine.models.state import seeded
from tests.backbone import families
from tests.backbone.families import OWN_TEXT, oracle
from tests.backbone.test_methods import built

CPU, LABELS = torch.device("cpu"), torch.tensor([2, 0])


def disturbed(backbone, **more):
    method = built("CLIPLoRA", backbone, **more)
    with seeded(0, CPU):
        for parameter in method.parameters():
            parameter.data.normal_(std=0.1)
        return method, torch.randn(2, 3, 32, 32)


def gradients(method, loss):
    return torch.autograd.grad(loss, list(method.parameters()))


@pytest.mark.parametrize("family", ["clip", "siglip", "worldwide"])
def test_deltas_act_as_changed_weights_would(saved, family):
    (method, pixels), (model, tokenizer) = disturbed(saved(family)), oracle(saved(family))
    merged, depths = {}, {"image": 0, "text": 0}
    for name, weight in model.named_parameters():
        if name.endswith(("attn.in_proj_weight", "attn.qkv.weight")):
            tower = "image" if name.startswith("visual") else "text"
            deltas, depth = getattr(method, tower), depths[tower]
            merged[name] = weight + (deltas.up[depth] @ deltas.down[depth]).flatten(0, 1) / 2**0.5
            depths[tower] += 1
    tokens = tokenizer([f"a photo of a {category.text}." for category in method.classes])
    images, texts, scale, *_ = functional_call(model, merged, (pixels, tokens))
    expected = scale * images @ texts.T
    scores = method.scorer(method.classes)(method.encoder(training=False)(pixels))
    torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)
    ours = gradients(method, method.losses(pixels, LABELS)["image"])
    theirs = gradients(method, F.cross_entropy(expected, LABELS))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("extra", [{"ls_init_value": 0.5}, {"qk_norm": True}, {"scale_fc": True}])
def test_text_blocks_that_are_not_ours_are_told_from_the_configuration(
    tmp_path, monkeypatch, extra
):
    plain = OWN_TEXT["clip"]
    monkeypatch.setitem(families.FAMILIES, "odd", plain | {"text_cfg": plain["text_cfg"] | extra})
    backbone = families.save("odd", tmp_path)
    assert not isinstance(load_clip(backbone).text.blocks[0], Block)
    assert Capability.TUNED_TOWERS not in describe_backbone(backbone).capabilities


def test_an_impossible_backbone_is_refused_before_its_weights_are_read(monkeypatch):
    monkeypatch.delattr("idapl.backbone.clip.read_weights")
    with pytest.raises(IdaplError, match="CLIPLoRA needs towers that can be tuned.*ViT-B/16"):
        built("CLIPLoRA", "RN50x4")


def test_query_key_and_value_drop_inputs_independently():
    deltas = LowRank(torch.ones(1, 3, 1, 1), torch.ones(1, 3, 1, 1), dropout=0.25)
    with seeded(0, CPU):
        kept = deltas(torch.ones(20_000, 1), 0).detach()
    assert kept.unique().tolist() == pytest.approx([0, 4 / 3])
    assert kept.mean(0).tolist() == pytest.approx([1] * 3, abs=0.02)
    torch.testing.assert_close(kept.T.corrcoef(), torch.eye(3), atol=0.03, rtol=0)


def test_recomputed_passes_drop_what_the_first_ones_did(saved, monkeypatch):
    method, pixels = disturbed(saved("clip"))
    found = []
    for seed, kept in ((0, 2), (0, 0), (1, 2)):
        monkeypatch.setattr("idapl.backbone.text.KEPT_PASSES", kept)
        with seeded(seed, CPU):
            found.append(gradients(method, method.train().losses(pixels, LABELS)["image"]))
    assert all(map(torch.equal, found[0], found[1]))
    assert not any(map(torch.equal, found[0], found[2]))


def test_scoring_drops_nothing_and_follows_no_later_step(saved):
    method, pixels = disturbed(saved("clip"))
    expected = method.scorer(method.classes)(method.encoder(training=False)(pixels))
    encoder, scorer = method.train().encoder(training=False), method.scorer(method.classes)
    method.image.up.data += 1
    assert scorer(encoder.train()(pixels)).equal(expected)
    assert method.encoder(training=False).kind != encoder.kind
    assert Tuned(method.clip, encoder.down, encoder.up).kind == encoder.kind
