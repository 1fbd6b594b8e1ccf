"""Zero-shot CLIP (Radford et al., 2021), with TaI-DPT's dense scoring as an option."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.encoders import Dense, Encoder, Pooled
from idapl.backbone.image import CELLS, POOLED
from idapl.categories import Category
from idapl.config.setting import Setting
from idapl.errors import IdaplError
from idapl.methods.method import Method
from idapl.methods.parts.scorers import LinearScorer, attend_to_regions


class ZeroshotCLIP(Method):
    """Learns nothing: each class is its name in a template."""

    recipe_files = {"images": "vit_b16"}
    node = "ZEROSHOT"
    TEMPLATE = Setting("")  # empty takes each data set's own
    DENSE = Setting(False)
    multi_label = None

    def encoder(self, training: bool) -> Encoder:
        return Dense(self.clip) if self.DENSE else Pooled(self.clip)

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        scorer = DenseScorer if self.DENSE else LinearScorer
        return scorer(self.clip.logit_scale * self.class_features(classes))

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        template, tower = self.TEMPLATE, self.clip.text
        if template and "{}" not in template:
            raise IdaplError(f"The template {template!r} needs {{}} where the class name goes.")
        texts = []
        for category in classes:
            text = (template or category.template).replace("{}", category.text)
            texts.append(tower.prompt(tower.tokenize(text), category.name))
        return F.normalize(tower.encode(texts), dim=-1)


class DenseScorer(LinearScorer):
    """The mean of the whole image's logit and its cells' pooled logit."""

    def forward(self, features: Tensor) -> Tensor:
        logits = super().forward(features)
        return (logits[:, POOLED] + attend_to_regions(logits[:, CELLS], 1.0, logits[:, CELLS])) / 2
