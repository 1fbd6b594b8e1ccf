"""Finds the architecture and the weights that a backbone's name stands for."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import open_clip
import safetensors.torch
from torch import Tensor

from idapl.errors import IdaplError, unknown
from idapl.support.files import read_json
from idapl.support.torch_archives import is_torchscript, read_archive

OPENAI = {
    name: name.replace("/", "-").replace("@336px", "-336") + "-quickgelu"
    for name in (
        *("RN50", "RN101", "RN50x4", "RN50x16", "RN50x64"),
        *("ViT-B/32", "ViT-B/16", "ViT-L/14", "ViT-L/14@336px"),
    )
}
_PLAIN_MODEL = {"embed_dim", "vision_cfg", "text_cfg", "quick_gelu"}
_PLAIN_TEXT = {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"}


@dataclass(frozen=True)
class Weights:
    architecture: dict[str, Any]  # the arguments of open_clip.CLIP
    tensors: dict[str, Tensor]
    preprocessing: dict[str, Any]  # may hold a mean and a std


def find_weights(name: str) -> Weights:
    """`name` is OpenAI's name or file, ARCHITECTURE:TAG, ARCHITECTURE:FILE or a model folder."""
    path = Path(name)
    if name in OPENAI:
        return _from_open_clip(OPENAI[name], "openai")
    if path.is_dir():
        return _from_folder(path)
    if path.is_file():
        return _from_openai_file(path)
    if ":" in name:
        return _from_open_clip(*name.split(":", 1))
    if path.suffix in (".pt", ".bin", ".safetensors") or path.is_absolute():
        raise IdaplError(f"{path}: no such backbone file.")
    raise unknown("backbone", name, [*OPENAI, *open_clip.list_pretrained(as_str=True)])


def absolute_name(name: str) -> str:
    """The same backbone, named so that it is found from any folder."""
    if name not in OPENAI and Path(name).exists():
        return str(Path(name).resolve())
    model, _, tag = name.partition(":")
    return f"{model}:{Path(tag).resolve()}" if Path(tag).is_file() else name


def _from_open_clip(model: str, tag: str) -> Weights:
    if model not in open_clip.list_models():
        raise unknown("OpenCLIP architecture", model, open_clip.list_models())
    architecture = _supported(model, open_clip.get_model_config(model))
    if Path(tag).is_file():
        return Weights(architecture, _read_tensors(Path(tag)), {})
    source = open_clip.get_pretrained_cfg(model, tag)
    if not source:
        raise unknown(
            f"file or tag of {model}", tag, open_clip.list_pretrained_tags_by_model(model)
        )
    try:
        file = open_clip.download_pretrained(source)
    except OSError as error:
        raise IdaplError(
            f"Cannot download the weights of {model}:{tag}; give a local file as the backbone "
            f"instead. {str(error).splitlines()[0]}"
        ) from None
    # Weights trained with QuickGELU are wrong under GELU, whatever the architecture's name says.
    architecture["quick_gelu"] = source.get("quick_gelu", architecture.get("quick_gelu", False))
    return Weights(architecture, _read_tensors(Path(file)), source)


def _from_folder(folder: Path) -> Weights:
    config = read_json(folder / "open_clip_config.json")
    architecture = _supported(str(folder), config["model_cfg"])
    for file in ("open_clip_model.safetensors", "open_clip_pytorch_model.bin"):
        if (folder / file).is_file():
            tensors = _read_tensors(folder / file)
            return Weights(architecture, tensors, config.get("preprocess_cfg", {}))
    raise IdaplError(f"{folder}: open_clip_model.safetensors is missing.")


def _from_openai_file(path: Path) -> Weights:
    if not is_torchscript(path):
        raise IdaplError(
            f"{path} is not one of OpenAI's files, so its architecture and activation are unknown. "
            f"Name them too, for example ViT-B-32:{path} or ViT-B-32-quickgelu:{path}."
        )
    tensors = _read_tensors(path)
    try:
        return Weights(_openai_architecture(tensors), tensors, {})
    except KeyError as missing:
        raise IdaplError(f"{path} is not a CLIP model: it has no {missing}.") from None


def _openai_architecture(tensors: dict[str, Tensor]) -> dict[str, Any]:
    def count(prefix: str) -> int:
        return len({k.removeprefix(prefix).split(".")[0] for k in tensors if k.startswith(prefix)})

    vision: dict[str, Any]
    if "visual.proj" in tensors:
        width, _, patch, _ = tensors["visual.conv1.weight"].shape
        side = math.isqrt(len(tensors["visual.positional_embedding"]) - 1)
        layers = count("visual.transformer.resblocks.")
        vision = {"layers": layers, "width": width, "patch_size": patch, "image_size": side * patch}
    else:
        side = math.isqrt(len(tensors["visual.attnpool.positional_embedding"]) - 1)
        vision = {
            "layers": [count(f"visual.layer{stage}.") for stage in (1, 2, 3, 4)],
            "width": len(tensors["visual.layer1.0.conv1.weight"]),
            "image_size": side * 32,
        }
    length, width = tensors["positional_embedding"].shape
    layers = count("transformer.resblocks.")
    return {
        "embed_dim": tensors["text_projection"].shape[1],
        "quick_gelu": True,
        "vision_cfg": vision,
        "text_cfg": {
            "context_length": length,
            "width": width,
            "heads": width // 64,
            "layers": layers,
        },
    }


def _supported(name: str, architecture: dict[str, Any]) -> dict[str, Any]:
    """Packing is exact only for CLIP's own causal tower, pooled at the end token."""
    others = (set(architecture) - _PLAIN_MODEL) | (set(architecture["text_cfg"]) - _PLAIN_TEXT)
    if others:
        raise IdaplError(
            f"The text tower of {name} is not supported: it differs from CLIP's "
            f"({', '.join(sorted(others))})."
        )
    return architecture


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError as error:
            raise IdaplError(f"{path}: not a readable safetensors file ({error}).") from None
    return {
        name.removeprefix("state_dict.").removeprefix("module."): value
        for name, value in read_archive(path).items()
        if isinstance(value, Tensor)
    }
