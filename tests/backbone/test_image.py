"""Image towers against open_clip's, and the ways to name a backbone."""

import json
import os
import pickle
import zipfile

import open_clip
import pytest
import safetensors.torch
import torch

from idapl import IdaplError
from idapl.backbone.clip import load_clip
from idapl.backbone.image import CELLS, POOLED, POOLED_UNPLACED
from idapl.support.torch_archives import read_archive
from tests.support import TINY_RESNET, TINY_VIT, random_clip


def pixels(side, count=3):
    return torch.randn(count, 3, side, side, generator=torch.Generator().manual_seed(0))


def save(folder, architecture):
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": architecture}))
    model = random_clip(architecture)
    safetensors.torch.save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return model


@pytest.mark.parametrize(
    "architecture",
    [
        TINY_VIT,
        TINY_VIT | {"quick_gelu": False},
        TINY_RESNET,
        TINY_VIT | {"vision_cfg": TINY_VIT["vision_cfg"] | {"pool_type": "avg"}},
        TINY_VIT | {"vision_cfg": {"timm_model_name": "test_convnext", "image_size": 64}},
    ],
    ids=["quickgelu", "gelu", "resnet", "average pool", "timm"],
)
def test_features_equal_open_clips(tmp_path, architecture):
    model, x = save(tmp_path, architecture), pixels(architecture["vision_cfg"]["image_size"])
    clip = load_clip(str(tmp_path))
    torch.testing.assert_close(clip.image(x), model.encode_image(x), atol=1e-4, rtol=0)
    text = clip.text.encode([clip.text.sentence("a yak")])
    torch.testing.assert_close(
        text, model.encode_text(open_clip.tokenize("a yak")), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", ["ViT-B/32", "RN50"])
def test_openais_names_give_openais_models(name):
    model = open_clip.create_model(f"{name.replace('/', '-')}-quickgelu", "openai").eval()
    x = pixels(224, 1)
    torch.testing.assert_close(load_clip(name).image(x), model.encode_image(x), atol=1e-4, rtol=0)


def test_the_openai_tag_brings_quickgelu_whatever_the_architecture_says():
    assert load_clip("ViT-B-32:openai").fingerprint == load_clip("ViT-B/32").fingerprint


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_lower_precisions_stay_close(vit, precision):
    exact, rough = (load_clip(vit, "cpu", p).image(pixels(32)) for p in ("fp32", precision))
    assert rough.dtype == torch.float32
    assert not rough.equal(exact)
    assert torch.cosine_similarity(exact, rough).min() > 0.999


def test_resnet_dense_features(resnet):
    visual, x, seen = random_clip(TINY_RESNET).visual, pixels(64), []
    visual.layer4.register_forward_hook(lambda *call: seen.append(call[2]))
    dense, pool = load_clip(resnet).image.dense(x), visual.attnpool
    torch.testing.assert_close(dense[:, POOLED], visual(x), atol=1e-4, rtol=0)
    cells = pool.c_proj(pool.v_proj(seen[0].flatten(2).transpose(1, 2)))
    torch.testing.assert_close(dense[:, CELLS], cells, atol=1e-4, rtol=0)
    pool.positional_embedding.zero_()
    torch.testing.assert_close(dense[:, POOLED_UNPLACED], visual(x), atol=1e-4, rtol=0)
    assert load_clip(resnet).image.dense(pixels(128)).shape == (3, 2 + 16, 48)


def test_vit_dense_features(vit):
    visual, x, seen = random_clip(TINY_VIT).visual, pixels(32), []
    last = visual.transformer.resblocks[-1]
    last.register_forward_pre_hook(lambda *call: seen.append(call[1][0]))
    dense = load_clip(vit).image.dense(x)
    torch.testing.assert_close(dense[:, POOLED], visual(x), atol=1e-4, rtol=0)
    alone = torch.eye(17, dtype=torch.bool)
    cells = visual.ln_post(last.attn(last.ln_1(seen[0]), attn_mask=alone)[:, 1:]) @ visual.proj
    torch.testing.assert_close(dense[:, CELLS], cells, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("architecture", "fixture"), [(TINY_VIT, "vit"), (TINY_RESNET, "resnet")])
def test_a_torchscript_file_in_openais_layout(tmp_path, request, architecture, fixture):
    model = random_clip(architecture)
    inputs = pixels(architecture["vision_cfg"]["image_size"]), open_clip.tokenize("a")
    torch.jit.trace(model, inputs, check_trace=False).save(tmp_path / "clip.pt")
    ours, expected = (
        load_clip(str(tmp_path / "clip.pt")),
        load_clip(request.getfixturevalue(fixture)),
    )
    assert ours.fingerprint == expected.fingerprint
    assert ours.image(inputs[0]).equal(expected.image(inputs[0]))


def test_bare_weights_need_their_architecture_named(vit):
    with pytest.raises(IdaplError, match="activation are unknown"):
        load_clip(f"{vit}/open_clip_model.safetensors")
    with pytest.raises(IdaplError, match="do not fit"):
        load_clip(f"ViT-B-32:gelu:{vit}/open_clip_model.safetensors")


def test_a_misspelt_backbone_gets_the_nearest_name():
    with pytest.raises(IdaplError, match="ViT-B/16"):
        load_clip("vit-b16")


def test_reading_an_archive_calls_nothing_that_it_names(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with zipfile.ZipFile(tmp_path / "trap.pt", "w") as archive:
        archive.writestr("trap/data.pkl", pickle.dumps({"a": Trap(), "b": {"c": 1}}))
    assert read_archive(tmp_path / "trap.pt") == {"b.c": 1}
    assert not (tmp_path / "sprung").exists()
