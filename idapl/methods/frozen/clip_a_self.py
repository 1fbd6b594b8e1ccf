"""CLIP-A-self (Maniparambil et al., 2023): attention among the descriptions of each class."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.frozen.clip_adapter import ADAPTER_RECIPE
from idapl.methods.method import Losses, Method
from idapl.methods.parts.scorers import LinearScorer
from idapl.methods.parts.templates import in_template

_ATTENTION_DROPOUT, _OUTPUT_DROPOUT = 0.1, 0.5


class CLIPASelf(Method):
    """A class is the mean of its sentences after one head of attention, shared by all classes."""

    recipe = ADAPTER_RECIPE
    RATIO = Setting(0.2, least=0, most=1)  # attention's share of a sentence's feature
    fixed_shapes = False  # it has dropout

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        width, narrow = clip.feature_width, clip.feature_width // 4
        self.query, self.key, self.value = (nn.Linear(width, narrow, bias=False) for _ in range(3))
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(narrow, width)
        for layer, gain in ((self.query, 1), (self.key, 1), (self.value, 0.67), (self.out, 0.67)):
            nn.init.xavier_normal_(layer.weight, gain)

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        return True

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        texts = self._attended(*self._training_sentences)
        return {"image": F.cross_entropy(self.clip.logit_scale * inputs @ texts.T, targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return LinearScorer(self.clip.logit_scale * self.class_features(classes))

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        added = [c for c in classes if c.descriptions and c not in self.classes]
        if any(category.identity not in self.label_of for category in added):
            return ["descriptions of unseen classes"]
        return ["class descriptions"] if added else []

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return self._attended(*self._sentences(classes))

    def _attended(self, sentences: Tensor, present: Tensor) -> Tensor:
        query, key = self.query(sentences), self.key(sentences)
        affinity = (query @ key.mT * key.shape[-1] ** -0.5).where(present.mT, -torch.inf)
        weights = F.dropout(affinity.softmax(dim=-1), _ATTENTION_DROPOUT, self.training)
        mixed = F.dropout(self.out(weights @ self.value(sentences)), _OUTPUT_DROPOUT, self.training)
        adapted = self.norm(2 * sentences.lerp(mixed, self.RATIO))
        return F.normalize((adapted * present).sum(1), dim=-1)

    def _sentences(self, classes: Sequence[Category]) -> tuple[Tensor, Tensor]:
        """Features (classes, sentences, features), and (classes, sentences, 1): which are real.

        A class without descriptions has one sentence: its name in its template.
        """
        tower = self.clip.text
        texts = [
            [*map(tower.sentence, c.descriptions)] or in_template(tower, [c], "") for c in classes
        ]
        features = self.clip.text_features([text for own in texts for text in own])
        padded = pad_sequence(list(features.split([len(own) for own in texts])), batch_first=True)
        return padded, padded.any(dim=-1, keepdim=True)

    @functools.cached_property
    def _training_sentences(self) -> tuple[Tensor, Tensor]:
        return self._sentences(self.classes)
