"""How `idapl predict` understands its images and its classes."""

import json

import pytest

from idapl.cli.main import main
from tests.support import draw, draw_folder, picture, train

TRAINED = ["banded", "bubbly", "tench, Tinca tinca"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, vit):
    folder = tmp_path_factory.mktemp("predict")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDAPL_CACHE", str(folder / "cache"))
        train(draw_folder(folder / "data", TRAINED, 3), folder / "run", vit)
    return str(folder / "run")


def predicted(capsys, *arguments):
    capsys.readouterr()
    assert main(["predict", "--json", *map(str, arguments)]) == 0
    output = capsys.readouterr()
    return json.loads(output.out), output.err


def test_images_are_found_by_content_and_other_files_counted(run, tmp_path, capsys):
    for name in ("a.jpg", "b", "c.jpg_large", "d.mpo"):
        picture(0).save(tmp_path / name, "JPEG")
    (tmp_path / "notes.txt").write_text("BMW")
    entries, errors = predicted(capsys, run, tmp_path)
    assert len(entries) == 4
    assert "Passed over 1 file that is not an image" in errors


@pytest.mark.parametrize(
    ("words", "classes", "untrained"),
    [
        (["banded,", "bubbly"], TRAINED[:2], None),
        (["banded,bubbly"], TRAINED[:2], None),
        (["banded, Tench, tinca tinca"], TRAINED[::2], None),
        (["names.csv"], TRAINED, None),
        (["banded", "bubly,gnu"], ["banded", "bubly", "gnu"], "'bubly', 'gnu'"),
    ],
)
def test_class_lists(run, tmp_path, monkeypatch, capsys, words, classes, untrained):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.csv").write_text("\n".join(f'"{name}"' for name in TRAINED))
    [entry], errors = predicted(capsys, run, draw(tmp_path / "a.png"), "--classes", *words)
    assert sorted(best["label"] for best in entry["top"]) == classes
    assert untrained in errors if untrained else not errors


def test_scoring_settings_follow_but_a_class_may_be_called_seed(run, tmp_path, capsys):
    image = draw(tmp_path / "a.png", 0)
    [usual], _ = predicted(capsys, run, image, "--classes", "soil", "SEED", "leaf")
    [changed], _ = predicted(
        capsys, run, image, "--classes", "soil", "SEED", "leaf", "INPUT.PIXEL_STD", "(1, 1, 1)"
    )
    assert {entry["label"] for entry in changed["top"]} == {"soil", "SEED", "leaf"}
    assert changed["score"] != usual["score"]
