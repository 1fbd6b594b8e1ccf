"""A trained model: a method with its settings and its history, ready to score images."""

import copy
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from idapl.backbone.linear import FrozenLinear
from idapl.categories import Category
from idapl.config.tree import Config, flatten
from idapl.data.image_reader import ImageReader
from idapl.engine.configuration import backbone, preprocessing
from idapl.engine.models.thresholds import YARDSTICK
from idapl.errors import IdaplError
from idapl.methods.method import Method
from idapl.methods.registry import method_named
from idapl.support.files import digest


def build_method(cfg: Config, classes: Sequence[Category]) -> Method:
    clip = backbone(cfg)
    with torch.random.fork_rng(devices=[]):  # the caller's random state is neither used nor moved
        torch.default_generator.manual_seed(cfg.SEED)
        return method_named(cfg.TRAINER.NAME)(clip, cfg, classes).to(clip.device)


def load_learned(method: Method, tensors: dict[str, Tensor], origin: Path) -> None:
    """Strictly: a tensor that is missing, spare or of another shape is an error."""
    expected = {key: tuple(tensor.shape) for key, tensor in method.learned().items()}
    given = {key: tuple(tensor.shape) for key, tensor in tensors.items()}
    for key in sorted(expected.keys() | given.keys()):
        if expected.get(key) != given.get(key):
            raise IdaplError(
                f"{origin} does not fit {type(method).__name__} with these settings: {key} is "
                f"{given.get(key, 'absent')} there and {expected.get(key, 'absent')} here."
            )
    method.load_state_dict(tensors, strict=False)


@dataclass
class Model:
    method: Method
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained
    thresholds: Tensor | None = None  # of a multi-label model, one for each of its classes

    @property
    def cfg(self) -> Config:
        return self.method.cfg

    @property
    def classes(self) -> list[Category]:
        return self.method.classes

    @property
    def multi_label(self) -> bool:
        return self.thresholds is not None

    @property
    def yardstick(self) -> list[Category]:
        """Classes to score after those asked for, because its thresholds are relative to them."""
        return YARDSTICK if self.cfg.DATASET.TRAIN_ON == "captions" else []

    def fingerprint(self) -> str:
        """Equal for two models only if they give the same scores."""
        tensors = {
            key: hashlib.sha256(tensor.cpu().numpy().tobytes()).hexdigest()
            for key, tensor in self.method.learned().items()
        }
        settings = flatten({"TRAINER": self.cfg.TRAINER, "INPUT": self.cfg.INPUT})
        clip, classes = self.method.clip, [dataclasses.astuple(c) for c in self.classes]
        return digest(tensors, settings, classes, clip.fingerprint, clip.precision)

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        return self.method.extra_resources(classes)

    def score_files(
        self, paths: Sequence[Path], classes: Sequence[Category], as_displayed: bool
    ) -> Iterator[Tensor]:
        """Scores (images, classes), a batch at a time, through the stored features."""
        clip, encoder = self.method.clip, self.method.encoder(training=False)
        reader = ImageReader(clip, encoder, preprocessing(self.cfg, clip), as_displayed)
        scorer, size = self._scorer(classes), self.cfg.DATALOADER.TEST.BATCH_SIZE
        return (scorer(inputs).cpu() for inputs in reader.batches(paths, size))

    def prepare(self, image: Image.Image) -> list[Tensor]:
        """What `image_scorer` reads of one RGB image."""
        return [preprocessing(self.cfg, self.method.clip).cropped(image)]

    def pixels(self, prepared: Tensor) -> Tensor:
        return preprocessing(self.cfg, self.method.clip).normalised(prepared)

    def image_scorer(self, classes: Sequence[Category]) -> Callable[[list[Tensor]], Tensor]:
        """Scores a batch of prepared images, and stores nothing."""
        module, device = self.pixel_scorer(classes), self.method.clip.device
        return lambda prepared: module(self.pixels(prepared[0].to(device))).cpu()

    def pixel_scorer(self, classes: Sequence[Category]) -> nn.Module:
        return nn.Sequential(self.method.encoder(training=False), self._scorer(classes))

    def module(self, classes: Sequence[Category]) -> nn.Module:
        """`pixel_scorer` with weights of its own, in standard operators only."""
        module = copy.deepcopy(self.pixel_scorer(classes))
        for layer in module.modules():
            if isinstance(layer, FrozenLinear):
                layer.portable = True
        return module.cpu().float().eval()

    def _scorer(self, classes: Sequence[Category]) -> nn.Module:
        with torch.no_grad(), torch.autocast(self.method.clip.device.type, enabled=False):
            return self.method.scorer(classes)
