"""Builds a method, and fills it with what it has learned."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from idapl.categories import Category
from idapl.config.tree import Config, flatten
from idapl.engine.settings.inputs import backbone
from idapl.errors import IdaplError
from idapl.methods.method import Method
from idapl.methods.registry import method_named


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Random draws inside follow the seed. The caller's random state is neither used nor moved."""
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            state = torch.Generator(gpu).manual_seed(seed).get_state()
            torch.get_device_module(gpu).set_rng_state(state, gpu)
        yield


def build_method(cfg: Config, classes: Sequence[Category]) -> Method:
    """The method as it starts, ready to score."""
    clip = backbone(cfg)
    with seeded(cfg.SEED, clip.device):
        method = method_named(cfg.TRAINER.NAME)(clip, flatten(cfg), classes)
    return method.to(clip.device).eval()


def make_room(method: Method, tensors: dict[str, Tensor]) -> None:
    """Gives each tensor that starts empty the shape and type of its namesake."""
    for key, own in method.state_dict(keep_vars=True).items():
        if own.numel() == 0 and key in tensors:
            own.data = torch.empty_like(tensors[key], device=own.device)


def load_learned(method: Method, tensors: dict[str, Tensor], origin: object) -> None:
    """Strictly: a tensor that is missing, spare or of another shape is an error."""
    make_room(method, tensors)
    expected = {key: tuple(tensor.shape) for key, tensor in method.learned().items()}
    given = {key: tuple(tensor.shape) for key, tensor in tensors.items()}
    for key in sorted(expected.keys() | given.keys()):
        if expected.get(key) != given.get(key):
            raise IdaplError(
                f"{origin} does not fit {type(method).__name__} with these settings: {key} is "
                f"{given.get(key, 'absent')} there and {expected.get(key, 'absent')} here."
            )
    method.load_state_dict(tensors, strict=False)
