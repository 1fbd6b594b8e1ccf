"""A trained model: a method with its settings and its history, ready to score images."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.linear import portable_copy
from idapl.categories import Category
from idapl.config.setting import Settings
from idapl.config.tree import Config, flatten
from idapl.data.decoding import Source
from idapl.data.image_reader import ImageReader
from idapl.data.images import Preprocessing
from idapl.engine.models.cross_validated import CrossValidated
from idapl.engine.models.predictor import Predictor
from idapl.engine.models.state import build_method, load_learned
from idapl.engine.models.thresholds import YARDSTICK
from idapl.engine.settings.inputs import backbone, preprocessing
from idapl.engine.settings.testing import rescored
from idapl.errors import IdaplError
from idapl.methods.method import Method
from idapl.methods.registry import method_named, source_of
from idapl.support.files import digest
from idapl.support.tensors import tensor_digests


class Scored(NamedTuple):
    """What a model makes of a batch of images."""

    scores: Tensor  # (images, classes)
    unfamiliar: Tensor | None = None  # (images,), from a method that can tell

    @classmethod
    def of(cls, scorer: nn.Module, inputs: Tensor) -> "Scored":
        """What a method's scorer says of its encoder's outputs, on the CPU."""
        unfamiliar = getattr(scorer, "unfamiliar", None)
        return cls(scorer(inputs).cpu(), unfamiliar(inputs).cpu() if unfamiliar else None)


@dataclass(frozen=True)
class Saved:
    """What a file holds of a method, kept until the method is needed."""

    origin: Path
    tensors: dict[str, Tensor]
    backbone: dict[str, Any]  # its name, and the fingerprints of all and of the image weights
    predictor: Predictor | None = None


@dataclass(eq=False)
class Model:
    """Builds its method on first use, since that takes the text tower."""

    cfg: Config
    classes: list[Category]
    record: dict[str, Any] = field(default_factory=dict)  # how it was trained
    thresholds: Tensor | None = None  # of a multi-label model, one for each of its classes
    trained_on: Mapping[str, int] = field(default_factory=dict)  # digest's start to example's place
    cross_validated: CrossValidated | None = None  # if its method can tell
    saved: Saved | None = None  # without it, the method is as it starts

    @functools.cached_property
    def method(self) -> Method:
        """The module that holds what was learned."""
        if self.saved:
            self._require_weights("fingerprint", self.clip.fingerprint)
        method = build_method(self.cfg, self.classes)
        if self.saved:
            load_learned(method, self.saved.tensors, self.saved.origin)
        return method

    @functools.cached_property
    def clip(self) -> Clip:
        """The frozen backbone."""
        return backbone(self.cfg)

    @property
    def members(self) -> list["Model"]:
        """Itself alone, where an ensemble has two."""
        return [self]

    @property
    def multi_label(self) -> bool:
        """Whether it tags an image, and does not choose one class."""
        return self.thresholds is not None

    @property
    def gives_probabilities(self) -> bool:
        """Whether its scores are logits. Those of some multi-label methods only rank."""
        method = method_named(self.cfg.TRAINER.NAME)
        return not self.multi_label or method.cross_validates or method.threshold is not None

    @property
    def yardstick(self) -> list[Category]:
        """Classes to score after those asked for, because its thresholds are relative to them."""
        return YARDSTICK if self.cfg.DATASET.TRAIN_ON == "captions" else []

    @functools.cached_property
    def preprocessing(self) -> Preprocessing:
        """How it sees an image that it scores."""
        return preprocessing(self.cfg, self.clip)

    def check(self) -> None:
        """Refuses now what scoring its own classes would refuse later, such as other weights."""
        self.parts([*self.classes, *self.yardstick])

    def changed(self, settings: Settings) -> "Model":
        """The same model under other scoring settings. Any other change is an error."""
        cfg = rescored(self.cfg, settings)
        if cfg == self.cfg:
            return self
        saved = self.saved or Saved(Path(), self.method.learned(), self.backbone_record())
        if (cfg.TRAINER, cfg.MODEL.PRECISION) != (self.cfg.TRAINER, self.cfg.MODEL.PRECISION):
            saved = dataclasses.replace(saved, predictor=None)
        alike = (cfg.TRAINER, cfg.INPUT) == (self.cfg.TRAINER, self.cfg.INPUT)
        cross_validated = self.cross_validated if alike else None
        return dataclasses.replace(self, cfg=cfg, saved=saved, cross_validated=cross_validated)

    def backbone_record(self) -> dict[str, Any]:
        """What tells its backbone from any other."""
        return {
            "name": self.clip.name,
            "fingerprint": self.clip.fingerprint,
            "image_fingerprint": self.clip.image_fingerprint,
        }

    def fingerprint(self) -> str:
        """Equal for two models only if they give the same scores."""
        return digest(
            tensor_digests(self.method.learned()),
            flatten({"TRAINER": self.cfg.TRAINER, "INPUT": self.cfg.INPUT}),
            [dataclasses.astuple(category) for category in self.classes],
            self.clip.fingerprint,
            self.clip.precision,
            source_of(self.cfg.TRAINER.NAME),
        )

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        """What scoring `classes` draws on, beyond their names and what training had."""
        return self.method.extra_resources(classes)

    def score_files(
        self,
        paths: Sequence[Path],
        classes: Sequence[Category],
        as_displayed: bool,
        storing: bool = True,
    ) -> Iterator[Tensor]:
        """Scores (images, classes), a batch at a time, through the stored features."""
        encoder, scorer = self.parts(classes)
        reader = ImageReader(self.clip, encoder, self.preprocessing, as_displayed)
        reader.store.writable &= storing
        batches = reader.batches(paths, self.cfg.DATALOADER.TEST.BATCH_SIZE)
        return (scorer(inputs).detach().cpu() for inputs in batches)

    def prepare(self, image: Source) -> list[Tensor]:
        """What `image_scorer` reads of one image."""
        return [self.preprocessing.cropped(self.preprocessing.opened(image, as_displayed=True))]

    def image_scorer(self, classes: Sequence[Category]) -> Callable[[list[Tensor]], Scored]:
        """Scores a batch of prepared images, and stores nothing."""
        encoder, scorer = self.parts(classes)

        @torch.no_grad()
        def score(prepared: list[Tensor]) -> Scored:
            inputs = encoder(self.preprocessing.normalised(prepared[0].to(self.clip.device)))
            return Scored.of(scorer, inputs)

        return score

    def image_encoder(self) -> Callable[[list[Tensor]], Tensor]:
        """Gives prepared images' pooled features, from the tower as the method has left it."""
        encoder = self.parts([*self.classes, *self.yardstick])[0]

        @torch.no_grad()
        def encode(prepared: list[Tensor]) -> Tensor:
            pixels = self.preprocessing.normalised(prepared[0].to(self.clip.device))
            return encoder.pooled(encoder(pixels))

        return encode

    def pixel_scorer(self, classes: Sequence[Category]) -> nn.Module:
        """From normalised pixels to scores, on the backbone's own tensors."""
        return nn.Sequential(*self.parts(classes))

    def module(self, classes: Sequence[Category]) -> nn.Module:
        """`pixel_scorer` with weights of its own, in standard operators only."""
        return portable_copy(self.pixel_scorer(classes))

    def predictor(self) -> Predictor | None:
        """Its way of scoring its own classes, if that can be saved apart from the method."""
        if source_of(self.cfg.TRAINER.NAME):  # an outside method's code may change
            return None
        return Predictor.of(*self.parts([*self.classes, *self.yardstick]))

    def parts(self, classes: Sequence[Category]) -> tuple[Encoder, nn.Module]:
        """From pixels to features, and from those to the scores of `classes`."""
        predictor = self.saved and self.saved.predictor
        if predictor and list(classes) == [*self.classes, *self.yardstick]:
            self._require_weights("image_fingerprint", self.clip.image_fingerprint)
            return predictor.built(self.clip)
        method = self.method
        with torch.no_grad(), torch.autocast(self.clip.device.type, enabled=False):
            return method.encoder(training=False), method.scorer(classes)

    def _require_weights(self, kind: str, found: str) -> None:
        assert self.saved
        if found != self.saved.backbone[kind]:
            raise IdaplError(
                f"The model was trained on the weights of {self.saved.backbone['name']}; those "
                f"found under {self.clip.name} differ."
            )
