"""What the engine asks of a method."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, Pooled
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.errors import IdaplError

Losses = dict[str, Tensor]  # weighted terms; training minimises their sum
Batch = tuple[Any, Tensor]  # inputs and targets


class Examples(Protocol):
    """A run's examples, through the method's encoder. Nothing is encoded unless it is read."""

    view_count: int  # how many augmented views of each example this run has to offer
    groups: Tensor  # (examples,), on the CPU: near-copies of one another have equal numbers

    def plain(self) -> Iterator[Batch]:
        """Each training example once, as it would be tested."""

    def view(self, number: int) -> Iterator[Batch]:
        """Each training example once, augmented, and in the same order."""

    def validation(self) -> Iterator[Batch]:
        """The validation images, if any. It needs `reads_validation`."""


def gathered(batches: Iterable[Batch]) -> tuple[Tensor, Tensor]:
    """The inputs and the targets of one batch or more, each as one tensor."""
    inputs, targets = zip(*batches, strict=True)
    return torch.cat(inputs), torch.cat(targets)


class Ruling(NamedTuple):
    """The value that a setting takes because of others, whatever was asked for."""

    value: Any
    reason: str


class Method(nn.Module):
    """A way to adapt a frozen CLIP. It owns its mathematics, settings and default recipe.

    It scores images through `scorer`. It learns by gradient steps if it defines `losses`, from
    features at once if it defines `fit`, or in both ways. Its parameters and buffers are saved,
    and one that starts empty may grow to any size. It is built on the CPU, under the run's seed.
    """

    recipe: ClassVar[Settings] = {}  # its defaults, where they differ from its base class's
    # What it trains on, "images" or "captions", and the YAML file that it then starts from.
    recipe_files: ClassVar[dict[str, str]] = {"images": ""}
    node: ClassVar[str]  # of this class's own settings; by default its name in capitals
    declared_settings: ClassVar[dict[str, Setting[Any]]] = {}  # by key, gathered from the class
    needs: ClassVar[tuple[Capability, ...]] = ()  # of the backbone, beyond frozen features
    multi_label: ClassVar[bool | None] = False  # None serves both kinds of data
    reads_validation: ClassVar[bool] = False  # whether it makes choices on validation images
    cross_validates: ClassVar[bool] = False  # whether `fit` sets `cross_validated`
    # A multi-label method that gives probabilities without training: the logit that earns a tag.
    threshold: ClassVar[float | None] = None
    training_only: ClassVar[tuple[str, ...]] = ()  # state that a saved model leaves out
    fixed_shapes: ClassVar[bool] = True  # `losses` does the same work whatever a batch holds
    # In its authors' checkpoints: the folder, and a pattern for each of our tensors' names.
    reference_folder: ClassVar[str] = ""
    reference_keys: ClassVar[dict[str, str]] = {}
    # (examples, classes), on the CPU and not saved: each training example's scores, in the order
    # of `Examples.plain`, by a model that saw neither the example nor its near-copies.
    cross_validated: Tensor | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        members = (getattr(cls, name, None) for name in dir(cls))
        cls.declared_settings = {m.key: m for m in members if isinstance(m, Setting)}

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__()
        self.clip, self.settings, self.classes = clip, settings, list(classes)
        self.label_of = {category.identity: label for label, category in enumerate(classes)}

    @classmethod
    def takes_steps(cls, settings: Settings) -> bool:
        """Whether it is trained for epochs, on `losses`."""
        return cls.losses is not Method.losses

    @classmethod
    def learns(cls, settings: Settings) -> bool:
        """Whether it needs training examples at all."""
        return cls.takes_steps(settings) or cls.fit is not Method.fit

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        """The keys that others decide. Asking for another value of one is an error."""
        return {}

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        """Whether classes should come with their descriptions, in training or else in scoring."""
        return False

    def expect(self, multi_label: bool) -> None:
        """Says which kind of data it will be trained on, before `encoder` is first called."""

    def encoder(self, training: bool) -> Encoder:
        """Turns pixels into the inputs of `losses` and `fit` or, if not training, of the scorer."""
        return Pooled(self.clip)

    def losses(self, inputs: Any, targets: Tensor) -> Losses:
        """The named terms of one step's loss."""
        raise NotImplementedError

    def backward(self, losses: Losses) -> None:
        """Gives the parameters their gradients: by default, those of the terms' sum.

        In fp16 all terms come multiplied by one factor, and so must the gradients.
        """
        torch.stack(list(losses.values())).sum().backward()

    def fit(self, examples: Examples) -> None:
        """Learns without gradients. It is called after any steps, before scoring or saving."""

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        """Inputs to scores (inputs, classes), for any mix of seen and unseen classes.

        Scores are logits for a softmax. On multi-label data they need only rank the images, but
        those of a method that `cross_validates` or has a `threshold` are logits for a sigmoid.
        The module may also have `unfamiliar(inputs)`, true for inputs unlike all its examples,
        and `unfamiliar_score(inputs)`, which is higher the more unlike them an input is.
        """
        raise NotImplementedError

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        """What the scorer of `classes` draws on, beyond their names and what training had."""
        return []

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        """Normalised text features, (classes, features)."""
        raise IdaplError(f"{type(self).__name__} has no text features of its classes.")

    def word_vectors(self) -> dict[str, Tensor]:
        """Learned vectors that lie among CLIP's words, each (vectors, width)."""
        return {}

    def before_training(self, examples: Examples) -> None:
        """Once, before the optimiser is built; not again when a run resumes."""

    def after_epoch(self, epoch: int) -> None:
        """`epoch` counts from 1."""

    def after_training(self) -> None:
        """After the last epoch's `after_epoch`."""

    def learned(self) -> dict[str, Tensor]:
        """The state that a saved model holds."""
        state = self.state_dict()
        return {key: state[key] for key in state if not key.startswith(self.training_only)}
