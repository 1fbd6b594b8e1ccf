"""A class's anchor: what the frozen text tower makes of its name and its descriptions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import DEFAULT_TEMPLATE, Category

_DESCRIPTION_SHARE = 0.5


def anchors(clip: Clip, classes: Sequence[Category]) -> Tensor:
    """Normalised, (classes, features). A class without descriptions has its name alone."""
    tower = clip.text
    names = [tower.prompt(tower.tokenize(_filled(c, c.text)), c.name) for c in classes]
    features = F.normalize(tower.encode(names), dim=-1)
    sentences = [tower.sentence(text) for category in classes for text in _sentences(category)]
    if not sentences:
        return features
    counts = [len(category.descriptions) for category in classes]
    groups = F.normalize(tower.encode(sentences), dim=-1).split(counts)
    described = F.normalize(torch.stack([group.sum(0) for group in groups]), dim=-1)
    return F.normalize(features.lerp(described, _DESCRIPTION_SHARE), dim=-1)


def _sentences(category: Category) -> Sequence[str]:
    if category.template == DEFAULT_TEMPLATE:  # it names no domain, so would only garble them
        return category.descriptions
    return [_filled(category, text.rstrip(".")) for text in category.descriptions]


def _filled(category: Category, text: str) -> str:
    return category.template.replace("{}", text)
