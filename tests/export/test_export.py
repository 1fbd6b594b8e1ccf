"""Exported files, as onnxruntime runs them, against `predict`. Each export takes seconds."""

import contextlib
import dataclasses
import io
import json
import logging
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import ExifTags, Image, ImageCms
from torch import nn

import idapl
from idapl import IdaplError
from idapl.categories import named_classes, resolve
from idapl.cli.main import main
from idapl.engine.export import conversion, writing
from idapl.engine.export.checking import Check
from idapl.engine.export.usage import usage
from idapl.methods.frozen.zeroshot import ZeroshotCLIP
from tests.engine import format_1
from tests.support import REPO, draw_table, picture, train

CLASSES = ["yak", 'gnu "ñ"', "red_fox"]  # trained and new


@pytest.fixture(scope="module")
def shipped(photos, vit, tmp_path_factory):
    """The default method, exported by the command to a name that needs quoting."""
    folder = tmp_path_factory.mktemp("shipped")
    out = folder / "new" / 'it\'s "a" \\n {model}.onnx'
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDAPL_CACHE", str(folder / "cache"))
        model = train(photos, folder / "run", vit, "IDAPLHead", MODEL__PRECISION="fp32")
        words = ["export", model.folder, "--out", out, "--check", photos, "--classes", *CLASSES]
        command = [sys.executable, "-m", "idapl", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=REPO, check=True)
    return SimpleNamespace(model=model, out=out, stdout=done.stdout, stderr=done.stderr)


@pytest.fixture
def traced_once(shipped, monkeypatch):
    """For tests of what follows the conversion: it gives the shipped graph, whatever the model."""
    monkeypatch.setattr(writing, "converted", lambda network: onnx.load(shipped.out))


def compared(file, model, classes=None):
    """Holds every output against `predict`, in batches of two shapes. Returns their names."""
    session = onnxruntime.InferenceSession(file)
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    outputs = [output.name for output in session.get_outputs()]
    for count, size in (1, (33, 90)), (7, (211, 120)):
        colours = np.random.default_rng(count).integers(0, 255, (count, 3))
        images = [picture(n, colour, size) for n, colour in enumerate(colours)]
        found = dict(zip(outputs, session.run(None, {"images": np.stack(images)}), strict=True))
        assert (found["scores"].shape, found["scores"].dtype) == ((count, len(names)), "float32")
        for n, expected in enumerate(model.predict(images, classes)):
            row = {name: values[n].tolist() for name, values in found.items()}
            assert dict(zip(names, row["scores"], strict=True)) == close_to(dict(expected.top))
            assert row.get("unfamiliar") == expected.unfamiliar
            if expected.labels is not None:
                cuts = dict(zip(names, row["thresholds"], strict=True))
                assert cuts == close_to(expected.thresholds)
                assert row["labels"] == [name in expected.labels for name in names]
    return outputs


def close_to(scores):
    return pytest.approx(scores, rel=5e-3, abs=1e-5)


def test_the_default_method_gives_what_predict_gives(shipped):
    outputs = compared(shipped.out, shipped.model, CLASSES)
    assert outputs == ["scores", "unfamiliar", "unfamiliar_score"]


def test_the_unfamiliar_score_is_the_distance_to_the_nearest_training_image(shipped, photos):
    trained = [np.asarray(Image.open(path)) for path in sorted(photos.glob("*/*"))]
    images = np.stack([*trained, np.zeros_like(trained[0])])
    _, flags, scores = onnxruntime.InferenceSession(shipped.out).run(None, {"images": images})
    assert (np.abs(scores) < 1e-4).sum() == len(shipped.model.model.trained_on)
    assert flags[-1]
    assert scores[flags].min() > scores[~flags].max()


def test_the_file_is_valid_has_the_documented_interface_and_names_no_folder(shipped, vit):
    assert list(shipped.out.parent.iterdir()) == [shipped.out]
    onnx.checker.check_model(onnx.load(shipped.out), full_check=True)
    session = onnxruntime.InferenceSession(shipped.out)
    [given], scores = session.get_inputs(), session.get_outputs()[0]
    assert (given.type, given.shape) == ("tensor(uint8)", ["images", "height", "width", 3])
    assert scores.shape == ["images", 3]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == CLASSES
    content = shipped.out.read_bytes()
    for private in REPO, sys.prefix, shipped.out.parents[1].name, vit, '.py"':
        assert os.fsencode(private) not in content


def test_the_command_reports_its_check_and_nothing_of_the_exporter(shipped):
    assert shipped.stdout.startswith(f"Wrote {shipped.out}: 3 classes")
    assert "on 30 of 30 images" in shipped.stdout
    ours = "Not trained", "To give a trained class", "Exporting", "Predicting", "Checking"
    assert [line for line in shipped.stderr.split("\n") if line and not line.startswith(ours)] == []


def test_the_printed_program_runs_without_idapl_and_torch(shipped, tmp_path):
    picture(3, (200, 40, 90), (300, 200)).save(tmp_path / "photo.jpg")
    barred = "import sys; sys.modules.update(idapl=None, torch=None, onnx=None)\n"
    program = barred + shipped.stdout.split("pillow:\n")[1]
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    label, score, unfamiliar = printed.rsplit(maxsplit=2)
    [expected] = shipped.model.predict(tmp_path / "photo.jpg", CLASSES)
    assert (label, unfamiliar) == (expected.label, str(expected.unfamiliar))
    assert float(score) == close_to(expected.score)


def awkward_files(folder):
    colour, exif = picture(0), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"****").replace(b"bXYZ", b"rXYZ").replace(b"****", b"bXYZ")
    clear = colour.copy()
    clear.putalpha(picture(1).getchannel("R"))
    colour.save(folder / "sideways.jpg", exif=exif)
    colour.save(folder / "profile.jpg", icc_profile=swapped)
    colour.save(folder / "broken profile.jpg", icc_profile=b"none")
    colour.convert("L").save(folder / "grey under a colour profile.jpg", icc_profile=swapped)
    colour.convert("CMYK").save(folder / "print.jpg")
    colour.save(folder / "plain.tiff")
    colour.convert("P").save(folder / "palette.gif", transparency=100)
    clear.save(folder / "clear.png", icc_profile=swapped, exif=exif)
    clear.convert("LA").save(folder / "clear grey.png")
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(folder / "deep.png")
    return sorted(folder.iterdir())


@pytest.mark.parametrize(("profiles", "depth"), [(True, 16), (False, 12)])
def test_the_printed_program_reads_files_as_predict_does(shipped, tmp_path, profiles, depth):
    settings = {"INPUT.COLOUR_PROFILES": profiles, "INPUT.BIT_DEPTH": depth}
    preprocessing = shipped.model.model.changed(settings).preprocessing
    names = {}
    exec(usage("", preprocessing, ["scores"]).split("model = ")[0], names)
    for file in awkward_files(tmp_path):
        expected = np.asarray(preprocessing.opened(file, as_displayed=True))
        assert np.abs(names["read"](file).astype(int) - expected).max() <= 1, file.name


def test_a_tagger_on_a_resnet_in_half_precision_is_exported_in_full(resnet, tmp_path, monkeypatch):
    train(draw_table(tmp_path / "table"), tmp_path / "run", resnet, "IDAPLHead", INPUT__PAD=True)
    halved = idapl.load(tmp_path / "run", settings={"MODEL.PRECISION": "bf16"})
    exported = halved.export(tmp_path / "tags.onnx")
    full = idapl.load(tmp_path / "run", settings={"USE_CUDA": False})
    outputs = compared(exported.path, full)
    assert outputs == ["scores", "labels", "thresholds", "unfamiliar", "unfamiliar_score"]
    monkeypatch.chdir(tmp_path)
    Image.open("table/5.png").save("photo.jpg")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(exported.usage, {})
    [expected] = full.predict("photo.jpg")
    tags = [name for name in full.classes if name in expected.labels]
    assert printed.getvalue() == f"{tags} {expected.unfamiliar}\n"


# Two members; thresholds that differ from image to image; a text tower that runs for each image.
@pytest.mark.parametrize("name", ["ensemble", "captions", "CoCoOp"])
def test_format_1_models_give_what_predict_gives(name, tmp_path):
    backbone = format_1.write_backbone(tmp_path / "clip")
    file = format_1.FOLDER / f"{name}.safetensors"
    model = idapl.load(file, backbone=backbone, settings={"USE_CUDA": False})
    exported = model.export(tmp_path / "model.onnx", format_1.MIXED)
    assert (exported.agreement.images, exported.agreement.same) == (5, 5)
    assert "unfamiliar" not in compared(exported.path, model, format_1.MIXED)


def test_only_our_own_export_is_replaced_and_only_if_asked(shipped, traced_once, tmp_path):
    ours, theirs, notes = (tmp_path / name for name in ("ours.onnx", "theirs.onnx", "notes.txt"))
    graph = onnx.load(shipped.out)
    graph.doc_string = "earlier"
    onnx.save(graph, ours)
    graph.producer_name = "pytorch"
    onnx.save(graph, theirs)
    notes.write_text("idapl")
    (tmp_path / "dangling").symlink_to("nowhere")
    before = [file.read_bytes() for file in (ours, theirs, notes)]
    for out, overwrite, message in [
        (ours, False, "Replace it with --overwrite"),
        (theirs, True, "not an export of idapl"),
        (notes, True, "not an export of idapl"),
        (tmp_path / "dangling", True, "not an export of idapl"),
        (tmp_path, True, "is a folder"),
        (notes / "model.onnx", True, "not a writable folder"),
    ]:
        with pytest.raises(IdaplError, match=message):
            shipped.model.export(out, CLASSES, overwrite=overwrite)
    assert [file.read_bytes() for file in (ours, theirs, notes)] == before
    (tmp_path / "latest").symlink_to(ours)
    shipped.model.export(tmp_path / "latest", CLASSES, overwrite=True)
    assert ours.read_bytes() == shipped.out.read_bytes()


def test_a_file_that_appears_during_the_export_is_kept(shipped, tmp_path, monkeypatch):
    def converted(network):
        (tmp_path / "model.onnx").write_text("mine")
        return onnx.load(shipped.out)

    monkeypatch.setattr(writing, "converted", converted)
    with pytest.raises(IdaplError, match="not an export of idapl"):
        shipped.model.export(tmp_path / "model.onnx", CLASSES, overwrite=True)
    assert (tmp_path / "model.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    "other", [{"INPUT.PAD": True}, {"INPUT.INTERPOLATION": "nearest"}, {"classes": CLASSES[::-1]}]
)
def test_a_file_that_disagrees_leaves_the_earlier_one(shipped, traced_once, tmp_path, other):
    settings = dict(other)
    classes, out = settings.pop("classes", CLASSES), tmp_path / "out" / shipped.out.name
    shutil.copytree(shipped.out.parent, out.parent)
    with pytest.raises(IdaplError, match="differs from ours.* on image . of the check"):
        idapl.load(shipped.model.folder, settings=settings).export(out, classes, overwrite=True)
    assert [file.read_bytes() for file in out.parent.iterdir()] == [shipped.out.read_bytes()]


def test_two_classes_of_one_name_are_checked_apart(shipped):
    model = shipped.model.model
    classes = resolve(named_classes(CLASSES), model.classes)
    namesakes = [dataclasses.replace(c, name="crane") if c in model.classes else c for c in classes]
    assert Check(model, namesakes, []).passed_by(shipped.out.read_bytes()).same == 5


def test_bad_input_is_refused_before_the_slow_part(shipped, tmp_path, monkeypatch):
    monkeypatch.delattr(conversion, "_traced")
    out = tmp_path / "model.onnx"
    for arguments, message in [
        ({"check": tmp_path / "absent.jpg"}, "absent.jpg: No such file"),
        ({"check": [3]}, "must be a path"),
        ({"classes": "yak"}, "a list of names"),
    ]:
        with pytest.raises(IdaplError, match=message):
            shipped.model.export(out, **arguments)
    monkeypatch.setattr(conversion, "MOST_BYTES", 10**5)
    with pytest.raises(IdaplError, match="one ONNX file holds about 2 GB"):
        shipped.model.export(out)
    assert not out.exists()


def test_a_scorer_that_has_no_graph_is_refused(vit, tmp_path, monkeypatch, capfd):
    class Branching(nn.Module):
        def forward(self, features):
            return features[:, :3] if features.sum() > 0 else features[:, 3:6]

    monkeypatch.setattr(ZeroshotCLIP, "scorer", lambda self, classes: Branching())
    out = tmp_path / "model.onnx"
    assert main(["export", vit, "--out", str(out), "--classes", "a,b,c"]) == 1
    _, error = capfd.readouterr().err.splitlines()
    assert error.startswith("error: torch cannot express this model in ONNX: ")
    assert not out.exists()
    assert logging.getLogger("idapl").isEnabledFor(logging.ERROR)


def test_a_missing_library_is_named_with_its_extra(shipped, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("idapl.engine.export")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(IdaplError, match=r'onnxscript library.*pip install "idapl\[onnx\]"'):
        shipped.model.export(tmp_path / "model.onnx")
