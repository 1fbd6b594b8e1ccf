"""Zero-shot CLIP (Radford et al., 2021), with TaI-DPT's dense scoring as an option."""

from collections.abc import Sequence

from torch import Tensor, nn

from idapl.backbone.encoders import Dense, Encoder, Pooled
from idapl.backbone.image import CELLS, POOLED
from idapl.categories import Category
from idapl.config.setting import Setting
from idapl.methods.method import Method
from idapl.methods.parts.scorers import LinearScorer, attend_to_regions
from idapl.methods.parts.templates import template_features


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
        return template_features(self.clip, classes, self.TEMPLATE)


class DenseScorer(LinearScorer):
    """The mean of the whole image's logit and its cells' pooled logit."""

    def forward(self, features: Tensor) -> Tensor:
        logits = super().forward(features)
        return (logits[:, POOLED] + attend_to_regions(logits[:, CELLS], 1.0, logits[:, CELLS])) / 2
