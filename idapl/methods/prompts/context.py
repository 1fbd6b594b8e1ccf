"""Prompts made of learned context vectors and a class name: the ground of most methods."""

import functools
import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.packing import Packed, slot
from idapl.categories import Category, normalised
from idapl.config.setting import Settings
from idapl.errors import IdaplError
from idapl.methods.method import Examples, Losses, Method
from idapl.methods.parts.scorers import LinearScorer

logger = logging.getLogger(__name__)
_CLIP_WORDS = 0.02  # the deviation with which the word vectors of CLIP are drawn


@dataclass(frozen=True)
class Context:
    """The learned vectors of a prompt, and where the class name stands among them."""

    length: int
    words: str = ""  # its first `length` tokens start the vectors; any others stay frozen
    position: str = "end"  # of the class name
    class_specific: bool = False
    copies: tuple[int, ...] = ()  # leading dimensions, for several independent prompts
    zeros: int = 0  # so many of the vectors start at zero, ahead of `words`


def small_normal(*shape: int) -> nn.Parameter:
    """A parameter drawn as CoOp draws a context."""
    return nn.Parameter(_CLIP_WORDS * torch.randn(shape))


def word_unit(words: Tensor) -> float:
    """How many times larger than CLIP's a tower's word vectors are: 1, or a power of 2 from 8 up.

    The published rates and starting noise suit CLIP's. SigLIP's words are some 30 times larger, and
    SGD would move them 1,000 times too slowly, so they are learned in this unit.
    """
    power = round(math.log2(max(words[::64].std().item(), _CLIP_WORDS) / _CLIP_WORDS))
    return 2.0**power if power >= 3 else 1.0


class ContextMethod(Method):
    """The base class of prompt learners: a learned context, followed by each class's name.

    A subclass says what its context is in `describe_context`, and may add `regularisers` to the
    cross-entropy. The context is `self.ctx`.
    """

    needs: ClassVar[tuple[Capability, ...]] = (Capability.TEXT_PROMPTS,)

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        clip.description.require(self.needs, type(self).__name__)
        self.context = context = self.describe_context()
        self.unit = word_unit(clip.text.words)  # of `ctx`, and of all other learned word vectors
        words = clip.text.tokenize(context.words.replace("_", " "), context.position == "front")
        worded = context.length - context.zeros
        self.frozen_words = words[worded:]
        shape = (*context.copies, *[len(classes)] * context.class_specific, context.length)
        self.ctx = small_normal(*shape, clip.text.width)
        self.ctx.data[..., : context.zeros, :] = 0
        if words:
            if len(words) < worded:
                raise IdaplError(f"CTX_INIT {context.words!r} is shorter than N_CTX.")
            self.ctx.data[..., context.zeros :, :] = self.embed(words[:worded]).cpu()
        self.names = [self._name_tokens(category)[0] for category in classes]
        self.name_starts = [0, *itertools.accumulate(map(len, self.names))]
        self.learns_names = False
        for category in classes:  # refuses a name that is too long, before any work
            self._tokens(category)
        self._require_distinct_names()

    def describe_context(self) -> Context:
        """The shape and the start of the learned vectors; by default, "a photo of a"."""
        return Context(4, "a photo of a")

    def name_vectors(self) -> Tensor:
        """The tokens of all training names, end to end: (tokens, width)."""
        return self.original_names

    def deep_text_prompts(self) -> Sequence[Tensor]:
        """Vectors that replace the context before the second block, the third, and so on."""
        return ()

    def image_features(self, inputs: Tensor) -> Tensor:
        """Normalised features of a training batch, from what the encoder gave."""
        return inputs

    def regularisers(self, images: Tensor, texts: Tensor) -> Losses:
        """More terms of the loss, from a batch's image features and all classes' text features."""
        return {}

    def before_training(self, examples: Examples) -> None:
        context = self.context
        start = f'"{context.words}"' if context.words else "noise"
        logger.debug(
            f"Context: {context.length} vectors from {start}; name at the {context.position}"
        )

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        images, texts = self.image_features(inputs), self.text_features(self.training_prompts)
        logits = self.clip.logit_scale * images @ texts.T
        return {"image": F.cross_entropy(logits, targets)} | self.regularisers(images, texts)

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return LinearScorer(self.clip.logit_scale * self.class_features(classes))

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return self.text_features(self.prompts(classes))

    def word_vectors(self) -> dict[str, Tensor]:
        vectors = {"context": self.ctx.flatten(0, -2)}
        if self.learns_names:
            names = self.name_vectors().split([len(name) for name in self.names])
            vectors |= {f"name {c.name}": name for c, name in zip(self.classes, names, strict=True)}
        return {name: self.unit * part for name, part in vectors.items()}

    def text_features(self, prompts: Packed) -> Tensor:
        """Normalised, (*copies, classes, features)."""
        learned = self.ctx.flatten(-3, -2) if self.context.class_specific else self.ctx
        if self.learns_names:
            learned = torch.cat([learned, self.name_vectors()])
        features = self.clip.text(prompts, self.unit * learned, self.deep_text_prompts())
        return F.normalize(features, dim=-1)

    def prompts(self, classes: Sequence[Category]) -> Packed:
        """These classes' prompts, ready for `text_features`."""
        return self.clip.text.pack([self._tokens(category) for category in classes])

    @functools.cached_property
    def training_prompts(self) -> Packed:
        """The prompts of the training classes."""
        return self.prompts(self.classes)

    @functools.cached_property
    def original_names(self) -> Tensor:
        """The frozen vectors of all training names' tokens, end to end."""
        return self.embed([token for name in self.names for token in name])

    def embed(self, tokens: list[int]) -> Tensor:
        """The frozen word vectors of these tokens, in units of `self.unit`."""
        return self.clip.text.words[tokens] / self.unit

    def _require_distinct_names(self) -> None:
        """A tokenizer that drops punctuation reads "A+" and "A-" alike."""
        first: dict[tuple[int, ...], Category] = {}
        for category, tokens in zip(self.classes, self.names, strict=True):
            twin = first.setdefault(tuple(tokens), category)
            if normalised(twin.name) != normalised(category.name):
                raise IdaplError(
                    f"{self.clip.name} reads the class names {twin.name!r} and {category.name!r} "
                    "alike. Tell them apart in words."
                )

    def _name_tokens(self, category: Category) -> tuple[list[int], list[int]]:
        """The name's tokens and the full stop, which CLIP fuses with a name's own final sign."""
        tower, continued = self.clip.text, self.context.position != "front"
        length = len(tower.tokenize(category.text, continued))
        if not length:
            raise IdaplError(
                f"{self.clip.name} reads nothing of the class name {category.name!r}, since it "
                "drops punctuation. Name the class in words."
            )
        tokens = tower.tokenize(f"{category.text}.", continued)
        return tokens[:length], tokens[length:]

    def _tokens(self, category: Category) -> list[int]:
        """A seen class keeps the name it was trained under, and gets what was learned for it."""
        context, label = self.context, self.label_of.get(category.identity)
        name, stop = self._name_tokens(category if label is None else self.classes[label])
        first, slots = 0, context.length
        if context.class_specific:
            if label is None:
                raise IdaplError(
                    f"This model has a context for each training class, and none for "
                    f"{category.name!r}."
                )
            first, slots = label * context.length, len(self.classes) * context.length
        if self.learns_names and label is not None:
            name = [slot(slots + self.name_starts[label] + i) for i in range(len(name))]
        lead = [slot(first + i) for i in range(context.length)] + self.frozen_words
        cut = {"front": 0, "middle": context.length // 2, "end": len(lead)}[context.position]
        return self.clip.text.prompt([*lead[:cut], *name, *lead[cut:], *stop], category.name)
