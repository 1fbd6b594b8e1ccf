"""A class's anchor: what the frozen text tower makes of its name and its descriptions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import DEFAULT_TEMPLATE, Category


def anchors(clip: Clip, classes: Sequence[Category]) -> Tensor:
    """The normalised mean over a class's name and each of its descriptions: (classes, features)."""
    tower, texts = clip.text, []
    for category in classes:
        texts.append(tower.prompt(tower.tokenize(_filled(category, category.text)), category.name))
        texts += map(tower.sentence, _sentences(category))
    counts = [1 + len(category.descriptions) for category in classes]
    groups = F.normalize(clip.text_features(texts), dim=-1).split(counts)
    return F.normalize(torch.stack([group.sum(0) for group in groups]), dim=-1)


def _sentences(category: Category) -> Sequence[str]:
    if category.template == DEFAULT_TEMPLATE:  # it names no domain, so would only garble them
        return category.descriptions
    return [_filled(category, text.rstrip(".")) for text in category.descriptions]


def _filled(category: Category, text: str) -> str:
    return category.template.replace("{}", text)
