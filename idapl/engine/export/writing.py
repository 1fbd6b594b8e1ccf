"""From a model to a checked ONNX file in its place."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

import idapl
from idapl.categories import Category
from idapl.data.in_memory import Images, as_source, each_image
from idapl.engine.export.checking import Agreement, Check
from idapl.engine.export.conversion import converted
from idapl.engine.export.network import Network
from idapl.engine.export.usage import usage
from idapl.engine.models.saving import Scoring
from idapl.engine.predicting.prediction import expanded
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike, as_path
from idapl.support.files import write_atomically

_PRODUCER = "idapl"


@dataclass(frozen=True)
class Exported:
    """An ONNX file that has been written."""

    path: Path
    classes: list[str]  # in the order of its scores
    agreement: Agreement  # with `predict`, on the images that it was checked on
    usage: str  # a program that runs it with onnxruntime, NumPy and Pillow alone


def export(
    model: Scoring,
    classes: Sequence[Category],
    out: PathLike,
    check: Images | None,
    overwrite: bool,
) -> Exported:
    """Writes nothing unless the file agrees with the model on `check`, or else on drawn images."""
    out = as_path(out, "out")
    _require_free(out, overwrite)
    images = [] if check is None else [as_source(one) for one in expanded(each_image(check))]
    model, names = _on_the_cpu_in_fp32(model), [category.name for category in classes]
    comparison, network = Check(model, classes, images), Network(model, classes)
    preprocessing = network.preprocessings[0]
    # The file carries its instructions, but not the place where it was first put.
    instructions = usage("model.onnx", preprocessing, network.outputs)
    content = _described(converted(network), names, instructions).SerializeToString()
    agreement = comparison.passed_by(content)
    _require_free(out, overwrite)  # minutes may have passed
    write_atomically(out.resolve(), content)
    return Exported(out, names, agreement, usage(str(out), preprocessing, network.outputs))


def _on_the_cpu_in_fp32(model: Scoring) -> Scoring:
    halved = any(member.cfg.MODEL.PRECISION not in ("auto", "fp32") for member in model.members)
    # Naming the precision where `auto` would do has the text tower built for nothing.
    return model.changed({"MODEL.DEVICE": "cpu"} | ({"MODEL.PRECISION": "fp32"} if halved else {}))


def _described(model: onnx.ModelProto, classes: list[str], instructions: str) -> onnx.ModelProto:
    model.producer_name, model.producer_version = _PRODUCER, idapl.__version__
    model.doc_string = instructions
    onnx.helper.set_model_props(model, {"classes": json.dumps(classes)})
    return model


def _require_free(out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise IdaplError(f"{out} is a folder. Name a file, such as {out / 'model.onnx'}.")
    if os.path.lexists(out):
        if not (out.is_file() and _is_ours(out)):
            raise IdaplError(f"{out} exists and is not an export of idapl. Choose another name.")
        if not overwrite:
            raise IdaplError(f"{out} holds an earlier export. Replace it with --overwrite.")
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise IdaplError(f"{out} cannot be written: {folder} is not a writable folder.")


def _is_ours(file: Path) -> bool:
    """An ONNX file starts with its format's version, in two bytes, and then names its producer."""
    signature = onnx.ModelProto(producer_name=_PRODUCER).SerializeToString()
    with file.open("rb") as opened:
        return opened.read(2 + len(signature))[2:] == signature
