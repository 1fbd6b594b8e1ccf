"""The forms of a backbone's name, and what is fetched, built and hashed for each."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import open_clip
import pytest
import safetensors.torch
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from idapl import IdaplError
from idapl.backbone import state, weights
from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability, describe_backbone
from idapl.backbone.names import absolute_name, is_local, name_from_format_1, without_directories
from idapl.backbone.sources import find_source
from idapl.support.files import file_digest
from tests.support import TINY_VIT, random_clip

WEIGHTS = "open_clip_model.safetensors"


def fresh(name, precision="fp32"):
    return Clip(str(name), "cpu", precision)


@pytest.fixture
def hub(monkeypatch):
    """A stand-in for the Hub: repositories are local folders, and requests are recorded."""
    folders, requests = {}, []

    def download(repository, file):
        requests.append(file)
        if repository not in folders:
            raise LocalEntryNotFoundError("no network")
        if not (Path(folders[repository]) / file).is_file():
            raise EntryNotFoundError(file)
        return Path(folders[repository]) / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    return folders, requests


def test_every_pretrained_image_text_model_is_described_without_a_request(hub):
    for model, tag in open_clip.list_pretrained():
        config, entry = open_clip.get_model_config(model), open_clip.get_pretrained_cfg(model, tag)
        if "audio_cfg" in config:
            with pytest.raises(IdaplError, match="does not pair an image tower"):
                describe_backbone(f"{model}:{tag}")
            continue
        described = describe_backbone(f"{model}:{tag}")
        assert described.image_size == config["vision_cfg"]["image_size"]
        for key in ("mean", "std", "interpolation", "resize_mode"):
            assert getattr(described, key) == entry[key]
        prompts = "hf_model_name" not in config.get("text_cfg", {})
        assert (Capability.TEXT_PROMPTS in described.capabilities) == prompts
    assert not hub[1]


@pytest.mark.parametrize(
    "name", ["RN50", "ViT-B-16-SigLIP2:webli", "roberta-ViT-B-32:laion2b_s12b_b32k"]
)
def test_an_impossible_pair_names_what_would_work(name):
    needs = [Capability.TEXT_PROMPTS, Capability.DEEP_PROMPTS]
    with pytest.raises(IdaplError, match="MaPLe needs deep prompts.*a plain ViT.*ViT-B/16"):
        describe_backbone(name).require(needs, "MaPLe")
    describe_backbone("ViT-B/16").require(needs, "MaPLe")


def test_a_hub_name_fetches_each_file_when_it_is_needed(hub, saved):
    folders, requests = hub
    folders["org/model"] = folders["the/folder"] = saved("siglip")
    assert describe_backbone("hf-hub:org/model").resize_mode == "squash"
    assert requests == ["open_clip_config.json"]
    clip, local = fresh("hf-hub:org/model"), fresh(saved("siglip"))
    assert clip.fingerprint == local.fingerprint
    assert "tokenizer.json" not in requests
    assert clip.text.sentence("a Yak.") == local.text.sentence("a Yak.")


def test_a_hub_that_fails_is_explained(hub, tmp_path):
    hub[0]["org/other"] = tmp_path
    with pytest.raises(IdaplError, match="not an open_clip model"):
        describe_backbone("hf-hub:org/other")
    with pytest.raises(IdaplError, match="Cannot download.*local folder.*no network"):
        fresh("RN50")


def test_images_need_nothing_of_the_text_tower(saved, tmp_path):
    folder = shutil.copytree(saved("siglip"), tmp_path / "model")
    tensors = safetensors.torch.load_file(Path(saved("siglip")) / WEIGHTS)
    kept = {key: tensor for key, tensor in tensors.items() if not key.startswith("text.")}
    safetensors.torch.save_file(kept, folder / WEIGHTS)
    (folder / "tokenizer.json").write_text("damaged")
    clip, whole, pixels = fresh(folder), fresh(saved("siglip")), torch.ones(1, 3, 32, 32)
    torch.testing.assert_close(clip.image(pixels), whole.image(pixels))
    assert clip.image_fingerprint == whole.image_fingerprint
    with pytest.raises(IdaplError, match="do not fit"):
        clip.text.tokenize("yak")


def test_building_the_text_tower_leaves_random_numbers_and_gradients_alone(saved):
    clip, before = fresh(saved("coca")), torch.get_rng_state()
    with torch.inference_mode():
        tower = clip.text
    assert torch.get_rng_state().equal(before)
    learned = torch.zeros(1, tower.width, requires_grad=True)
    tower(tower.pack([tower.prompt([-1], "")]), learned).sum().backward()
    assert learned.grad.any()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_fingerprint_is_that_of_format_1_and_hashes_each_tensor_once(
    vit, monkeypatch, precision
):
    tensors = [tensor for _, tensor in sorted(random_clip(TINY_VIT).state_dict().items())]
    hashes = [hashlib.sha256(tensor.numpy().tobytes()).hexdigest() for tensor in tensors]
    hashed, original = [], state._hash
    monkeypatch.setattr(state, "_hash", lambda tensor: hashed.append(1) or original(tensor))
    clip = fresh(vit, precision)
    assert not hashed
    assert clip.image_fingerprint != clip.fingerprint
    assert clip.fingerprint == hashlib.sha256(json.dumps([True, hashes]).encode()).hexdigest()
    assert len(hashed) == len(tensors)


def test_openais_models_keep_the_fingerprints_that_saved_models_hold():
    assert fresh("RN50").fingerprint.startswith("95d33d2136fa7b93b193")


@pytest.mark.parametrize("change", [{"head_width": 32}, {"pool_type": "avg"}])
def test_the_image_fingerprint_covers_settings_that_no_tensor_shows(vit, tmp_path, change):
    folder = shutil.copytree(vit, tmp_path / "model")
    config = {"model_cfg": TINY_VIT | {"vision_cfg": TINY_VIT["vision_cfg"] | change}}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    assert fresh(folder).image_fingerprint != fresh(vit).image_fingerprint


@pytest.mark.parametrize(
    ("vision", "cause"),
    [
        ({"novelty": 1}, "cannot build.*novelty"),
        ({"timm_model_name": "no_such_trunk"}, "cannot build.*no_such_trunk"),
        ({"image_size": [32, 64]}, "must be square"),
        ({"pool_type": "none"}, "one feature"),
    ],
)
def test_a_configuration_that_cannot_work_is_explained(tmp_path, vision, cause):
    config = {"model_cfg": TINY_VIT | {"vision_cfg": TINY_VIT["vision_cfg"] | vision}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    with pytest.raises(IdaplError, match=cause):
        fresh(tmp_path)


def test_a_bare_file_takes_what_all_tags_agree_on_or_is_refused(tmp_path):
    (file := tmp_path / "tuned.pt").touch()
    with pytest.raises(IdaplError, match=f"ViT-B-32:openai:{file}.*ViT-B-32:gelu:{file}"):
        describe_backbone(f"ViT-B-32:{file}")
    with pytest.raises(IdaplError, match="preprocessing.*unknown"):  # dfn5b squashes; others crop
        describe_backbone(f"ViT-H-14-quickgelu:{file}")
    with pytest.raises(IdaplError, match="ViT-S-16:gelu:"):  # it has no tags
        describe_backbone(f"ViT-S-16:{file}")
    assert describe_backbone(f"ViT-B-16-SigLIP2:{file}").mean == (0.5, 0.5, 0.5)
    assert describe_backbone(f"ViT-L-14:laion2b_s32b_b82k:{file}").std == (0.5, 0.5, 0.5)
    for form, quick in [
        ("RN50x4", True),
        ("ViT-B-32:openai", True),
        ("ViT-B-32:quickgelu", True),
        ("ViT-B-32:laion2b_s34b_b79k", False),
        ("ViT-B-32:gelu", False),
    ]:
        source = find_source(f"{form}:{file}")
        assert (source.architecture["quick_gelu"], source.files) == (quick, (str(file),))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ViT-B-32:/a/b.pt", "ViT-B-32:gelu:/a/b.pt"),
        ("RN50x4:/a/b.pt", "RN50x4:gelu:/a/b.pt"),
        ("ViT-B-32-quickgelu:/a/b:c.pt", "ViT-B-32-quickgelu:quickgelu:/a/b:c.pt"),
        *[(same, same) for same in ("ViT-B/16", "ViT-B-32:openai", "/a/b", "RN50:gelu:/a.pt")],
    ],
)
def test_names_of_format_1_become_explicit(old, new):
    assert name_from_format_1(old) == new


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("/a/b/model/", "model"),
        ("~/ViT-B-16.pt", "ViT-B-16.pt"),
        ("ViT-B-32:openai:/a/b.pt", "ViT-B-32:openai:b.pt"),
        ("RN50x4:a/b.pt", "RN50x4:b.pt"),
        *[(name, None) for name in ("ViT-B/16", "RN50:yfcc15m", "hf-hub:timm/ViT-B-16-SigLIP2")],
    ],
)
def test_local_names_lose_their_directories(name, short):
    assert is_local(name) == bool(short)
    assert without_directories(name) == (short or name)


def test_a_tilde_is_the_home_folder(vit, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(vit, tmp_path / "model")
    assert fresh("~/model").name == str(tmp_path / "model")
    assert absolute_name(f"RN50:gelu:~/model/{WEIGHTS}") == f"RN50:gelu:{tmp_path}/model/{WEIGHTS}"


def test_openais_own_download_is_used_if_it_is_whole(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (file := tmp_path / ".cache/clip/ViT-L-14-336px.pt").parent.mkdir(parents=True)
    torch.save({"logit_scale": torch.tensor(4.0)}, file)
    with pytest.raises(IdaplError, match="Cannot download"):
        weights.find_weights("ViT-L/14@336px")
    monkeypatch.setitem(weights.OPENAI_CHECKSUMS, "ViT-L/14@336px", file_digest(file))
    hub[1].clear()
    assert weights.find_weights("ViT-L/14@336px").tensors == {"logit_scale": 4.0}
    assert not hub[1]


def test_the_fingerprint_does_not_depend_on_how_a_file_stores_its_values(vit, tmp_path):
    halves = {key: tensor.half() for key, tensor in weights.find_weights(vit).tensors.items()}
    for name in ("half", "full"):
        (shutil.copytree(vit, tmp_path / name) / WEIGHTS).unlink()
    torch.save(
        halves | {"vocab_size": torch.tensor(1)}, tmp_path / "half/open_clip_pytorch_model.bin"
    )
    safetensors.torch.save_file(
        {k: t.float() for k, t in halves.items()}, tmp_path / "full" / WEIGHTS
    )
    half, full = fresh(tmp_path / "half"), fresh(tmp_path / "full")
    assert (half.fingerprint, half.image_fingerprint) == (full.fingerprint, full.image_fingerprint)


def test_only_hugging_face_encoders_need_transformers(saved, monkeypatch):
    siglip, roberta = fresh(saved("siglip")), fresh(saved("roberta"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert siglip.text.decode(siglip.text.tokenize("A Yak!")) == "a yak"
    with pytest.raises(IdaplError, match=r"idapl\[hf\]"):
        roberta.text.tokenize("yak")


def test_an_encoder_that_brings_its_own_code_is_refused(saved, tmp_path):
    folder = shutil.copytree(saved("roberta"), tmp_path / "model")
    config = folder / "open_clip_config.json"
    config.write_text(config.read_text().replace(saved("roberta"), str(folder)))
    custom = {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(custom))
    with pytest.raises(IdaplError, match="Cannot build the text encoder.*custom code"):
        fresh(folder).text.tokenize("yak")
