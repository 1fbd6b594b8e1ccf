"""Tags images from class names alone, by the whole image and by windows of it."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from idapl.backbone.encoders import Encoder, Layered
from idapl.backbone.restorable import Restorable
from idapl.categories import Category
from idapl.config.setting import Settings
from idapl.methods.method import Method
from idapl.methods.parts.anchors import anchors
from idapl.methods.parts.evidence import SLOPE, background, evidence, usual_offset
from idapl.methods.parts.scorers import constant


class ZeroshotTagger(Method):
    """Learns nothing. The names compete with one another, and with everyday surroundings."""

    recipe = {"MODEL.BACKBONE.NAME": "ViT-B-16-SigLIP2:webli"}
    node = "TAGGER"
    multi_label = True
    threshold: ClassVar[float] = -0.6  # the logit above which a tag is best given

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        return not training

    def encoder(self, training: bool) -> Encoder:
        return Layered(self.clip, windows=True)

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        texts = torch.cat([self.class_features(classes), background(self.clip, classes)])
        return EvidenceScorer(self.clip.logit_scale * texts, len(classes))

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return anchors(self.clip, classes)

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        return ["class descriptions"] if any(c.descriptions for c in classes) else []


class EvidenceScorer(Restorable):
    """A logit for each of the first `count` texts."""

    def __init__(self, texts: Tensor, count: int) -> None:
        super().__init__()
        self.texts, self.count = constant(texts), count

    def forward(self, inputs: Tensor) -> Tensor:
        evidences = evidence(inputs, self.texts, len(self.texts))[:, : self.count]
        return SLOPE * evidences + usual_offset(self.count)
