"""Builds one of open_clip's towers around its trained tensors, with no time spent on noise."""

import contextlib
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from idapl.backbone import hub, skeletons
from idapl.backbone.architectures import Architecture
from idapl.backbone.optional import import_transformers
from idapl.errors import IdaplError

# The draws of torch.nn.init, and the steps by which timm makes a truncated normal of one.
_INITIALISERS = {"normal_", "uniform_", "kaiming_uniform_", "erfinv_", "mul_", "add_", "clamp_"}


def empty_image_tower(architecture: Architecture) -> Any:
    """open_clip's image tower, with parameters that have shapes and no values."""
    if skeletons.has_image_skeleton(architecture):
        with _without_initialisation():
            return skeletons.image_skeleton(architecture)
    from open_clip.model import _build_vision_tower  # slow to import

    settings = architecture["vision_cfg"] | {"timm_model_pretrained": False}
    with _without_initialisation():
        return _build_vision_tower(architecture["embed_dim"], settings, _quick_gelu(architecture))


def empty_text_tower(architecture: Architecture) -> Any:
    """open_clip's text tower, with parameters that have shapes and no values."""
    if skeletons.has_text_skeleton(architecture):
        with _without_initialisation():
            return skeletons.text_skeleton(architecture)
    from open_clip.mammut_model import _build_multimodal_decoder_tower  # slow to import
    from open_clip.model import _build_text_tower

    if "text_cfg" in architecture:
        build, settings = _build_text_tower, architecture["text_cfg"]
        if not architecture.get("custom_text"):  # open_clip's plain CLIP class ignores this mask
            settings = settings | {"use_pad_mask": False}
    else:
        build, settings = _build_multimodal_decoder_tower, architecture["multimodal_cfg"]
    if encoder := settings.get("hf_model_name"):
        _check_encoder(encoder)
        settings = settings | {"hf_model_pretrained": False}
        settings.pop("hf_model_dtype", None)  # its weights stay in fp32, as all others' do
    with _without_initialisation():
        return build(architecture["embed_dim"], settings, _quick_gelu(architecture))


def fitted(tower: nn.Module, tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    """Those of `tensors` that are the tower's state. All its weights must be there, and no more."""
    expected = tower.state_dict()
    wrong = [k for k in expected if k not in tensors or tensors[k].shape != expected[k].shape]
    wrong += [key for key in tensors if key.endswith(".weight") and key not in expected]
    if wrong:
        raise IdaplError(f"The weights of {name} do not fit its architecture: see {wrong[0]}.")
    return {key: tensors[key] for key in expected}


def filled(tower: nn.Module, state: dict[str, Tensor]) -> Any:
    """The tower, frozen around `state`. Tensors that are in fp32 already are not copied."""
    exact = {key: state[key].to(empty.dtype) for key, empty in tower.state_dict().items()}
    tower.requires_grad_(False).eval().load_state_dict(exact, assign=True)
    return tower


def _quick_gelu(architecture: Architecture) -> bool:
    return architecture.get("quick_gelu", False)


def _check_encoder(name: str) -> None:
    """open_clip reads this configuration next, and would offer to run code that it names."""
    transformers = import_transformers(f"The text encoder {name}")
    try:
        transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise IdaplError(f"Cannot build the text encoder {name}. {hub.first_line(error)}") from None


@contextlib.contextmanager
def _without_initialisation() -> Iterator[None]:
    # A tower may be built in the midst of a seeded step, whose random numbers must not move.
    with torch.random.fork_rng(devices=[]), _Uninitialised():
        try:
            yield
        except (ArithmeticError, AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise IdaplError(
                f"open_clip {version('open-clip-torch')} cannot build this backbone from its "
                f"configuration: {hub.first_line(error) or type(error).__name__}"
            ) from error


class _Uninitialised(TorchFunctionMode):
    """Skips writes to parameters, whose memory is then never touched.

    The meta device would not do: some towers compute buffers that no file holds, and some run
    their first layers to learn a shape.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and getattr(func, "__name__", "") in _INITIALISERS:
            return target
        return func(*args, **kwargs)
