"""DualCoOp (Sun et al., 2022) as TaI-DPT's authors ran it: a prompt for and one against a class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.encoders import Dense, Encoder
from idapl.backbone.image import CELLS
from idapl.backbone.restorable import Restorable
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Losses
from idapl.methods.multi_label.label_losses import asl
from idapl.methods.parts.scorers import attend_to_regions, constant
from idapl.methods.prompts.context import Context, ContextMethod


class DualCoOp(ContextMethod):
    """Two contexts for each class, scored against the regions of an image."""

    recipe_files = {"images": "rn101_448"}
    N_CTX = Setting(16, least=1)
    needs = (Capability.TEXT_PROMPTS, Capability.REGIONS)
    multi_label = True

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.log_scales = nn.Parameter(torch.tensor([3.91, 3.0]))  # of logits; of attention

    def describe_context(self) -> Context:
        return Context(self.N_CTX, class_specific=True, copies=(2,))

    def encoder(self, training: bool) -> Encoder:
        return Dense(self.clip)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = ContrastScorer(self.text_features(self.training_prompts), self.log_scales)
        return {"image": asl(scorer(inputs), targets) * len(self.classes)}  # summed over classes

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return ContrastScorer(constant(self.class_features(classes)), constant(self.log_scales))


class ContrastScorer(Restorable):
    """The evidence for a class less that against it, pooled over regions."""

    def __init__(self, texts: Tensor, log_scales: Tensor) -> None:
        super().__init__()
        self.texts, self.log_scales = texts, log_scales  # (2, classes, features), (2,)

    def forward(self, features: Tensor) -> Tensor:
        in_favour, against = (features[:, CELLS] @ texts.T for texts in self.texts)
        scale, sharpness = self.log_scales.exp()
        return scale * attend_to_regions(in_favour, sharpness, in_favour - against)
