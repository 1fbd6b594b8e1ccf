"""What the engine asks of a method."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, Pooled
from idapl.categories import Category
from idapl.config.tree import Config, Setting

Losses = dict[str, Tensor]  # weighted terms; training minimises their sum
Batch = tuple[Any, Tensor]  # inputs and targets


class Method(nn.Module):
    """Its state holds what is learned and nothing of CLIP. It is built on the CPU, under a seed."""

    recipes: ClassVar[dict[str, str]]  # its default YAML file, for "images" or "captions"
    settings: ClassVar[dict[str, Setting]] = {}
    needs: ClassVar[tuple[Capability, ...]] = ()  # of the backbone, beyond frozen features
    scoring_keys: ClassVar[tuple[str, ...]] = ()  # settings that may change after training
    multi_label: ClassVar[bool | None] = False  # None serves both kinds of data
    training_only: ClassVar[tuple[str, ...]] = ()  # state that a saved model leaves out
    fixed_shapes: ClassVar[bool] = True  # `losses` does the same work whatever a batch holds
    # In its authors' checkpoints: the folder, and a pattern for each of our tensors' names.
    reference_folder: ClassVar[str] = ""
    reference_keys: ClassVar[dict[str, str]] = {}

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__()
        self.clip, self.cfg, self.classes = clip, cfg, list(classes)
        self.label_of = {category.identity: label for label, category in enumerate(classes)}

    @classmethod
    def reads_descriptions(cls, cfg: Config, training: bool) -> bool:
        return False

    def encoder(self, training: bool) -> Encoder:
        """Turns pixels into the inputs of `losses` or, if not training, of the scorer."""
        return Pooled(self.clip)

    def losses(self, inputs: Any, targets: Tensor) -> Losses:
        raise NotImplementedError

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        """Inputs to scores (inputs, classes), for any mix of seen and unseen classes."""
        raise NotImplementedError

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        """What the scorer of `classes` draws on, beyond their names and what training had."""
        return []

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        """Normalised text features, (classes, features)."""
        raise NotImplementedError

    def word_vectors(self) -> dict[str, Tensor]:
        """Learned vectors that lie among CLIP's words, each (vectors, width)."""
        return {}

    def before_training(self) -> None:
        """Once, before the first step; not again when a run resumes."""

    def after_epoch(self, epoch: int) -> None:
        """`epoch` counts from 1."""

    def after_training(self) -> None:
        """After the last epoch's `after_epoch`."""

    def calibrate(self, plain: Iterable[Batch], augmented: Iterable[Batch]) -> None:
        """Before it is scored or saved: each example once as if tested, and in several views."""

    def learned(self) -> dict[str, Tensor]:
        state = self.state_dict()
        return {key: state[key] for key in state if not key.startswith(self.training_only)}
