"""From a pile of images: zero-shot, sorting, suggestions and renaming."""

import json
import os
import shutil

import numpy as np
import open_clip
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

import idapl
from idapl import IdaplError
from idapl.backbone.encoders import Layered
from idapl.categories import normalised
from idapl.cli.main import main
from idapl.engine.predicting.sorting import folder_name
from idapl.engine.predicting.suggesting import herd
from tests.support import NAMES, TINY_VIT, draw, draw_table, picture, random_clip, train


@pytest.fixture
def model(photos, vit, tmp_path):
    return idapl.train(photos, tmp_path / "run", backbone=vit, verbose=False)


@pytest.fixture
def pile(tmp_path):
    """Two images of each class, under only two names."""
    for label in range(3):
        for number in range(2):
            draw(tmp_path / "pile" / f"day {label}" / f"{number}.png", label)
    return tmp_path / "pile"


def run(*words):
    return main([*map(str, words)])


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_a_backbone_predicts_as_open_clip_does(vit, tmp_path, capsys):
    picture(0, size=(32, 32)).save(file := tmp_path / "a.png")
    assert run("predict", vit, file, "--classes", "cat,sea_lion", "--json") == 0
    [entry] = json.loads(capsys.readouterr().out)
    oracle = random_clip(TINY_VIT)
    pixels = open_clip.image_transform(32, is_train=False)(Image.open(file))[None]
    texts = open_clip.tokenize(["a photo of a cat.", "a photo of a sea lion."])
    logits = oracle.encode_image(pixels, True) @ oracle.encode_text(texts, True).T
    expected = (oracle.logit_scale.exp() * logits).softmax(1)
    found = {top["label"]: top["score"] for top in entry["top"]}
    assert np.allclose([[found["cat"], found["sea_lion"]]], expected, atol=1e-4)
    assert np.allclose(
        idapl.zero_shot(["cat", "sea lion"], vit).predict_proba(file), expected, 1e-3
    )
    assert {*tmp_path.iterdir()} == {file, tmp_path / "cache"}


def test_zero_shot_scores_labelled_images_without_a_run(model, vit, photos):
    assert idapl.zero_shot(NAMES, vit).evaluate(photos).accuracy == model.results.zero_shot


@pytest.mark.parametrize(
    ("words", "cause"),
    [([], "--classes cat dog"), (["cat"], "two classes or more"), (["cat", "Cat"], "twice")],
)
def test_zero_shot_needs_its_classes(vit, pile, capsys, words, cause):
    assert run("predict", vit, pile, *(["--classes", *words] if words else [])) == 1
    assert cause in capsys.readouterr().err


def test_sorting_copies_keeps_corrections_and_can_be_trained_on(model, vit, pile, tmp_path, capsys):
    picture(0, (255, 0, 255)).resize((4, 4)).save(pile / "odd.png")
    before, into = contents(pile), pile / "sorted"
    (into / "yak").mkdir(parents=True)
    picture(1).save(into / "yak" / "0.png")
    mine = (into / "yak" / "0.png").read_bytes()
    words = "predict", model.folder, pile, "--sort-into", into
    predictions = model.predict([pile / name for name in before])
    assert run(*words) == 0
    after = contents(into)
    assert after.pop("yak/0.png") == mine
    assert {(os.path.dirname(name), content) for name, content in after.items()} == {  # noqa: PTH120
        ("_unfamiliar" if p.unfamiliar else p.label, content)
        for p, content in zip(predictions, before.values(), strict=True)
    }
    assert "_unfamiliar/odd.png" in after and before.items() <= contents(pile).items()

    next((into / "red_fox").iterdir()).rename(into / "yak" / "corrected.png")
    corrected = contents(into)
    assert run(*words) == 0
    assert contents(into) == corrected
    assert "7 images stood in the folder already" in capsys.readouterr().out
    assert "_unfamiliar" not in idapl.train(into, tmp_path / "next", backbone=vit).classes
    assert "Passed over" in capsys.readouterr().out


def test_a_pile_may_lie_inside_the_folder_but_not_be_it(vit, pile):
    model = idapl.zero_shot(["../up", ".hidden"], vit)
    assert len(model.sort_into(pile, pile.parent)) == 6
    assert len([*pile.parent.glob("_*/*.png")]) == 6
    with pytest.raises(IdaplError, match="holds the images to sort"):
        model.sort_into(pile, pile)


@given(st.lists(st.text("aA./\\ :_é" + "漢" * 3, min_size=1, max_size=120), unique_by=normalised))
def test_every_class_gets_one_visible_folder_of_its_own(names):
    folders = [folder_name(name) for name in names]
    assert len({folder.casefold() for folder in folders}) == len(names)
    for folder in folders:
        assert len(folder.encode()) < 256 and not set(folder) & set("/\\:")
        assert folder[0] != "." and folder[-1] not in ". "


@given(st.integers(0, 1000))
def test_herding_takes_one_image_of_each_doubtful_group_largest_first(seed):
    generator = torch.Generator().manual_seed(seed)
    groups = torch.tensor([4, 20, 12, 8]).repeat_interleave(torch.tensor([4, 20, 12, 8]))
    features = F.one_hot(groups).float() + 0.01 * torch.randn(44, 21, generator=generator)
    doubt = torch.where(groups == 20, 0.01, 0.9)
    assert groups[herd(features, doubt, 3)].tolist() == [12, 8, 4]
    assert sorted(herd(features, doubt, 100)) == list(range(44))


def test_suggestions_are_new_distinct_and_not_encoded_again(
    model, photos, pile, tmp_path, monkeypatch, capsys
):
    new = sorted(pile.rglob("*.png"))
    shutil.copy(photos / "yak" / "0.png", pile / "trained.png")
    shutil.copy(new[0], pile / "later-copy.png")
    (pile / "broken.png").write_text("")
    assert run("suggest", model.folder, pile, "--json") == 0
    output = capsys.readouterr()
    entries = json.loads(output.out)
    assert len(entries) == 6 and "1 unreadable image" in output.err
    expected = model.predict([entry["path"] for entry in entries])
    assert [e["score"] for e in entries] == pytest.approx([p.score for p in expected], abs=1e-5)
    assert [p.path for p in model.suggest(pile, 2)] == [e["path"] for e in entries[:2]]

    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(new[-1], data / "yak" / "suggested.png")
    (data / "yak" / "1.png").rename(data / "red_fox" / "relabelled.png")
    draw(data / "yak" / "unseen.png", 2)
    encoded, forward = [], Layered.forward
    monkeypatch.setattr(Layered, "forward", lambda *a: encoded.append(a[1]) or forward(*a))
    assert run("train", data, "--out", model.folder, "--overwrite") == 0
    assert len(torch.cat(encoded).unique(dim=0)) == 1
    with pytest.raises(IdaplError, match="trained on"):
        idapl.load(model.folder).suggest(data)


def test_a_multi_label_model_suggests_and_sorts(vit, pile, tmp_path):
    model = idapl.train(draw_table(tmp_path / "data"), tmp_path / "run", backbone=vit)
    assert len({prediction.path for prediction in model.suggest(pile, 4)}) == 4
    predictions = model.sort_into(pile, tmp_path / "sorted")
    copies = sum(1 if p.unfamiliar else len(p.labels) or 1 for p in predictions)
    assert len(contents(tmp_path / "sorted")) == copies


@pytest.mark.parametrize("method", ["IDAPLHead", "CoOpIDAPL"])
def test_renaming_changes_no_score(photos, vit, pile, tmp_path, method):
    model = train(photos, tmp_path / "run", vit, method)
    assert run("rename", model.folder, "yak", "wild ox", "Red Fox", "vixen") == 0
    renamed = idapl.load(model.folder)
    assert renamed.classes == ["vixen", "Sea Lion", "wild ox"]
    assert [row["class"] for row in renamed.results.per_class] == renamed.classes
    assert np.array_equal(renamed.predict_proba(pile), model.predict_proba(pile))
    mixed = model.predict_proba(pile, ["yak", "gnu", "red fox"])
    assert np.array_equal(renamed.predict_proba(pile, ["wild ox", "gnu", "red fox"]), mixed)
    data = shutil.copytree(photos, tmp_path / "data")
    (data / "yak").rename(data / "wild ox")
    assert renamed.evaluate(data).accuracy == model.results.accuracy
    assert train(photos, model.folder, vit, method).classes == renamed.classes


def test_names_can_be_swapped_but_not_merged(model, pile):
    swapped = idapl.rename(model.folder, {"yak": "red fox", "red fox": "yak"})
    assert np.array_equal(
        swapped.predict_proba(pile, ["yak", "red fox"]),
        model.predict_proba(pile, ["red fox", "yak"]),
    )
    for names, cause in [
        ({"yak": "sea_lion"}, "Two classes"),
        ({"yack": "ox"}, "nearest is 'yak'"),
    ]:
        with pytest.raises(IdaplError, match=cause):
            idapl.rename(model.folder, names)
    assert idapl.load(model.folder).classes == swapped.classes


def test_a_renamed_folder_is_not_taken_for_an_unseen_class(model, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    (data / "yak").rename(data / "wild ox")
    with pytest.raises(IdaplError, match="idapl rename RUN yak 'wild ox'"):
        model.evaluate(data)


def test_inspect_is_short_until_asked(model, capsys):
    assert run("inspect", model.folder) == 0
    short = capsys.readouterr().out
    assert len(short.splitlines()) < 15 and "30 images of photos" in short
    assert run("inspect", "--all", model.folder, "USE_CUDA", "False") == 0
    assert "TRAINER.HEAD.FALSE_ALARMS" in capsys.readouterr().out


def test_sorting_joins_the_training_part_and_a_renamed_class_s_folder(
    model, photos, pile, tmp_path
):
    data = tmp_path / "data"
    shutil.copytree(photos, data / "train")
    assert run("rename", model.folder, "yak", "ox", "yak", "gnu", "red fox") == 1
    idapl.rename(model.folder, {"yak": "ox"})
    idapl.load(model.folder, settings={"TRAINER.HEAD.FALSE_ALARMS": 0}).sort_into(pile, data)
    sizes = {folder.name: len(contents(folder)) for folder in data.glob("*/*")}
    assert sizes == dict.fromkeys(NAMES, 12)


def test_sorted_suggestions_can_be_found(model, pile, tmp_path, capsys):
    assert run("suggest", model.folder, pile, "--count", 2, "--sort-into", tmp_path / "to") == 0
    *copies, advice = capsys.readouterr().out.splitlines()
    assert sorted(copies) == sorted(map(str, (tmp_path / "to").glob("*/*"))) and len(copies) == 2
    assert advice.endswith(f"idapl train DATA --out {model.folder} --overwrite")


def test_a_zero_shot_result_appears_in_tables(vit, photos, tmp_path, capsys):
    results = idapl.zero_shot(NAMES, vit).evaluate(photos, out=tmp_path / "out")
    assert run("report", tmp_path / "out") == 0
    table = capsys.readouterr().out
    assert "ZeroshotCLIP" in table and f"{results.accuracy:.1f}" in table
