"""Model files: what they hold, damage to them, and those of earlier releases."""

import json
import shutil

import pytest
import safetensors.torch

import idapl
from idapl import IdaplError
from idapl.backbone.clip import load_clip
from idapl.cli.main import main
from idapl.engine.models.migration import upgraded_identity
from idapl.engine.models.saving import read_model
from idapl.engine.training.loop import Training
from tests.engine import format_1
from tests.support import NAMES, draw_folder, draw_table, picture, quick, train

RECORDED = json.loads((format_1.FOLDER / "predictions.json").read_text())


@pytest.fixture(scope="module")
def old_backbone(tmp_path_factory):
    return format_1.write_backbone(tmp_path_factory.mktemp("clip"))


def zero_tensors(file):
    content = file.read_bytes()
    header = 8 + int.from_bytes(content[:8], "little")
    file.write_bytes(content[:header].ljust(len(content), b"\0"))


@pytest.mark.parametrize("name", RECORDED)
def test_format_1_predicts_the_same(old_backbone, name):
    file = format_1.FOLDER / f"{name}.safetensors"
    model = idapl.load(file, backbone=old_backbone, settings={"USE_CUDA": False})
    for kind, expected in RECORDED[name].items():
        [found] = model.predict(picture(0), format_1.MIXED if kind == "mixed" else None)
        assert dict(found.top) == pytest.approx(expected["scores"], abs=1e-4, rel=1e-4)
        assert found.labels == expected["labels"]


def test_a_format_1_run_is_reported_recognised_and_kept(
    old_backbone, tmp_path, capsys, monkeypatch
):
    run, photos = (
        shutil.copytree(format_1.FOLDER / "run", tmp_path / "run"),
        draw_folder(tmp_path / "photos"),
    )
    shutil.copy(format_1.FOLDER / "CoOpIDAPL.safetensors", run / "model.safetensors")
    stored = json.loads((run / "results.json").read_text())
    model = idapl.load(run, backbone=old_backbone)
    assert model.results == stored | {"folder": str(run)}
    assert model.evaluate(photos).total == 6  # none trained on
    assert main(["report", str(run)]) == 0
    assert f"{stored['accuracy']:.1f}" in capsys.readouterr().out
    monkeypatch.delattr(Training, "step")
    settings = quick(old_backbone, USE_CUDA=False, TRAINER__IDAPL__WARMUP_STEPS=5)
    again = idapl.train(photos, run, settings=settings)  # as it was first called
    assert again.results["training"] == stored["training"]
    del settings["TRAINER.IDAPL.WARMUP_STEPS"]  # a run keeps the warm-up that it had
    assert idapl.train(photos, run, settings=settings).results["training"] == stored["training"]


def test_a_shared_model_names_no_folder_and_no_image(tmp_path, vit):
    home = tmp_path / "home-of-alice"
    table, backbone = draw_table(home / "table"), shutil.copytree(vit, home / "clip")
    photos = draw_folder(home / "photos")
    for image in photos.glob("*/*"):
        image.rename(image.with_name(f"patient-{image.name}"))
    (home / "d.json").write_text('{"yak": "It is shaggy."}')
    (home / "n.json").write_text('{"yak": "ox"}')
    (home / "classes.txt").write_text("\n".join(NAMES))
    (home / "captions.txt").write_text("a yak")
    files = {"DATASET__DESCRIPTIONS": home / "d.json", "DATASET__NAMES": home / "n.json"}
    train(photos, home / "a", backbone, **files)
    train(
        photos,
        home / "b",
        backbone,
        MODEL__INIT_WEIGHTS=home / "a",
        TRAIN__CHECKPOINT_FREQ=1,
        **files,
    )
    train(table, home / "c", backbone, "TaIDPT")
    train(
        home / "captions.txt", home / "d", backbone, "TaIDPT", DATASET__CLASSES=home / "classes.txt"
    )
    idapl.ensemble(home / "c", home / "d", table, home / "e")
    for file in home.glob("?/model*.safetensors"):
        assert [w for w in (b"alice", b"patient", b".png") if w in file.read_bytes()] == []
    assert "yak/patient-" in (home / "a/results.json").read_text()


def test_a_local_backbone_is_found_again_or_asked_for(photos, tmp_path, vit):
    train(photos, tmp_path / "run", vit)
    alone = shutil.copy(tmp_path / "run/model.safetensors", tmp_path)
    assert idapl.load(alone).classes
    shutil.rmtree(tmp_path / "cache")
    assert idapl.load(tmp_path / "run").classes
    with pytest.raises(IdaplError, match="local backbone vit0.*--backbone"):
        idapl.load(alone)
    assert idapl.load(alone, backbone=vit).evaluate(photos).total == 6


@pytest.mark.parametrize(
    "damage",
    [
        zero_tensors,
        lambda file: file.write_bytes(file.read_bytes().replace(b"yak", b"gnu")),
        lambda file: file.write_bytes(file.read_bytes()[:-1] + b"\x7f"),
    ],
)
def test_any_damage_is_noticed(photos, tmp_path, vit, capsys, damage):
    train(photos, tmp_path / "run", vit)
    damage(tmp_path / "run/model.safetensors")
    assert main(["predict", str(tmp_path / "run"), str(photos)]) == 1
    assert "is damaged" in capsys.readouterr().err


def test_a_zeroed_format_1_model_is_refused(old_backbone, tmp_path):
    zero_tensors(
        file := shutil.copy(format_1.FOLDER / "IDAPLPlus.safetensors", tmp_path / "m.safetensors")
    )
    with pytest.raises(IdaplError, match="is damaged"):
        idapl.load(file, backbone=old_backbone)


def test_the_header_does_not_grow_with_the_training_images(photos, tmp_path, vit):
    def header(shots):
        train(photos, tmp_path / f"{shots}", vit, DATASET__NUM_SHOTS=shots)
        with safetensors.safe_open(tmp_path / f"{shots}/model.safetensors", "pt") as file:
            return len(file.metadata()["idapl"])

    assert header(8) - header(1) < 21  # under a character an image


@pytest.mark.parametrize(
    "method", ["ZeroshotCLIP", "CoOpIDAPL", "IDAPLPlus", "MaPLe", "TaIDPT", "DualCoOp"]
)
def test_trained_classes_are_predicted_without_the_text_tower(photos, tmp_path, vit, method):
    data = draw_table(tmp_path / "table") if method in ("TaIDPT", "DualCoOp") else photos
    expected = train(data, tmp_path / "run", vit, method).predict(picture(0))
    load_clip.cache_clear()
    model = idapl.load(tmp_path / "run")
    assert model.predict(picture(0)) == expected
    assert "text" not in vars(model.model.clip)
    model.predict(picture(0), model.classes[:2])
    assert "text" in vars(model.model.clip)


def test_a_later_setting_of_a_method_tells_a_new_run_from_one_of_format_1():
    stored = read_model(format_1.FOLDER / "TaIDPT.safetensors")[0]["record"]["identity"]
    assert upgraded_identity(stored)["TRAINER.TAIDPT.WINDOWS"] is False
