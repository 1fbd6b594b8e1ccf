"""`idapl train` as it comes: every image is trained on, and the result can be trusted."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import idapl
from idapl import IdaplError
from idapl.backbone.image import VisionTransformer
from idapl.cli.main import main
from tests.support import NAMES, draw, draw_folder, draw_table, picture, train


def trained(data, out, vit, **options):
    return idapl.train(data, out, backbone=vit, **options)


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main([*map(str, arguments)]) == 0
    return capsys.readouterr().out


@pytest.fixture
def noise(tmp_path):
    """The labels say nothing of the images, so only a model that has seen one can know it."""
    for number in range(40):
        (folder := tmp_path / "noise" / "abcd"[number % 4]).mkdir(parents=True, exist_ok=True)
        blots = np.random.default_rng(number).integers(0, 255, (6, 6, 3), dtype=np.uint8)
        Image.fromarray(blots).resize((64, 64)).save(folder / f"{number}.png")
    return tmp_path / "noise"


def test_it_trains_on_every_image_and_reports_cross_validation(noise, tmp_path, vit, capsys):
    model = trained(noise, tmp_path / "run", vit)
    results, shown = model.results, capsys.readouterr().out
    assert (results.training["method"], results.training["examples"]) == ("IDAPLHead", 40)
    assert (results["evaluation"]["split"], results.total) == ("cross-validated", 40)
    assert results.interval[0] < results.accuracy < min(results.interval[1], 50)
    assert ("95% interval" in shown, "balanced accuracy" in shown) == (True, True)

    again = idapl.load(tmp_path / "run").evaluate(noise)
    assert (again["confusion"], again["evaluation"]["split"]) == (
        results["confusion"],
        "cross-validated",
    )
    remembered = [p.label == p.path.split("/")[-2] for p in model.predict(noise)]
    assert 100 * np.mean(remembered) > results.accuracy + 20


def test_eval_joins_new_images_to_the_cross_validated_ones(photos, tmp_path, vit):
    model = trained(photos, tmp_path / "run", vit)
    more = shutil.copytree(photos / "yak", tmp_path / "more/YAK").parent
    draw(more / "YAK/new.png", 2)
    results = model.evaluate(more)
    assert (results["correct"], results["evaluation"]["split"]) == (11, "cross-validated")
    draw(more / "gnu/new.png", 5)  # the stored predictions could not have chosen it
    assert model.evaluate(more).total == 2


def test_near_copies_are_left_out_together_and_count_once(noise, tmp_path, vit):
    alone = trained(noise, tmp_path / "alone", vit).results
    for path in list(noise.glob("*/*")):
        for quality in (95, 85):
            Image.open(path).save(path.with_suffix(f".{quality}.jpg"), quality=quality)
    copied = trained(noise, tmp_path / "copied", vit).results
    assert (copied.total, copied.accuracy < 50) == (120, True)
    assert np.ptp(copied.interval) > 0.75 * np.ptp(alone.interval)


def test_classes_too_small_to_judge_are_named(photos, tmp_path, vit):
    data = draw_folder(shutil.copytree(photos, tmp_path / "data"), ["gnu"], 3)
    assert "to judge (under 10): 'gnu'." in trained(data, tmp_path / "run", vit).results.summary()


def test_each_image_is_encoded_once_though_zero_shot_is_scored_too(
    photos, tmp_path, vit, monkeypatch
):
    passes, embed = [], VisionTransformer._before_last
    monkeypatch.setattr(
        VisionTransformer, "_before_last", lambda *a, **k: passes.append(1) or embed(*a, **k)
    )
    results = trained(photos, tmp_path / "run", vit, settings={"USE_CUDA": False}).results
    assert len(passes) == 8  # 30 images, 4 at a time
    plain = train(photos, tmp_path / "plain", vit, "ZeroshotCLIP", DATASET__HOLD_OUT=0)
    right = [p.label == p.path.split("/")[-2] for p in plain.predict(photos)]
    assert results.zero_shot == pytest.approx(100 * np.mean(right))


def test_predictions_say_whether_an_image_is_unfamiliar(photos, tmp_path, vit, capsys):
    trained(photos, tmp_path / "run", vit)
    Image.new("RGB", (40, 40), "black").save(strange := tmp_path / "strange.png")
    command = "predict", tmp_path / "run", photos / "yak/1.png", strange
    rows = json.loads(printed(capsys, *command, "--json"))
    assert [(row["unfamiliar"], row["label"] in NAMES) for row in rows] == [
        (False, True),
        (True, True),
    ]
    rows = csv.DictReader(io.StringIO(printed(capsys, *command, "--csv")))
    assert [row["unfamiliar"] for row in rows] == ["False", "True"]
    assert [line.endswith("(unfamiliar)") for line in printed(capsys, *command).splitlines()] == [
        False,
        True,
    ]
    assert train(photos, tmp_path / "other", vit).predict(strange)[0].unfamiliar is None


def lit(number, seed):
    """Each tag lights one colour channel, so that a linear head can tell them apart."""
    return picture(seed, [190 if number >> bit & 1 else 65 for bit in range(3)])


def lit_table(folder, count):
    table = draw_table(folder, count)
    for number in range(count):
        lit(number, 100 * count + number).save(folder / f"{number}.png")
    return table


def test_a_table_of_tags_gives_a_probability_and_a_threshold_for_each(tmp_path, vit):
    table = lit_table(tmp_path / "table", 48)
    model = trained(table, tmp_path / "run", vit)
    assert model.results.mean_ap > model.results.zero_shot
    assert model.evaluate(lit_table(tmp_path / "fresh", 24)).mean_ap > 95
    assert idapl.load(tmp_path / "run").evaluate(table).mean_ap == model.results.mean_ap
    [found] = model.predict(lit(5, seed=0))
    assert set(found.labels) == {NAMES[0], NAMES[2]}
    logits = model.module()(model.preprocess(lit(5, seed=0))[None])[0]
    torch.testing.assert_close(
        torch.tensor([dict(found.top)[n] for n in model.classes]),
        logits.sigmoid(),
        atol=1e-2,
        rtol=0,
    )
    assert all(0 < threshold < 1 for threshold in found.thresholds.values())


@pytest.mark.parametrize("twice", [False, True])
def test_class_names_alone_make_a_tagger(tmp_path, vit, twice):
    (names := tmp_path / "names.txt").write_text("\n".join(NAMES))
    for _ in range(2):  # a repeat finds it finished
        model = trained(names, tmp_path / "run", vit, classes=names if twice else None)
    assert (model.settings["TRAINER.NAME"], model.classes) == ("ZeroshotTagger", [*NAMES])
    [found] = idapl.load(tmp_path / "run").predict(picture(0))
    assert found.labels == [name for name, score in found.top if score > found.thresholds[name]]
    assert model.evaluate(draw_table(tmp_path / "table")).total == 24


def test_captions_without_classes_are_not_taken_for_names(tmp_path, vit):
    (captions := tmp_path / "captions.txt").write_text("a yak stands in the snow\na fox runs by it")
    with pytest.raises(IdaplError, match="give --classes FILE"):
        trained(captions, tmp_path / "run", vit)


def test_a_schedule_gets_a_note(photos, tmp_path, vit, capsys):
    trained(photos, tmp_path, vit, settings={"OPTIM.MAX_EPOCH": 50})
    assert (
        "IDAPLHead takes no gradient steps, so ignores OPTIM.MAX_EPOCH" in capsys.readouterr().out
    )


def test_a_repeat_takes_the_method_and_backbone_of_the_run(photos, tmp_path, vit, capsys):
    first = trained(photos, tmp_path, vit, method="LinearProbe")
    assert "is trained already" in printed(capsys, "train", photos, "--out", tmp_path)
    replaced = idapl.train(photos, tmp_path, shots=2, overwrite=True)
    assert replaced.settings == first.settings | {"DATASET.NUM_SHOTS": 2}


def test_in_a_sweep_it_is_tested_on_the_images_that_the_others_are(photos, tmp_path, vit):
    command = (
        f"run few-shot --data {photos} --method IDAPLHead LinearProbe --seed 1 --out {tmp_path}"
    )
    assert main([*command.split(), "MODEL.BACKBONE.NAME", vit]) == 0
    found = [json.loads(path.read_text()) for path in tmp_path.glob("few-shot/**/results.json")]
    assert (len(found), len({results["identity"]["test images"] for results in found})) == (10, 1)


@pytest.mark.parametrize(
    ("shots", "split", "total"), [(1, "held-out", 27), (3, "cross-validated", 30)]
)
def test_images_beyond_the_shots_are_tested_too(photos, tmp_path, vit, shots, split, total):
    model = trained(photos, tmp_path, vit, shots=shots)
    assert (model.results["evaluation"]["split"], model.results.total) == (split, total)
    assert model.evaluate(photos)["confusion"] == model.results["confusion"]


def test_unused_near_copies_of_the_shots_are_no_test(noise, tmp_path, vit):
    for path in list(noise.glob("*/*")):
        Image.open(path).save(path.with_suffix(".jpg"), quality=95)
    assert trained(noise, tmp_path / "run", vit, shots=1).results.total == 80 - 2 * 4


def test_a_class_of_one_image_is_untested_and_not_wrong(photos, tmp_path, vit):
    data = draw_folder(shutil.copytree(photos, tmp_path / "data"), ["gnu"], 1)
    assert "1 of the 4 classes are untested" in trained(data, tmp_path / "a", vit).results.summary()
    single = draw_folder(tmp_path / "single", NAMES, 1)
    assert trained(single, tmp_path / "b", vit).results.accuracy is None


def test_half_of_the_classes_is_cross_validated_and_thinned_once(photos, tmp_path, vit):
    settings = {"DATASET.SUBSAMPLE_CLASSES": "base", "TEST.EVERY": 2}
    model = trained(photos, tmp_path, vit, settings=settings)
    assert model.results.total == model.evaluate(photos, settings=settings).total == 10


def test_a_single_label_model_on_a_table_of_tags(photos, tmp_path, vit):
    model, data = trained(photos, tmp_path / "run", vit), shutil.copytree(photos, tmp_path / "data")
    new = draw(data / "new.png", 5)
    lines = ["path,labels", "yak/1.png,yak", f"{new.name},{NAMES[0]};{NAMES[1]}"]
    (data / "tags.csv").write_text("\n".join(lines))
    assert model.evaluate(data / "tags.csv").total == 1


def test_an_unused_schedule_makes_no_other_run(photos, tmp_path, vit, capsys):
    trained(photos, tmp_path, vit, settings={"OPTIM.MAX_EPOCH": 7})
    model = trained(photos, tmp_path, vit)
    assert "is trained already" in capsys.readouterr().out
    assert "OPTIM.MAX_EPOCH" not in model.results.training["changes"]
    assert model.evaluate(photos, settings={"OPTIM.MAX_EPOCH": 7}).total == 30


def test_a_file_for_another_method_gets_a_note(photos, tmp_path, vit, capsys):
    (file := tmp_path / "mine.yaml").write_text("TRAINER:\n  COOP:\n    N_CTX: 8\n")
    trained(photos, tmp_path / "run", vit, config=file)
    assert "IDAPLHead does not read the file's TRAINER.COOP.N_CTX" in capsys.readouterr().out


def test_a_run_on_other_input_does_not_choose_the_method(photos, tmp_path, vit):
    (names := tmp_path / "names.txt").write_text("\n".join(NAMES))
    for data, method in ((photos, "IDAPLHead"), (names, "ZeroshotTagger"), (photos, "IDAPLHead")):
        model = trained(data, tmp_path / "run", vit, overwrite=True)
        assert model.settings["TRAINER.NAME"] == method
