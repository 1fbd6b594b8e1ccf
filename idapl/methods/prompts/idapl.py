"""IDAPL (Lv et al., 2024), as one mechanism on top of any context method.

Class names learn a residual of their own, and descriptions pull each class's feature towards what
it looks like. A discriminator keeps the context apart from the names, so that the context stays
general and serves unseen classes too.
"""

import functools
import logging
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Examples, Losses
from idapl.methods.prompts.context import ContextMethod, small_normal
from idapl.methods.prompts.coop import CoOp
from idapl.methods.prompts.maple import MaPLe

logger = logging.getLogger(__name__)


def mean_descriptions(clip: Clip, classes: Sequence[Category]) -> Tensor:
    """The mean of each class's normalised sentence features; zero where it has no sentence."""
    sentences = [clip.text.sentence(text) for c in classes for text in c.descriptions]
    if not sentences:
        return torch.zeros(len(classes), clip.feature_width, device=clip.device)
    features = F.normalize(clip.text_features(sentences), dim=-1)
    groups = features.split([len(category.descriptions) for category in classes])
    return torch.stack([group.sum(0) / max(1, len(group)) for group in groups])


class IDAPL(ContextMethod):
    """A mixin for any context method. Its settings are under TRAINER.IDAPL."""

    RESIDUALS = Setting(True)
    ALPHA = Setting(0.1, least=0, most=1, only_if={"RESIDUALS": [True]})
    DESCRIPTIONS = Setting(True)
    DESCRIPTION_WEIGHT = Setting(1.0, least=0, only_if={"DESCRIPTIONS": [True]})
    DISCRIMINATOR = Setting(True)
    BETA = Setting(5.0, least=0, only_if={"DISCRIMINATOR": [True]})
    # On validation images, every warm-up that we tried scored lower on novel classes than none.
    WARMUP_STEPS = Setting(0, least=0, only_if={"DISCRIMINATOR": [True]})
    training_only = ("discriminator",)

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        width = clip.text.width
        self.learns_names = self.RESIDUALS
        if self.RESIDUALS:
            self.residuals = small_normal(self.name_starts[-1], width)  # one a name token
        if self.DISCRIMINATOR:
            layers = OrderedDict(fc1=nn.Linear(width, 256), relu=nn.ReLU(), fc2=nn.Linear(256, 1))
            self.discriminator = nn.Sequential(layers)

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        return training and cls.DESCRIPTIONS.within(settings)

    def name_vectors(self) -> Tensor:
        if not self.RESIDUALS:
            return self.original_names
        return self.original_names.lerp(self.residuals, self.ALPHA)  # Eq. 3

    def before_training(self, examples: Examples) -> None:
        """Fits the discriminator alone, to the original context and the original names."""
        super().before_training(examples)
        if self.DISCRIMINATOR and self.WARMUP_STEPS:
            optimizer = torch.optim.Adam(self.discriminator.parameters(), lr=1e-3)
            for _ in range(self.WARMUP_STEPS):
                loss = self._disengagement(self.ctx.detach(), self.original_names)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            logger.debug(f"Discriminator warmed up to a loss of {loss.item():.4f}")

    def regularisers(self, images: Tensor, texts: Tensor) -> Losses:
        losses = super().regularisers(images, texts)
        if self.DESCRIPTIONS and any(category.descriptions for category in self.classes):
            # For unit vectors, the mean over all sentences of ‖w − d‖² is 2 − 2 mean(w · d).
            distance = 2 - 2 * (texts * self.description_shares).sum()
            losses["description"] = self.DESCRIPTION_WEIGHT * distance
        if self.DISCRIMINATOR:
            disengagement = self._disengagement(self.ctx, self.name_vectors())
            losses["discriminator"] = self.BETA * disengagement
        return losses

    def _disengagement(self, context: Tensor, names: Tensor) -> Tensor:
        """Half of Eq. 5, as in the authors' code. The prompts minimise it too, unreversed."""
        as_context = self.discriminator(context.mean(-2))
        # Checking the lengths would wait for the GPU at every step.
        means = torch.segment_reduce(names, "mean", lengths=self._lengths, unsafe=True)
        as_names = self.discriminator(means)
        return (F.softplus(as_context).mean() + F.softplus(-as_names).mean()) / 2

    @functools.cached_property
    def _lengths(self) -> Tensor:
        return torch.tensor([len(name) for name in self.names], device=self.clip.device)

    @functools.cached_property
    def description_shares(self) -> Tensor:
        """Each class's mean description, weighted by its share of all sentences."""
        counts = torch.tensor([len(c.descriptions) for c in self.classes], device=self.clip.device)
        return mean_descriptions(self.clip, self.classes) * (counts / counts.sum())[:, None]


class CoOpIDAPL(IDAPL, CoOp):
    """CoOp with IDAPL: the paper's main method."""

    reference_keys = CoOp.reference_keys | {r"lc_tokens\.\d+": "residuals"}


class MaPLeIDAPL(IDAPL, MaPLe):
    """MaPLe with IDAPL. The discriminator sees the first layer's context."""
