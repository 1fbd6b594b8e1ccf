"""CLIPLoRA's runs: they touch nothing that is shared, resume exactly, and save only deltas."""

import pytest
import safetensors.torch
import torch

import idapl
from idapl.backbone.clip import load_clip
from idapl.backbone.encoders import Pooled
from idapl.engine.training.loop import Training
from idapl.support.tensors import tensor_digests
from tests.engine.test_training import interrupted
from tests.support import picture, same_tensors, train

# 24 images of 3 classes are 8 shots: 8 steps, in epochs of 3, 3 and 2.
BY_STEPS = {"OPTIM__STEPS_PER_SHOT": 1, "OPTIM__MAX_EPOCH": 50, "OPTIM__LR": 0.01}


def test_nothing_else_sees_the_deltas(photos, tmp_path, vit, monkeypatch):
    paths = sorted(photos.rglob("*.png"))
    others = [train(photos, tmp_path / name, vit, name) for name in ("ZeroshotCLIP", "MaPLe")]
    clip, cache = others[0].model.clip, tmp_path / "cache"
    pixels = others[0].preprocess(paths[0])[None].to(clip.device)

    def everything():
        seen = {**clip.image.state_dict(prefix="image"), **clip.text.state_dict(prefix="text")}
        for number, model in enumerate(other.model for other in others):
            seen[f"stored {number}"] = torch.cat([*model.score_files(paths, model.classes, True)])
            seen[f"fresh {number}"] = model.pixel_scorer(model.classes)(pixels)
        return tensor_digests(seen)

    before, during, step = everything(), [], Training.step
    stored = {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}

    def watched(self, *batch):
        losses = step(self, *batch)
        during.append(everything())
        return losses

    with monkeypatch.context() as patch:
        patch.setattr(Training, "step", watched)
        lora = train(photos, tmp_path / "lora", vit, "CLIPLoRA", **BY_STEPS)
    assert lora.model.clip is clip
    assert [*during, everything()] == [before] * 9
    assert stored
    assert all(path.read_bytes() == content for path, content in stored.items())
    assert lora.results["zero_shot"]["accuracy"] == others[0].results["accuracy"]

    # Nor does it get their stored features in place of its own.
    model = lora.model
    own = next(model.score_files(paths[:1], model.classes, True))
    torch.testing.assert_close(
        own, model.pixel_scorer(model.classes)(pixels).cpu(), atol=0.02, rtol=0
    )
    assert not model.method.encoder(False)(pixels).allclose(Pooled(clip)(pixels), atol=1e-2)
    train(photos, tmp_path / "again", vit, "MaPLe")
    assert same_tensors(tmp_path / "MaPLe", tmp_path / "again")


@pytest.mark.parametrize("steps", [4, 7])
def test_dropout_resumes_exactly(photos, tmp_path, vit, monkeypatch, steps):
    def run(name, **more):
        return train(photos, tmp_path / name, vit, "CLIPLoRA", **BY_STEPS, **more)

    interrupted(monkeypatch, steps, lambda: run("broken"))
    torch.manual_seed(steps)
    run("broken"), run("whole"), run("undropped", TRAINER__LORA__DROPOUT=0)
    assert f"Resuming after epoch {steps // 3}" in (tmp_path / "broken/log.txt").read_text()
    assert same_tensors(tmp_path / "broken", tmp_path / "whole")
    assert not same_tensors(tmp_path / "whole", tmp_path / "undropped")


def test_it_learns_and_its_file_predicts_without_the_text_tower(photos, tmp_path, vit):
    more = BY_STEPS | {"OPTIM__STEPS_PER_SHOT": 4, "MODEL__PRECISION": "fp32"}
    trained = train(photos, tmp_path / "run", vit, "CLIPLoRA", **more)
    assert trained.results["accuracy"] == 100 > trained.results["zero_shot"]["accuracy"]
    names = {"image.down", "image.up", "text.down", "text.up"}
    saved = safetensors.torch.load_file(tmp_path / "run/model.safetensors")
    assert {key for key in saved if key[0] != "."} == set(trained.model.method.state_dict())
    assert set(trained.model.method.state_dict()) == names

    load_clip.cache_clear()
    loaded = idapl.load(tmp_path / "run")
    assert loaded.predict(picture(0))[0].top == trained.predict(picture(0))[0].top
    pixels = torch.stack([loaded.preprocess(picture(seed)) for seed in range(3)])
    batch = {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(loaded.module(), (pixels[:2],), dynamic_shapes=(batch,))
    expected = trained.model.pixel_scorer(trained.model.classes)(
        pixels.to(loaded.model.clip.device)
    )
    torch.testing.assert_close(exported.module()(pixels), expected.cpu(), atol=1e-4, rtol=1e-4)
    assert "text" not in vars(loaded.model.clip)
    assert len(loaded.predict(picture(0), classes=["yak", "gnu"])[0].top) == 2
