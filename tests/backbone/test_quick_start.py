"""The usual backbones start without open_clip's package, and are still open_clip's models."""

import dataclasses
import subprocess
import sys

import open_clip
import pytest
import torch
from open_clip.model import _build_text_tower, _build_vision_tower
from torch import nn

from idapl import IdaplError
from idapl.backbone import catalogue, skeletons, state
from idapl.backbone.clip import Clip
from idapl.backbone.sources import find_source
from idapl.backbone.tokenizer import load_tokenizer
from idapl.support.store import entries, facts
from tests.backbone import families
from tests.support import REPO, train

CONFIGURATIONS = {model: open_clip.get_model_config(model) for model in open_clip.list_models()}


def test_the_catalogue_is_open_clips():
    assert {model: catalogue.configuration(model) for model in catalogue.models()} == CONFIGURATIONS
    assert catalogue.part("pretrained").list_pretrained() == open_clip.list_pretrained()
    defaults = dataclasses.asdict(open_clip.CLIPVisionCfg())
    assert skeletons.VIT_DEFAULTS.items() <= defaults.items()


def anatomy(tower):
    """All that our towers read of one: shapes, and each norm, activation and count of heads."""
    found = {name: tensor.shape for name, tensor in tower.state_dict().items()}
    for name, module in tower.named_modules(remove_duplicate=False):
        if isinstance(module, nn.LayerNorm):
            found[name] = module.eps
        elif name.endswith((".gelu", ".act")):
            found[name] = type(module).__name__, getattr(module, "approximate", None)
        elif name.endswith((".attn", ".attn_pool")):
            found[name] = module.num_heads
    if hasattr(tower, "token_embedding"):
        found["causal"] = tower.attn_mask is not None
        found |= {key: getattr(tower, key) for key in ("pool_type", "pad_id", "use_pad_mask")}
    return found


@pytest.mark.parametrize(
    ("part", "has", "ours", "theirs"),
    [
        ("vision_cfg", skeletons.has_image_skeleton, skeletons.image_skeleton, _build_vision_tower),
        ("text_cfg", skeletons.has_text_skeleton, skeletons.text_skeleton, _build_text_tower),
    ],
    ids=["image", "text"],
)
def test_every_skeleton_has_the_anatomy_of_open_clips_tower(part, has, ours, theirs):
    having = {m: c for m, c in CONFIGURATIONS.items() if "vision_cfg" in c and has(c)}
    assert {"ViT-B-16-quickgelu", "ViT-L-14", "ViT-B-16-SigLIP2"} <= having.keys()
    distinct = {repr((c["embed_dim"], c[part], c.get("quick_gelu"))): c for c in having.values()}
    for config in distinct.values():
        with torch.device("meta"):
            tower = theirs(config["embed_dim"], config[part], config.get("quick_gelu", False))
            assert anatomy(ours(config)) == anatomy(tower)


def test_predicting_imports_no_slow_library(photos, tmp_path, vit):
    train(photos, tmp_path / "run", vit, "IDAPLHead")
    program = f"""
import sys, idapl
model = idapl.load({str(tmp_path / "run")!r})
assert model.predict({str(photos)!r}) and model.predict({str(photos)!r}, ["cat", "dog"])
print(*sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=REPO, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    slow = {"open_clip", "timm", "torchvision", "transformers", "torch._dynamo", "sklearn", "scipy"}
    assert not slow & set(run.stdout.split())


def test_stored_tokens_spare_reading_the_tokenizer(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "SETTLED_NS", 0)
    (folder := tmp_path / "model").mkdir()
    source = find_source(families.save("siglip", folder))
    first = load_tokenizer(source)
    pieces = first.encode("A red fox.")
    monkeypatch.setattr("idapl.backbone.tokenizer.read_text", lambda _: "unread")
    again = load_tokenizer(source)
    assert (again.encode("A red fox."), again.end, again.pad) == (pieces, first.end, first.pad)
    with pytest.raises(IdaplError, match="not a readable tokenizer"):
        again.encode("a yak")


def test_weights_are_hashed_again_only_if_their_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "SETTLED_NS", 0)
    hashed, original = [], state._hash
    monkeypatch.setattr(state, "_hash", lambda tensor: hashed.append(1) or original(tensor))

    def started():
        hashed.clear()
        facts._entries.cache_clear()
        entries._packs_in.cache_clear()
        clip = Clip(backbone, "cpu", "fp32")
        return clip.fingerprint, clip.image_fingerprint, bool(hashed)

    (folder := tmp_path / "model").mkdir()
    backbone = families.save("clip", folder)
    *first, was_hashed = started()
    assert (was_hashed, started()) == (True, (*first, False))
    file = folder / "open_clip_model.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\x3f")
    assert not set(first) & set(started())
