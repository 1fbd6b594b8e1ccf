"""TaI-DPT, DualCoOp and their losses against the formulas, written out; then end to end."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import idapl
from idapl.backbone.text import TokenStates
from idapl.cli.main import main
from idapl.data.sources import load_for_training
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.methods.multi_label.label_losses import LOSSES, asl, bce, ranking
from tests.data.test_benchmarks import draw_voc, write
from tests.support import NAMES, draw_table, method_on, quick, train, words


@given(st.integers(0, 999))
def test_losses_follow_their_formulas_and_skip_unknown_labels(seed):
    generator = torch.Generator().manual_seed(seed)
    scores = (2 * torch.randn(4, 5, generator=generator)).requires_grad_()
    targets = torch.randint(-1, 2, (4, 5), generator=generator)
    expected = dict.fromkeys((ranking, bce, asl), 0 * scores.sum())
    for row, labels in zip(scores, targets, strict=True):
        for present in row[labels == 1]:
            q = present.sigmoid()
            expected[ranking] = (
                expected[ranking] + (1 - present + row[labels == 0]).relu().sum() / 4
            )
            expected[bce] = expected[bce] - q.log() / 20
            expected[asl] = expected[asl] - (1 - q.item()) * q.log() / 20
        for q in row[labels == 0].sigmoid():
            shifted = (q - 0.05).relu()
            expected[bce] = expected[bce] - (1 - q).log() / 20
            expected[asl] = expected[asl] - shifted.item() ** 2 * (1 - shifted).log() / 20
    for loss, value in expected.items():
        pair = loss(scores, targets), value
        torch.testing.assert_close(*pair)
        torch.testing.assert_close(
            *(torch.autograd.grad(v, scores, retain_graph=True) for v in pair)
        )


@pytest.mark.parametrize("name", LOSSES)
def test_lowering_all_scores_gains_tai_dpt_nothing(name):
    scores, targets = torch.tensor([[0.3, 0.1, 0.2]]), torch.tensor([[1, 0, 0]])
    loss = LOSSES[name](scores, targets)
    torch.testing.assert_close(LOSSES[name](scores - 2, targets), loss)
    assert LOSSES[name](scores + targets, targets) < loss


def regions(*shape):
    return F.normalize(torch.randn(*shape, 48, generator=torch.Generator().manual_seed(0)), dim=-1)


def double_grained(whole, parts, texts, sharpness):
    cosines = parts @ texts[1].T
    return (4 * texts[0] @ whole + 4 * ((sharpness * cosines).softmax(0) * cosines).sum(0)) / 2


def test_tai_dpt_scores_images_and_captions(vit):
    method = method_on("TaIDPT", vit)
    tower, texts, scorer = (
        method.clip.text,
        method.class_features(method.classes),
        method.scorer(method.classes),
    )
    assert not texts[0].allclose(texts[1])
    dense = regions(2, 6)
    expected = [double_grained(image[1], image[2:], texts, 40) for image in dense]
    torch.testing.assert_close(scorer(dense), torch.stack(expected))

    tokens = [tower.sentence(text) for text in ("a yak", "wow! a red fox by the sea")]
    batch = TokenStates(tower.states(tokens), torch.tensor([len(t) for t in tokens]))
    alone = [F.normalize(tower.projection(tower.states([t])), dim=-1) for t in tokens]
    expected = [double_grained(features[-1], features, texts, 50) for features in alone]
    torch.testing.assert_close(scorer(batch), torch.stack(expected))


def test_dualcoop_scores(vit):
    method, dense = method_on("DualCoOp", vit), regions(2, 6)
    positive, negative = (dense[:, 2:] @ texts.T for texts in method.class_features(method.classes))
    expected = 49.899 * ((20.0855 * positive).softmax(1) * (positive - negative)).sum(1)
    torch.testing.assert_close(method.scorer(method.classes)(dense), expected, atol=1e-3, rtol=0)
    assert method.ctx.shape == (2, 3, 16, 128)


def test_dense_zero_shot_scores(vit):
    method, dense = method_on("ZeroshotCLIP", vit, TRAINER__ZEROSHOT__DENSE=True), regions(2, 6)
    logits = method.clip.logit_scale * dense @ method.class_features(method.classes).T
    expected = (logits[:, 0] + (logits[:, 2:].softmax(1) * logits[:, 2:]).sum(1)) / 2
    torch.testing.assert_close(method.scorer(method.classes)(dense), expected)


@pytest.fixture
def files(tmp_path):
    write(tmp_path / "captions.txt", "two yaks\na red fox and a sea lion\nthe sky\n")
    write(tmp_path / "classes.txt", "\n".join(NAMES))
    return tmp_path / "captions.txt", tmp_path / "classes.txt", draw_table(tmp_path / "table")


def test_from_captions_to_tags(files, tmp_path, resnet, capsys):
    (captions, classes, table), run = map(str, files), str(tmp_path / "run")
    settings = words(quick(resnet, DATALOADER__TRAIN_X__BATCH_SIZE=128))
    assert (
        main(
            ["train", captions, "--method", "TaIDPT", "--classes", classes, "--out", run, *settings]
        )
        == 0
    )
    assert "red_fox 1, Sea Lion 1, yak 1" in capsys.readouterr().out
    assert main(["eval", run, table, "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert (results["total"], [row["images"] for row in results["per_class"]]) == (24, [12, 12, 12])
    assert main(["predict", run, str(tmp_path / "table"), "--json"]) == 0
    for entry in json.loads(capsys.readouterr().out):
        assert set(entry["labels"]) == {
            n for n in NAMES if entry["scores"][n] > entry["thresholds"][n]
        }
    write(tmp_path / "table/labels.csv", "path,labels\n1.png,yak\n2.png,yak;gnu")
    assert main(["eval", run, table]) == 1
    assert "labels.csv, line 3: 'gnu'" in capsys.readouterr().err


def test_an_ensemble_scores_a_single_image_as_it_does_many(files, tmp_path, vit, resnet):
    table, image = files[2], tmp_path / "table/3.png"
    members = [
        train(table, tmp_path / "a", vit, "DualCoOp"),
        train(table, tmp_path / "b", resnet, "TaIDPT"),
    ]
    idapl.ensemble(tmp_path / "a", tmp_path / "b", table, tmp_path / "both", weight=0.9)
    both, expected = idapl.load(tmp_path / "both"), dict.fromkeys(NAMES, 0)
    training = [
        table.parent / name.rpartition("/")[2]
        for name in members[0].results["training"]["images"].values()
    ]
    for member, weight in zip(members, (0.9, 0.1), strict=True):
        scores = [score for prediction in member.predict(training) for _, score in prediction.top]
        for name, score in member.predict(image)[0].top:
            expected[name] += weight * (score - min(scores)) / (max(scores) - min(scores))
    assert dict(both.predict(image)[0].top) == pytest.approx(expected, abs=1e-3)
    assert both.evaluate(table)["total"] == members[0].results["total"]


@pytest.mark.parametrize(
    "protocol",
    ["tai-losses", "tai-backbones", "tai-images", "tai-templates", "tai-ensemble", "tai-partial"],
)
def test_the_supplements_protocols_on_a_miniature_voc(tmp_path, resnet, capsys, protocol):
    draw_voc(tmp_path)
    write(tmp_path / "tai-dpt/synonyms_COCO.txt", "{'cat','kitty'}\n{'dining table','table'}\n")
    captions = [{"caption": "a kitty under the table"}, {"caption": "birds"}]
    write(
        tmp_path / "COCO/annotations/captions_train2017.json", json.dumps({"annotations": captions})
    )
    settings = quick(resnet, OPTIM__MAX_EPOCH=1, DATALOADER__TRAIN_X__BATCH_SIZE=1000)
    where = ["--root", str(tmp_path), "--out", str(tmp_path / "out")]
    assert (
        main(["run", protocol, "--data", "voc2007", "--seed", "1", *where, *words(settings)]) == 0
    )
    output = capsys.readouterr().out
    assert (f"{protocol}: VOC2007, mAP" in output, "missing" in output) == (True, False)
    assert protocol == "tai-templates" or "cat 1, chair 0, cow 0, diningtable 1" in output
    assert "LOCAL_WEIGHT" not in output  # rows that share a training keep their own scoring


def test_cocos_captions_of_its_test_images_are_left_out(tmp_path):
    for part, image in (("train2014", 1), ("val2014", 2)):
        images = [{"id": image, "file_name": f"COCO_{part}_{image:012}.jpg"}]
        content = {"categories": [{"id": 1, "name": "cat"}], "images": images, "annotations": []}
        write(tmp_path / f"COCO/annotations/instances_{part}.json", json.dumps(content))
        (tmp_path / "COCO" / part).mkdir()
    captions = [{"image_id": n, "caption": f"cat {n}"} for n in (1, 2)]
    write(
        tmp_path / "COCO/annotations/captions_train2017.json", json.dumps({"annotations": captions})
    )
    write(tmp_path / "tai-dpt/synonyms_COCO.txt", "cat")
    where = {"DATASET.NAME": "coco2014", "DATASET.ROOT": tmp_path}
    dataset = load_for_training(configure(recipe("TaIDPT", train_on="captions"), where), True)
    assert {caption.text for caption in dataset.captions} & {"cat 1", "cat 2"} == {"cat 1"}
