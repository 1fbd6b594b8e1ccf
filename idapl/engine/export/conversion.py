"""Turns a `Network` into an ONNX model, and puts the resizing in front of it."""

import contextlib
import io
import itertools
import logging
import warnings
from collections.abc import Iterator

import onnx
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

from idapl.backbone.linear import portable_copy
from idapl.engine.export.network import Network
from idapl.engine.export.resizing import IMAGES, OPSET, resizing
from idapl.errors import IdaplError

MOST_BYTES = 2_100_000_000  # of weights; with the graph they must stay under 2**31


def converted(network: Network) -> onnx.ModelProto:
    """A model that takes any number of images of any size, and says nothing of this machine."""
    _require_room(network)
    fronts = [resizing(p, f"resizing_{n}.") for n, p in enumerate(network.preprocessings)]
    model = _traced(network, [front.output[0].name for front in fronts])
    graph = model.graph
    for place, node in enumerate(node for front in fronts for node in front.node):
        graph.node.insert(place, node)
    del graph.input[:], graph.value_info[:]  # the latter has the exporter's names for the axes
    graph.input.append(fronts[0].input[0])
    graph.value_info.extend(front.output[0] for front in fronts)
    for output in graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = IMAGES
        del output.metadata_props[:]
    return model


def _require_room(network: Network) -> None:
    tensors = itertools.chain(network.parameters(), network.buffers())
    size = sum({tensor.data_ptr(): tensor.nbytes for tensor in tensors}.values())
    if size > MOST_BYTES:
        raise IdaplError(
            f"The model's weights take {size / 1e9:.1f} GB, and one ONNX file holds about 2 GB. "
            "Train it on a smaller backbone."
        )


def _traced(network: Network, inputs: list[str]) -> onnx.ModelProto:
    sizes = [preprocessing.size for preprocessing in network.preprocessings]
    squares = [torch.zeros(2, size, size, 3, dtype=torch.uint8) for size in sizes]
    try:
        with _silenced(), torch.no_grad():
            program = torch.onnx.export(
                portable_copy(network),
                (squares,),
                input_names=inputs,
                output_names=network.outputs,
                dynamic_shapes=([{0: torch.export.Dim.DYNAMIC} for _ in squares],),
                opset_version=OPSET,
                dynamo=True,
                optimize=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise IdaplError(f"torch cannot express this model in ONNX: {_cause(error)}") from error
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with its paths
    return program.model_proto


def _cause(error: BaseException) -> str:
    """The first line of the innermost error. The outer ones are pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The exporter warns and logs about its own workings, and prints the graph if it fails."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
