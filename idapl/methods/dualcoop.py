"""DualCoOp (Sun et al., 2022) as TaI-DPT's authors ran it: a prompt for and one against a class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.encoders import Dense, Encoder
from idapl.backbone.image import CELLS
from idapl.categories import Category
from idapl.config.tree import Config, Setting
from idapl.methods.context import Context, ContextMethod
from idapl.methods.label_losses import asl
from idapl.methods.method import Losses
from idapl.methods.scorers import attend_to_regions, constant


class DualCoOp(ContextMethod):
    recipes = {"images": "rn101_448"}
    settings = {"TRAINER.DUALCOOP.N_CTX": Setting(16, least=1)}
    needs = (Capability.TEXT_PROMPTS, Capability.REGIONS)
    multi_label = True

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        self.log_scales = nn.Parameter(torch.tensor([3.91, 3.0]))  # of logits; of attention

    def describe_context(self) -> Context:
        return Context(self.cfg.TRAINER.DUALCOOP.N_CTX, class_specific=True, copies=(2,))

    def encoder(self, training: bool) -> Encoder:
        return Dense(self.clip)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = ContrastScorer(self.text_features(self.training_prompts), self.log_scales)
        return {"image": asl(scorer(inputs), targets) * len(self.classes)}  # summed over classes

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return ContrastScorer(constant(self.class_features(classes)), constant(self.log_scales))


class ContrastScorer(nn.Module):
    def __init__(self, texts: Tensor, log_scales: Tensor) -> None:
        super().__init__()
        self.texts, self.log_scales = texts, log_scales  # (2, classes, features), (2,)

    def forward(self, features: Tensor) -> Tensor:
        in_favour, against = (features[:, CELLS] @ texts.T for texts in self.texts)
        scale, sharpness = self.log_scales.exp()
        return scale * attend_to_regions(in_favour, sharpness, in_favour - against)
