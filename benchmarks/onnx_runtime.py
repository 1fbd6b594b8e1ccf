"""ONNX Runtime on open_clip's image tower, in fp32 and with its own dynamic int8."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from open_clip.model import _build_vision_tower

from idapl.backbone.weights import find_weights


def towers(backbone, pixels):
    """By precision, a function from a batch like `pixels` to its features."""
    weights = find_weights(backbone)
    sizes = weights.architecture
    tower = _build_vision_tower(sizes["embed_dim"], sizes["vision_cfg"], sizes.get("quick_gelu"))
    state = {k.removeprefix("visual."): t for k, t in weights.tensors.items() if "visual." in k}
    tower.eval().load_state_dict(state)
    program = torch.onnx.export(tower, (pixels,), input_names=["x"], dynamo=True, verbose=False)
    model = program.model_proto
    del model.graph.value_info[:]  # the quantiser infers shapes of its own
    with tempfile.TemporaryDirectory() as folder:
        full, small = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, full)
        # Seven bits keep a processor without VNNI from overflowing.
        quantize_dynamic(full, small, ["MatMul"], per_channel=True, reduce_range=True)
        for file in (full, small):
            yield file.stem, _runner(file)


def _runner(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda pixels: torch.from_numpy(session.run(None, {"x": pixels.numpy()})[0])
