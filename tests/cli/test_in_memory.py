"""Images and labels in memory give what the same ones give as files."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch.nn import functional as F
from torchvision.transforms import functional as TF

import idapl
from idapl import IdaplError
from idapl.backbone.encoders import Layered
from idapl.data.in_memory import as_source
from tests.support import TINY_VIT, draw, draw_table, picture, random_clip, same_tensors


@pytest.fixture(scope="module")
def model(photos, vit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDAPL_CACHE", str(folder / "cache"))
        exact = {"MODEL.PRECISION": "fp32"}  # as its oracle is
        return idapl.train(photos, folder / "run", backbone=vit, settings=exact, verbose=False)


@pytest.fixture(scope="module")
def files(photos):
    return sorted(photos.glob("*/*.png"))


@pytest.fixture
def labels(files):
    return [file.parent.name for file in files]


@pytest.fixture
def pixels(files):
    return np.stack([np.array(Image.open(file)) for file in files])


def written(file):
    buffer = io.BytesIO()
    buffer.write(file.read_bytes())
    return buffer


FORMS = {
    "bytes": lambda file: file.read_bytes(),
    "a buffer at its end": written,
    "Hugging Face's record": lambda file: {"bytes": file.read_bytes(), "path": None},
    "array": lambda file: np.array(Image.open(file)),
    "a view that runs backwards": lambda file: np.array(Image.open(file))[..., ::-1].copy()[
        ..., ::-1
    ],
    "channels first": lambda file: np.array(Image.open(file)).transpose(2, 0, 1),
    "whole numbers as floats": lambda file: np.array(Image.open(file), dtype=float),
    "with opacity": lambda file: np.array(Image.open(file).convert("RGBA")),
    "tensor of bytes": lambda file: TF.pil_to_tensor(Image.open(file)),
    "tensor of fractions": lambda file: TF.to_tensor(Image.open(file)).requires_grad_(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_is_the_same_image(model, files, form):
    [expected], [found] = model.predict(files[0]), model.predict(form(files[0]))
    assert (found.path, found.top) == (None, expected.top)
    assert model.preprocess(form(files[0])).equal(model.preprocess(files[0]))


@given(st.integers(5, 9), st.integers(5, 9), st.sampled_from(["L", "RGB", "RGBA"]))
def test_torchvisions_tensor_comes_back_as_its_image(width, height, mode):
    image = picture(width, size=(width, height)).convert(mode)
    assert as_source(TF.to_tensor(image)).tobytes() == image.tobytes()


def test_batches_and_arrays_of_results(model, files, pixels):
    expected = [[dict(p.top)[name] for name in model.classes] for p in model.predict(files)]
    loader = torch.utils.data.DataLoader(torch.from_numpy(pixels), batch_size=7)
    for images in (pixels, loader, np.array(files), pd.Series(files), np.array([*map(str, files)])):
        assert np.allclose(model.predict_proba(images), expected, atol=1e-5)
    assert np.allclose(
        model.predict_proba(files, model.classes[::-1])[:, ::-1], expected, atol=1e-5
    )
    assert model.predict_proba([]).shape == (0, 3)
    prepared = torch.stack([*map(model.preprocess, files)])
    oracle = F.normalize(random_clip(TINY_VIT).encode_image(prepared))
    assert np.allclose(model.image_features(pixels), oracle, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (torch.full((3, 8, 8), -1.5), "Do not normalise"),
        (np.full((8, 8, 3), 1.3), "run from 1.3"),
        (np.full((8, 8, 3), np.nan), "run from nan"),
        (np.zeros((7, 8, 9)), r"shape \(7, 8, 9\)"),
        (np.zeros((0, 8, 3)), "no image"),
        (io.StringIO("text"), "binary mode"),
        (pd.DataFrame({"path": ["a.png"]}), "Give the column"),
    ],
)
def test_what_cannot_be_an_image_is_refused(model, image, cause):
    with pytest.raises(IdaplError, match=cause):
        model.predict(image)


def test_one_broken_image_costs_no_other_result_but_leaves_no_gap_in_an_array(model, files):
    cut = Image.open(io.BytesIO(files[0].read_bytes()[:200]))
    errors = [bool(p.error) for p in model.predict([b"junk", files[0], cut])]
    assert errors == [True, False, True]
    with pytest.raises(IdaplError, match="Image 5 cannot be read"):
        model.predict_proba([*files[:5], b"junk"])


def test_a_stream_answers_each_frame_before_the_next(model, pixels):
    taken = []

    def camera():
        for frame in pixels[:6]:
            taken.append(frame)
            yield frame

    assert [len(taken) for _ in model.stream(camera())] == [1, 2, 3, 4, 5, 6]


def test_frames_that_share_one_buffer_keep_their_own_pixels(model, pixels, tmp_path):
    frames, buffer = pixels[::5], np.empty_like(pixels[0])
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / "pages.tif", save_all=True, append_images=others)
    reused = (buffer.__setitem__(..., frame) or buffer for frame in frames)
    for source in (reused, ImageSequence.Iterator(Image.open(tmp_path / "pages.tif"))):
        assert np.array_equal(model.predict_proba(source), model.predict_proba(frames))


def test_training_in_memory_learns_what_the_folder_gives(
    model, vit, photos, files, labels, pixels, tmp_path, monkeypatch
):
    monkeypatch.chdir(photos)
    relative = [str(file.relative_to(photos)) for file in files]
    pictures = [*map(Image.open, files)]
    for number, data in enumerate(
        [
            (pixels, np.array(labels)),
            (relative[:9] + pictures[9:], pd.Series(labels, dtype="category")),
            pd.DataFrame({"filename": relative, "class": labels, "age": np.nan}),
            pd.DataFrame({"path": "gone.png", "picture": pictures, "label": labels}),
        ]
    ):
        trained = idapl.train(data, tmp_path / str(number), backbone=vit, verbose=False)
        assert same_tensors(trained.folder, model.folder)
        assert model.evaluate(data).accuracy == model.results.accuracy


def test_several_labels_in_memory(vit, tmp_path):
    table = draw_table(tmp_path / "data")
    frame = pd.read_csv(table).fillna("")
    lists = [[name for name in cell.split(";") if name] for cell in frame.labels]
    data = [table.parent / path for path in frame.path], lists
    for name, source in (("a", table), ("b", data)):
        idapl.train(source, tmp_path / name, backbone=vit, verbose=False)
    assert same_tensors(tmp_path / "a", tmp_path / "b")


def test_mistakes_in_memory_name_the_row(vit, pixels, labels, tmp_path):
    for data, cause in [
        ((pixels, labels[1:]), "30 images, but 29 labels"),
        (([*pixels[:4], b"junk", *pixels[5:]], labels), "the image in row 4: not an image"),
        (
            ([*pixels[:-1], pixels[0]], labels),
            "^Row 29: the image in row 29 is the same image as the image in row 0",
        ),
        (([*pixels[:2], None], labels[:3]), "Row 2: An image must be"),
        (pd.DataFrame({"a": ["x.png"], "b": ["cat"]}), "The data: no header row"),
        (([], []), "no rows"),
    ]:
        with pytest.raises(IdaplError, match=cause):
            idapl.train(data, tmp_path / "run", backbone=vit, verbose=False)
    with pytest.raises(IdaplError, match=r"train\(\(images, labels\)"):
        idapl.train(pixels, labels)


def test_a_classifier_describes_itself_and_is_copied_whole(model, files):
    assert repr(model) == (
        f"<idapl.Classifier IDAPLHead on {model.results.training['backbone']}; 3 classes: "
        f"'red_fox', 'Sea Lion', 'yak'; accuracy {model.results.accuracy:.1f}%>"
    )
    assert copy.deepcopy(model).predict(files) == model.predict(files)


def test_the_estimator_cross_validates_and_searches_on_one_encoding(vit, pixels, monkeypatch):
    encoded, forward = [], Layered.forward
    monkeypatch.setattr(Layered, "forward", lambda *a: encoded.append(len(a[1])) or forward(*a))
    y = np.repeat([7, -1, 3], 10)
    estimator = idapl.ImageClassifier(backbone=vit)
    assert cross_val_score(estimator, pixels, y, cv=2).min() > 0.9
    assert sum(encoded) == 48  # three halves, in whole batches: one was tested before it was stored
    grid = {"class_names": [None, {7: "lion", -1: "fox", 3: "yak"}]}
    search = GridSearchCV(estimator, grid, cv=2, scoring="neg_log_loss").fit(pixels, y)
    assert sum(encoded) == 48
    assert search.best_estimator_.classes_.tolist() == [-1, 3, 7]
    assert (search.predict(pixels) == y).all()


def test_the_estimator_ends_a_pipeline_and_pickles(vit, files):
    frame, y = pd.DataFrame({"age": 1, "file": files}), np.repeat(["a", "NA", "A"], 10)
    pipeline = make_pipeline(
        ColumnTransformer([("image", FunctionTransformer(), ["file"])]),
        idapl.ImageClassifier("LinearProbe", vit),
    )
    with pytest.raises(NotFittedError):
        pipeline[-1].predict(files)
    restored = pickle.loads(pickle.dumps(pipeline.fit(frame, y)))
    assert restored[-1].classifier_.results.training["examples"] == 30
    assert restored.predict(frame).tolist() == y.tolist()
    assert np.array_equal(restored.predict_proba(frame), pipeline.predict_proba(frame))


def test_the_estimator_takes_a_column_for_each_class(vit, files, labels):
    y = pd.get_dummies(labels).assign(**{"not yak": np.array(labels) != "yak"}).astype(int)
    estimator = idapl.ImageClassifier(backbone=vit).fit(files, y)
    assert estimator.classifier_.classes == list(y.columns)
    assert np.array_equal(estimator.predict(files), y)


@pytest.mark.parametrize("columns", [["red_fox", "yak"], ["red_fox", "yak", "Sea Lion"]])
def test_tags_that_never_meet_keep_their_images_of_no_class(vit, files, labels, tmp_path, columns):
    y = pd.get_dummies(labels)[columns].astype(int)
    assert idapl.ImageClassifier(backbone=vit).fit(files, y).score(files, y) == 1
    model = idapl.train(y.assign(path=files), tmp_path / "run", backbone=vit, verbose=False)
    assert (model.results.total, model.model.multi_label) == (30, len(columns) == 2)


def test_notes_and_reports_follow_the_rows(model, pixels, labels, capsys):
    buffer = np.empty_like(pixels[0])
    for order in (slice(None), slice(None, None, -1)):
        frames = (buffer.__setitem__(..., frame) or buffer for frame in pixels[order])
        results = model.evaluate((frames, labels[order]))
        table = pd.read_csv(results.folder / "predictions.csv", index_col="path")
        assert [table.label[f"row-{row}.png"] for row in range(30)] == labels[order]
    model.evaluate((pixels, [*labels[:2], None, *labels[3:]]))
    assert "The data: left out 1 row without a label, from row 2." in capsys.readouterr().err


def test_a_report_shows_few_folders_of_images_that_lie_far_apart(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = [draw(Path("here.png"), 0), draw(Path("home/alice/photos/may/far.png"), 0)]
    model.evaluate((images, ["yak", "yak"]), out="out")
    page = Path("out/report.html").read_text()
    assert "<bdi>photos</bdi>" in page and "alice" not in page
    assert "nothing left to gain" in (model.folder / "report.html").read_text()
    assert "nothing left to gain" not in page  # both images are wrong
