"""Every family of tower against open_clip's own forward pass."""

import copy
import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from idapl.backbone import packing, text
from idapl.backbone.block import Block
from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Dense
from idapl.backbone.image import CELLS, POOLED, SiglipTransformer
from idapl.backbone.linear import FrozenLinear
from idapl.backbone.packing import slot
from tests.backbone import families
from tests.backbone.families import FAMILIES, OWN_TEXT
from tests.backbone.test_text import assert_same_values_and_gradients

oracle = functools.cache(families.oracle)
ours = functools.cache(lambda backbone, precision="fp32": Clip(backbone, "cpu", precision))
# "!" is CLIP's token 0, which towers with a mask take for padding. The last text is cut.
TEXTS = ["a photo of a red fox.", "A Photo of_the Sea-Lion", "yak ! é猫 (B-52)", "yak " * 90]
TOKENIZERS = ["clip", "siglip", "clipa", "clips", "worldwide", "roberta"]


def pixels(clip):
    side = clip.description.image_size
    return torch.randn(3, 3, side, side, generator=torch.Generator().manual_seed(0))


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_zero_shot_equals_open_clips(saved, family):
    clip, (model, tokenizer) = ours(saved(family)), oracle(saved(family))
    x, tokens = pixels(clip), tokenizer(TEXTS)
    images, texts = clip.image(x), clip.text.encode([clip.text.sentence(t) for t in TEXTS])
    close(images, model.encode_image(x, normalize=False))
    close(texts, model.encode_text(tokens, normalize=False))
    logits = clip.logit_scale * F.normalize(images) @ F.normalize(texts).T + clip.logit_bias
    cosines = model.encode_image(x, normalize=True) @ model.encode_text(tokens, normalize=True).T
    expected = model.logit_scale.exp() * cosines + (model.logit_bias or 0)
    close(logits, expected)
    close(logits.softmax(1), expected.softmax(1))


@pytest.mark.parametrize("family", TOKENIZERS)
@given(sentence=st.text("ab Yak_fox!.-,é猫\n&;", max_size=120))
def test_tokens_equal_open_clips(saved, family, sentence):
    tower, (_, tokenizer) = ours(saved(family)).text, oracle(saved(family))
    assert tower.tokenizer.padded(tower.sentence(sentence)) == tokenizer([sentence])[0].tolist()


@pytest.mark.parametrize("family", TOKENIZERS)
@given(words=st.lists(st.sampled_from(["yak", "Fox", "zebras", "a", "sea lion"]), max_size=60))
def test_the_readable_part_is_the_most_words_that_are_read_whole(saved, family, words):
    tower, words = ours(saved(family)).text, " ".join(words).split()

    def read_whole(count):
        part = " ".join(words[:count])
        return tower.sentence(part) == [*tower.start, *tower.tokenize(part), *tower.end]

    most = max(filter(read_whole, range(len(words) + 1)))
    assert tower.readable(" ".join(words)) == " ".join(words[:most])


def forward_with(model, tokens, vectors, start):
    """open_clip's forward pass, with `vectors` in place of the words from `start` on."""

    def replace(_module, _inputs, x):
        placed = vectors.expand(len(x), -1, -1)
        return torch.cat([x[:, :start], placed, x[:, start + len(vectors) :]], dim=1)

    with getattr(model, "text", model).token_embedding.register_forward_hook(replace):
        return model.encode_text(tokens, normalize=False)


@pytest.mark.parametrize("pass_tokens", [2048, 20])
@pytest.mark.parametrize("family", OWN_TEXT)
def test_learned_prompts_and_their_gradients(saved, monkeypatch, family, pass_tokens):
    for module in (packing, text):
        monkeypatch.setattr(module, "PASS_TOKENS", pass_tokens)
    tower, (model, tokenizer) = ours(saved(family)).text, oracle(saved(family))
    names = ["yak", "red fox.", "sea lion ! of the sea", "b52"]
    noise = torch.randn(2, 3, 2, tower.width, generator=torch.Generator().manual_seed(0))
    learned = (0.02 * noise).requires_grad_()
    pieces = [[slot(0), slot(1), *tower.tokenize(name, continued=True)] for name in names]
    features = tower(tower.pack([tower.prompt(each, "") for each in pieces]), learned)
    tokens = tokenizer([f"the photo {name}" for name in names])
    expected = [forward_with(model, tokens, ctx, len(tower.start)) for ctx in learned.flatten(0, 1)]
    assert_same_values_and_gradients(
        features, torch.stack(expected).unflatten(0, (2, 3)), [learned]
    )


@pytest.mark.parametrize("family", OWN_TEXT)
def test_token_states_end_with_the_texts_feature(saved, family):
    tower, (model, tokenizer) = ours(saved(family)).text, oracle(saved(family))
    source, seen = getattr(model, "text", model), []
    last = getattr(source, "transformer", source).resblocks[-1]
    with last.register_forward_hook(lambda *call: seen.append(call[2])):
        pooled = model.encode_text(tokenizer(TEXTS), normalize=True)
    every, project = source.ln_final(seen[0]), source.text_projection
    if project is not None:
        every = project(every) if callable(project) else every @ project
    sentences = [tower.sentence(each) for each in TEXTS]
    features = tower.states(sentences) @ tower.state_projection.T
    for i, own in enumerate(features.split([len(each) for each in sentences])):
        close(own[:-1], F.normalize(every[i, : len(own) - 1]))
        close(own[-1], pooled[i])


def test_a_padded_towers_memory_does_not_grow_with_the_classes(saved):
    tower = ours(saved("siglip")).text

    def kept(classes):
        sizes, packed = [], tower.pack([tower.prompt([slot(0), 9 + n], "") for n in range(classes)])
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            tower(packed, torch.zeros(1, tower.width, requires_grad=True))
        return sum(sizes)

    assert kept(320) < 1.1 * kept(64)


@pytest.mark.parametrize("family", ["clip", "worldwide", "coca"])
def test_causal_towers_compute_no_padding(saved, family):
    tower = ours(saved(family)).text
    prompts = [tower.prompt([slot(0), slot(1), slot(2), 9 + n], "") for n in range(100)]
    assert tower.pack(prompts).size < 450  # CoCa reads a padding token and its class token too


# Where each tower mixes its cells for the last time, and how many other tokens precede them there.
LAST_MIXING = {
    "siglip": ("trunk.attn_pool", 0),
    "naflex": ("trunk.attn_pool", 0),
    "perception": ("trunk.attn_pool", 1),
    "coca": ("attn_pool", 1),
    "cascade": ("attn_pool", 1),
    "eva": ("trunk.blocks.1", 1),
    "hybrid": ("trunk.blocks.1", 1),
    "clips": ("transformer.resblocks.1", 1),
    "convnext": ("trunk.head", 0),
    "mobileclip": ("trunk.head", 0),
}
AVERAGED_AFTER = {
    "clipa": ("transformer", 1),
    "mammut": ("transformer", 1),
    "vitamin": ("trunk.norm", 0),
}


@pytest.mark.parametrize("family", LAST_MIXING | AVERAGED_AFTER)
def test_a_region_is_the_feature_of_an_image_made_of_that_cell(saved, family):
    clip, (model, _) = ours(saved(family)), oracle(saved(family))
    name, before = (LAST_MIXING | AVERAGED_AFTER)[family]
    module, x = model.visual.get_submodule(name), pixels(clip)
    dense = clip.image.dense(x)
    close(dense[:, POOLED], model.encode_image(x, normalize=False))

    def everywhere(cell, states):
        if states.ndim == 4:
            return states.flatten(2)[:, :, cell, None, None].expand_as(states)
        return states[:, before + cell, None].expand_as(states)

    for cell in range(dense[:, CELLS].shape[1]):
        spread = functools.partial(everywhere, cell)
        if family in LAST_MIXING:
            hook = module.register_forward_pre_hook(lambda _, inputs, f=spread: f(inputs[0]))
        else:
            hook = module.register_forward_hook(lambda *call, f=spread: f(call[2]))
        with hook:
            close(dense[:, CELLS][:, cell], model.encode_image(x, normalize=False))
    assert cell in (3, 15)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_lower_precision_takes_effect_and_stays_close(saved, family):
    def outputs(clip):
        texts = clip.text.encode([clip.text.sentence(each) for each in TEXTS])
        return clip.image(pixels(clip)), clip.image.dense(pixels(clip)), texts

    exact, rough = (outputs(ours(saved(family), precision)) for precision in ("fp32", "bf16"))
    for fine, coarse in zip(exact, rough, strict=True):
        assert coarse.dtype == torch.float32
        assert not coarse.equal(fine)
        assert torch.cosine_similarity(fine, coarse, dim=-1).min() > 0.99


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["siglip", "eva", "convnext", "coca"])
def test_a_copy_of_a_tower_returns_to_fp32_and_exports(saved, family):
    exact, rough = ours(saved(family)), ours(saved(family), "bf16")
    module, x = copy.deepcopy(Dense(rough)).float(), pixels(exact)
    for layer in module.modules():
        if isinstance(layer, FrozenLinear):
            layer.portable = True
    exported = torch.export.export(module, (x,)).module()
    close(exported(x), module(x))
    assert not module(x).equal(Dense(rough)(x))
    assert torch.cosine_similarity(module(x), Dense(exact)(x), dim=-1).min() > 0.999


def test_siglip_has_the_fast_blocks_and_takes_other_sizes(saved):
    clip = ours(saved("siglip"))
    assert isinstance(clip.image, SiglipTransformer)
    assert all(isinstance(block, Block) for block in (*clip.image.blocks, *clip.text.blocks))
    assert clip.description.resizable
    assert clip.image.dense(torch.zeros(1, 3, 64, 64)).shape == (1, 2 + 64, 48)
