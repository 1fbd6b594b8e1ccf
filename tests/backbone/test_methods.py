"""The methods that learn text prompts, on each family whose text tower is open_clip's own."""

import re
import shutil

import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

from idapl import IdaplError
from idapl.backbone.description import describe_backbone
from idapl.backbone.text import TokenStates
from idapl.categories import Category
from tests.backbone.families import OTHER_TEXT, OWN_TEXT, oracle
from tests.support import NAMES, examples, method_on, train


def built(name, backbone, classes=NAMES, **more):
    side = describe_backbone(backbone).image_size
    return method_on(name, backbone, classes, INPUT__SIZE=(side, side), **more)


def batch(method, captions):
    """One example of each class."""
    if captions:
        tower = method.clip.text
        texts = [tower.sentence(f"the {category.text} of the sea") for category in method.classes]
        inputs = TokenStates(tower.states(texts), torch.tensor([len(text) for text in texts]))
    else:
        side, generator = method.clip.description.image_size, torch.Generator().manual_seed(0)
        inputs = method.encoder(training=True)(torch.randn(3, 3, side, side, generator=generator))
    return inputs, torch.ones(3, 3).tril() if method.multi_label else torch.arange(3)


@pytest.mark.parametrize(
    "name", ["CoOp", "CoCoOp", "CoOpIDAPL", "IDAPLPlus", "TaIDPT", "TaIDPT on captions"]
)
@pytest.mark.parametrize("family", OWN_TEXT)
def test_a_step_lowers_the_loss(saved, family, name):
    method = built(name.split()[0], saved(family))
    inputs, targets = batch(method, captions="captions" in name)
    before = sum(method.losses(inputs, targets).values())
    before.backward()
    with torch.no_grad():
        method.ctx -= 1e-3 * method.ctx.grad / method.ctx.grad.norm()
        assert sum(method.losses(inputs, targets).values()) < before
        with torch.no_grad():
            method.fit(examples((inputs, targets), [(inputs, targets)]))
        scores = method.scorer([*method.classes, Category.named("gnu")])(inputs)
    assert scores.shape == (3, 4)
    assert scores.isfinite().all()


@pytest.mark.parametrize("family", OWN_TEXT)
def test_an_untrained_context_scores_as_its_words(saved, family):
    method, (model, tokenizer) = built("CoOp", saved(family)), oracle(saved(family))
    texts = tokenizer([f"a photo of a {category.text}." for category in method.classes])
    expected = F.normalize(model.encode_text(texts))
    torch.testing.assert_close(method.class_features(method.classes), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", OTHER_TEXT)
def test_other_text_towers_serve_frozen_features_only(saved, family):
    method = built("ZeroshotCLIP", saved(family))
    assert method.scorer(method.classes)(batch(method, captions=False)[0]).shape == (3, 3)
    with pytest.raises(IdaplError, match="CoOp needs learned text prompts.*ViT-B/16"):
        built("CoOp", saved(family))


def test_names_that_siglip_cannot_read_are_refused(saved):
    with pytest.raises(IdaplError, match=r"reads nothing of the class name '\+'"):
        built("CoOpIDAPL", saved("siglip"), ["+", "yak"])
    with pytest.raises(IdaplError, match=r"'yak\+' and 'yak-' alike"):
        built("CoOp", saved("siglip"), ["yak+", "yak-"])
    with pytest.raises(IdaplError, match="too long.*reads 64"):
        built("CoOp", saved("siglip"), ["yak " * 60, "yak"])


@pytest.mark.parametrize("name", ["CoOpIDAPL", "CoCoOp"])
def test_prompts_learn_alike_however_large_the_words_are(photos, tmp_path, vit, name):
    """Norms precede every block, so a larger residual stream computes the same function."""
    file = shutil.copytree(vit, tmp_path / "large") / "open_clip_model.safetensors"
    state = safetensors.torch.load_file(file)
    into_stream = r"(token|positional)_embedding|transformer\..*\.(out_proj|c_proj)\."
    safetensors.torch.save_file(
        {key: 32 * t if re.match(into_stream, key) else t.clone() for key, t in state.items()}, file
    )
    usual, large = (
        train(photos, tmp_path / f"run{n}", backbone, name, USE_CUDA=False).model.method
        for n, backbone in enumerate((vit, str(file.parent)))
    )
    start = method_on(name, vit).word_vectors()["context"]
    moves = usual.word_vectors()["context"] - start, large.word_vectors()["context"] / 32 - start
    assert (moves[0] - moves[1]).norm() < 0.1 * moves[0].norm()
