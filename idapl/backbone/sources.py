"""What a backbone's name stands for: an architecture, its preprocessing, and where weights lie."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from idapl.backbone import catalogue, hub
from idapl.backbone.architectures import Architecture, checked, openai_architecture
from idapl.backbone.names import ACTIVATIONS, HUB, OPENAI, Name, local_path, parse
from idapl.backbone.skeletons import has_text_skeleton
from idapl.errors import IdaplError, unknown
from idapl.support.files import read_json
from idapl.support.torch_archives import is_torchscript, read_archive

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")
_pretrained = catalogue.part("pretrained")


@dataclass(frozen=True)
class Source:
    """The weights are in a local `folder`, in a Hub `repository`, or at a full path."""

    architecture: Architecture
    preprocessing: dict[str, Any]  # what it leaves out is as for OpenAI's models
    files: tuple[str, ...] = WEIGHTS  # the first that exists holds the weights
    folder: Path | None = None
    repository: str = ""
    model: str = ""  # open_clip's name of the architecture, if it was given by name


def find_source(name: str) -> Source:
    """Resolves any form of name, without fetching weights."""
    if name.startswith(HUB):
        return _from_hub(name.removeprefix(HUB))
    parts = parse(name)
    path = local_path(parts.path)
    if parts.architecture:
        return _from_open_clip(parts)
    if name and path.is_dir():
        return Source(*_read_config(path / CONFIG, name), folder=path)
    if path.is_file():
        return _from_openai_file(path)
    if path.is_absolute() or (":" not in name and path.suffix in (".pt", ".bin", ".safetensors")):
        raise IdaplError(f"{path}: no such backbone file.")
    if ":" in name:
        raise unknown("OpenCLIP architecture", name.partition(":")[0], catalogue.models())
    raise unknown("backbone", name, [*OPENAI, *_pretrained.list_pretrained(as_str=True)])


def names_backbone(text: str) -> bool:
    """Whether it is meant as a backbone, where a run could stand too. It may yet be misspelt."""
    path = local_path(text)
    if path.is_dir():
        return (path / CONFIG).is_file()
    if path.is_file():
        return is_torchscript(path)
    return text.startswith(HUB) or bool(parse(text).architecture) or text in catalogue.models()


def _from_hub(repository: str) -> Source:
    config = hub.fetch(repository, CONFIG)
    if config is None:
        raise IdaplError(f"{HUB}{repository} is not an open_clip model: it has no {CONFIG}.")
    return Source(*_read_config(config, HUB + repository), repository=repository)


def _read_config(path: Path, name: str) -> tuple[Architecture, dict[str, Any]]:
    config = read_json(path)
    if not isinstance(config, dict) or "model_cfg" not in config:
        raise IdaplError(f"{path}: model_cfg is missing.")
    if not has_text_skeleton(config["model_cfg"]):
        from open_clip.factory import _translate_external_config  # slow to import

        config = _translate_external_config(config)  # older spellings of MaMMUT's
    return checked(config["model_cfg"], name), config.get("preprocess_cfg") or {}


def _from_open_clip(parts: Name) -> Source:
    model, tag, file = parts.architecture, parts.tag, local_path(parts.path)
    architecture = checked(catalogue.configuration(model), model)
    if parts.path and not file.is_file():
        if tag or file.suffix or file.is_absolute():
            raise IdaplError(f"{file}: no such backbone file. {_tags_in_words(model)}")
        raise unknown(
            f"file or tag of {model}", parts.path, _pretrained.list_pretrained_tags_by_model(model)
        )
    quick_gelu, preprocessing = _training_of(model, tag or _agreed_tag(model, parts.path))
    architecture["quick_gelu"] = quick_gelu
    if parts.path:
        return Source(architecture, preprocessing, (str(file),), model=model)
    repository, _, own = _pretrained.get_pretrained_cfg(model, tag)["hf_hub"].rpartition("/")
    files = (str(Path(own).with_suffix(".safetensors")), own) if own else WEIGHTS
    return Source(architecture, preprocessing, files, repository=repository, model=model)


def _training_of(model: str, tag: str) -> tuple[bool, dict[str, Any]]:
    """Whether weights of that tag were trained with QuickGELU, and on which preprocessing."""
    if tag in ACTIVATIONS:
        return tag == "quickgelu", {}
    entry = _pretrained.get_pretrained_cfg(model, tag)
    # Weights trained with QuickGELU are wrong under GELU, whatever the architecture's name says.
    quick_gelu = entry.get("quick_gelu", catalogue.configuration(model).get("quick_gelu", False))
    return quick_gelu, {key: entry.get(key) for key in _PREPROCESSING}


def _agreed_tag(model: str, file: str) -> str:
    """A bare file says neither activation nor preprocessing: all tags must agree on them."""
    tags = _pretrained.list_pretrained_tags_by_model(model)
    if tags and all(_training_of(model, tag) == _training_of(model, tags[0]) for tag in tags):
        return tags[0]
    advice = (
        f"If it was trained on OpenAI's preprocessing, name its activation: {model}:gelu:{file} or "
        f"{model}:quickgelu:{file}."
    )
    if tags:
        descent = f"Name the tag that it descends from, as in {model}:{tags[0]}:{file}."
        advice = f"{descent} {_tags_in_words(model)} {advice}"
    raise IdaplError(f"The activation and preprocessing of {model}:{file} are unknown. {advice}")


def _tags_in_words(model: str) -> str:
    tags = _pretrained.list_pretrained_tags_by_model(model)
    return f"The tags of {model} are {', '.join(tags)}." if tags else ""


def _from_openai_file(path: Path) -> Source:
    if not is_torchscript(path):
        raise IdaplError(
            f"{path} is not one of OpenAI's files, so its architecture and activation are unknown. "
            f"Name the model that it descends from too, for example ViT-B-32:openai:{path}."
        )
    content = read_archive(path, shapes_only=True)
    tensors = {key: value for key, value in content.items() if isinstance(value, Tensor)}
    try:
        return Source(openai_architecture(tensors), {}, (str(path),))
    except KeyError as missing:
        raise IdaplError(f"{path} is not a CLIP model: it has no {missing}.") from None
