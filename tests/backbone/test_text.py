"""The packed text tower against open_clip's padded forward pass."""

import functools

import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from idapl.backbone import packing, text
from idapl.backbone.clip import load_clip
from idapl.backbone.packing import slot
from tests.support import TINY_VIT, method_on, padded_features, random_clip

START, END = 49406, 49407
oracle = functools.cache(lambda: random_clip(TINY_VIT))
names = st.lists(
    st.text("abcdefgh xyz019-é猫", min_size=1, max_size=14).map(str.strip).filter(bool),
    min_size=1,
    max_size=30,
    unique_by=lambda name: " ".join(name.split()),
)


def assert_same_values_and_gradients(ours, theirs, parameters):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    weights = torch.randn(ours.shape, generator=torch.Generator().manual_seed(0))
    gradients = [torch.autograd.grad((f * weights).sum(), parameters) for f in (ours, theirs)]
    for mine, expected in zip(*gradients, strict=True):
        assert expected.abs().max() > 0
        torch.testing.assert_close(mine, expected, atol=1e-4 * max(1, expected.abs().max()), rtol=0)


def check_coop(backbone, model, names, length, position, class_specific, **more):
    method = method_on(
        "CoOpIDAPL",
        backbone,
        names,
        TRAINER__COOP__CTX_INIT="",
        TRAINER__COOP__N_CTX=length,
        TRAINER__COOP__CLASS_TOKEN_POSITION=position,
        TRAINER__COOP__CSC=class_specific,
        **more,
    )
    words, embedded = model.token_embedding.weight, []
    residuals = method.residuals.split([len(method.clip.text.tokenize(name)) for name in names])
    for label, name in enumerate(names):
        ctx = method.ctx[label] if class_specific else method.ctx
        tokens = open_clip.tokenize(f"{name}.")[0]
        tokens, count = tokens[: tokens.argmax() + 1], len(residuals[label])
        refined = 0.9 * words[tokens[1 : 1 + count]] + 0.1 * residuals[label]
        cut = {"front": 0, "middle": length // 2, "end": length}[position]
        parts = words[tokens[:1]], ctx[:cut], refined, ctx[cut:], words[tokens[1 + count :]]
        embedded.append(torch.cat(parts))
    expected = F.normalize(padded_features(model, embedded), dim=-1)
    ours = method.class_features(method.classes)
    assert_same_values_and_gradients(ours, expected, [method.ctx, method.residuals])


@given(names, st.integers(1, 16), st.sampled_from(["front", "middle", "end"]), st.booleans())
def test_prompts_equal_the_padded_pass(vit, names, length, position, class_specific):
    check_coop(vit, oracle(), names, length, position, class_specific)


@pytest.mark.parametrize("position", ["middle", "end"])
def test_prompts_equal_the_padded_pass_on_real_weights(position):
    model = open_clip.create_model("ViT-B-16-quickgelu", "openai").eval().requires_grad_(False)
    names = ["Sea or Lake", "2012 Acura RL Sedan", "yak", "A340-200 (long)"]
    check_coop("ViT-B/16", model, names, 4, position, False, INPUT__SIZE=(224, 224))


@pytest.mark.parametrize("pass_tokens", [2048, 100])
def test_several_prompts_and_deep_prompts_in_any_number_of_passes(vit, monkeypatch, pass_tokens):
    for module in (packing, text):
        monkeypatch.setattr(module, "PASS_TOKENS", pass_tokens)
    tower, generator = load_clip(vit).text, torch.Generator().manual_seed(1)
    learned = (0.02 * torch.randn(3, 2, 128, generator=generator)).requires_grad_()
    deep = [(0.02 * torch.randn(2, 128, generator=generator)).requires_grad_() for _ in range(2)]
    tails = [[*range(300, 301 + n % 7), 400 + n, END] for n in range(45)]
    packed = tower.pack([[START, slot(0), slot(1), *tail] for tail in tails])
    assert (len(packed.passes) > 1) == (pass_tokens == 100)
    expected = [
        padded_features(
            oracle(), [torch.cat([tower.words[[START]], ctx, tower.words[t]]) for t in tails], deep
        )
        for ctx in learned
    ]
    assert_same_values_and_gradients(
        tower(packed, learned, deep), torch.stack(expected), [learned, *deep]
    )


def test_activations_kept_for_backward_do_not_grow_with_the_classes(vit, monkeypatch):
    monkeypatch.setattr(packing, "PASS_TOKENS", 200)
    tower = load_clip(vit).text

    def kept(classes):
        sizes = []
        packed = tower.pack([[START, slot(0), 300 + n, 269, END] for n in range(classes)])
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            tower(packed, torch.zeros(1, 128, requires_grad=True))
        return sum(sizes)

    assert kept(3000) < 1.5 * kept(300)


@given(st.lists(st.text("abc de!,", max_size=200), min_size=1, max_size=12))
def test_sentences_and_token_states_equal_the_padded_pass(vit, sentences):
    tower, model, ids = load_clip(vit).text, oracle(), open_clip.tokenize(sentences)
    tokens = [tower.sentence(sentence) for sentence in sentences]
    torch.testing.assert_close(tower.encode(tokens), model.encode_text(ids), atol=1e-4, rtol=0)
    x = model.token_embedding(ids) + model.positional_embedding
    every = model.ln_final(model.transformer(x, attn_mask=model.attn_mask)) @ model.text_projection
    expected = torch.cat([row[: len(t)] for row, t in zip(every, tokens, strict=True)])
    ours = tower.states(tokens) @ model.text_projection
    torch.testing.assert_close(ours, F.normalize(expected, dim=-1), atol=1e-4, rtol=0)


def test_packing_wastes_few_tokens(vit):
    texts = [[START, 1, 2, 3, 4, *range(10 + n, 11 + n + n % 9), END] for n in range(500)]
    computed = sum(rows.tokens.numel() for rows in load_clip(vit).text.pack(texts).passes)
    assert computed < 1.1 * sum(len(text) - 5 for text in texts)
