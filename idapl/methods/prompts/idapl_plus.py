"""IDAPLPlus: CoOpIDAPL's prompts, a Gaussian head for seen classes, and anchors for unseen ones.

An anchor is a class's zero-shot feature, corrected for the domain. A gate, in which seen classes
have little advantage, decides how likely an image is to be of a seen class at all. The prompts and
the head share that likelihood out among the seen classes, and the anchors share out the rest.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import BARE, DEFAULT_TEMPLATE, Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Examples
from idapl.methods.parts.domain import corrected
from idapl.methods.parts.gate import GatedScorer
from idapl.methods.parts.gaussian import ClassStatistics, class_statistics, gaussian_head
from idapl.methods.parts.scorers import LinearScorer
from idapl.methods.prompts.idapl import CoOpIDAPL, mean_descriptions


class IDAPLPlus(CoOpIDAPL):
    """Our own recipe. It is fitted to the training images once its prompts are learned."""

    recipe_files = {"images": "vit_b16_ep25"}
    node = "PLUS"
    HEAD_WEIGHT = Setting(0.15, least=0, scoring=True)
    PROMPT_SHARE = Setting(0.5, least=0, most=1, scoring=True)
    ANCHOR_SHARE = Setting(0.25, least=0, most=1, scoring=True)
    CENTRING = Setting(True, scoring=True)
    SCALING = Setting(True, scoring=True)
    UNSEEN_DESCRIPTIONS = Setting(True, scoring=True)
    PLAIN_SHARE = Setting(0.5, least=0, most=1)
    reference_keys = {}
    anchors: Tensor  # (2, classes, features), from names alone and with descriptions

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        width = clip.feature_width
        self.register_buffer("shots", torch.ones(()))
        self.register_buffer("means", torch.zeros(len(classes), width))
        self.register_buffer("covariance", torch.zeros(width, width))
        self.register_buffer("anchors", torch.zeros(2, len(classes), width))

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        wanted = training or cls.UNSEEN_DESCRIPTIONS.within(settings)
        return wanted and cls.DESCRIPTIONS.within(settings)

    @property
    def statistics(self) -> ClassStatistics:
        """Of the training images."""
        return ClassStatistics(*map(self.get_buffer, ClassStatistics._fields))

    def fit(self, examples: Examples) -> None:
        views = itertools.chain.from_iterable(map(examples.view, range(examples.view_count)))
        fitted = class_statistics(examples.plain(), views, len(self.classes), self.PLAIN_SHARE)
        for buffer, value in zip(self.statistics, fitted, strict=True):
            buffer.copy_(value)
        self.anchors[:] = self._frozen_anchors

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        scored, described = self._as_scored(classes)
        if not described or set(scored) <= set(self.classes):
            return []
        unseen = any(category.identity not in self.label_of for category in scored)
        return ["descriptions of unseen classes" if unseen else "class descriptions"]

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        labels = [self.label_of.get(category.identity) for category in classes]
        seen = [label for label in labels if label is not None]
        unseen = [c for c, label in zip(classes, labels, strict=True) if label is None]
        is_seen = torch.tensor([label is not None for label in labels], device=self.clip.device)

        trained_texts = self.class_features(self.classes)
        texts = trained_texts.new_empty(len(classes), self.clip.feature_width)
        texts[is_seen] = trained_texts[seen]
        if unseen:
            texts[~is_seen] = self.class_features(unseen)
        anchors, trained = self._anchors(classes)
        at_home = all(c.namespace in (BARE, self.classes[0].namespace) for c in unseen)
        anchored = self._corrected(anchors, trained, at_home)

        share, head = self.ANCHOR_SHARE, gaussian_head(self.statistics)
        weight, bias = anchored.weight.clone(), anchored.bias.clone()
        prompted = self.clip.logit_scale * texts[is_seen]
        weight[is_seen] = (
            prompted.lerp(weight[is_seen], share) + self.HEAD_WEIGHT * head.weight[seen]
        )
        bias[is_seen] = share * bias[is_seen] + self.HEAD_WEIGHT * head.bias[seen]
        if not (seen and unseen):  # one group has all the probability
            return LinearScorer(weight, bias)

        blended = F.normalize(anchors.lerp(texts, self.PROMPT_SHARE), dim=-1)
        blended_trained = F.normalize(trained.lerp(trained_texts, self.PROMPT_SHARE), dim=-1)
        gate = self._corrected(blended, blended_trained, at_home)
        return GatedScorer(gate, LinearScorer(weight, bias), is_seen)

    def _as_scored(self, classes: Sequence[Category]) -> tuple[list[Category], bool]:
        """Seen classes as they were trained, and whether the anchors come from descriptions.

        Described and bare anchors score on different levels, so a list takes one kind.
        """
        trained = {category.identity: category for category in self.classes}
        own = [trained.get(category.identity, category) for category in classes]
        filled = [
            dataclasses.replace(category, descriptions=category.descriptions or given.descriptions)
            for category, given in zip(own, classes, strict=True)
        ]
        described = self.UNSEEN_DESCRIPTIONS and all(c.descriptions for c in filled)
        return filled if described else own, described

    def _anchors(self, classes: Sequence[Category]) -> tuple[Tensor, Tensor]:
        """Those of `classes`, and those of the same kind of all trained classes."""
        scored, described = self._as_scored(classes)
        trained = self.anchors[int(described)]
        known = dict(zip(self.classes, trained, strict=True))
        if new := [category for category in scored if category not in known]:
            known |= zip(new, self._frozen(new, described), strict=True)
        return torch.stack([known[category] for category in scored]), trained

    def _corrected(self, anchors: Tensor, trained: Tensor, at_home: bool) -> LinearScorer:
        """Scores by `anchors`, centred and scaled as far as the training domain is narrow."""
        wanted = at_home and self.CENTRING, at_home and self.SCALING
        weight, bias = corrected(anchors, trained, self.statistics, *wanted)
        return LinearScorer(self.clip.logit_scale * weight, self.clip.logit_scale * bias)

    def _frozen(self, classes: Sequence[Category], described: bool) -> Tensor:
        """Zero-shot features of each class's template, filled with its descriptions or its name."""

        def filled(category: Category) -> Category:
            texts = category.descriptions if described else ()
            if texts and category.template == DEFAULT_TEMPLATE:
                return category  # this template names no domain, so would only garble a sentence
            texts = texts or (category.text,)
            sentences = (category.template.replace("{}", text.rstrip(".")) for text in texts)
            return dataclasses.replace(category, descriptions=tuple(sentences))

        return F.normalize(mean_descriptions(self.clip, [*map(filled, classes)]), dim=-1)

    @functools.cached_property
    def _frozen_anchors(self) -> Tensor:
        return torch.stack([self._frozen(self.classes, described) for described in (False, True)])
