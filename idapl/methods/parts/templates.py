"""Class names in hand-written sentences."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.text import TextTower
from idapl.categories import Category
from idapl.errors import IdaplError


def in_template(tower: TextTower, classes: Sequence[Category], template: str) -> list[list[int]]:
    """The tokens of each class's sentence. An empty `template` takes the class's own."""
    if template and "{}" not in template:
        raise IdaplError(f"The template {template!r} needs {{}} where the class name goes.")
    texts = []
    for category in classes:
        text = (template or category.template).replace("{}", category.text)
        texts.append(tower.prompt(tower.tokenize(text), category.name))
    return texts


def template_features(clip: Clip, classes: Sequence[Category], template: str = "") -> Tensor:
    """What the frozen text tower makes of those sentences, normalised: (classes, features)."""
    return F.normalize(clip.text_features(in_template(clip.text, classes, template)), dim=-1)
