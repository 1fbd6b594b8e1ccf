"""PLOT (Chen et al., 2023): several prompts a class, matched to regions by optimal transport."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, regions
from idapl.backbone.image import CELLS
from idapl.backbone.restorable import Restorable
from idapl.categories import Category
from idapl.config.setting import Setting
from idapl.methods.method import Losses
from idapl.methods.parts.scorers import constant
from idapl.methods.prompts.context import Context, ContextMethod

_ENTROPY = 0.1  # the weight of the plan's entropy
# The authors stop once a whole batch has converged. A fixed count keeps its images independent.
_ITERATIONS = 20


class PLOT(ContextMethod):
    """N contexts, shared by all classes and started from noise."""

    recipe = {"DATALOADER.TRAIN_X.BATCH_SIZE": 128}
    N = Setting(4, least=1)
    N_CTX = Setting(16, least=1)
    needs = (Capability.TEXT_PROMPTS, Capability.REGIONS)

    def describe_context(self) -> Context:
        return Context(self.N_CTX, copies=(self.N,))

    def encoder(self, training: bool) -> Encoder:
        return regions(self.clip)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = TransportScorer(self.text_features(self.training_prompts), self.clip.logit_scale)
        return {"image": F.cross_entropy(scorer(inputs), targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        texts = self.text_features(self.prompts(classes))
        return TransportScorer(constant(texts), self.clip.logit_scale)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return F.normalize(super().class_features(classes).mean(0), dim=-1)


class TransportScorer(Restorable):
    """The mean cosine between an image's regions and a class's prompts, under the best plan."""

    def __init__(self, texts: Tensor, scale: float) -> None:
        super().__init__()
        self.texts, self.scale = texts, scale  # (prompts, classes, features)

    def forward(self, features: Tensor) -> Tensor:
        cosines = torch.einsum("pcf,irf->icpr", self.texts, features[:, CELLS]).contiguous()
        return self.scale * (transport_plan(cosines.detach()) * cosines).sum((-2, -1))


def transport_plan(cosines: Tensor) -> Tensor:
    """Sinkhorn's plan for (..., prompts, regions): all prompts weigh alike, as do all regions."""
    prompts, cells = cosines.shape[-2:]
    kernel = (cosines / _ENTROPY).softmax(dim=-2)
    of_regions = torch.ones_like(kernel[..., :1, :])
    for _ in range(_ITERATIONS):  # each region's column sums to 1, which suits half precision
        of_prompts = cells / prompts / (of_regions @ kernel.mT)
        of_regions = 1 / (of_prompts @ kernel)
    return of_prompts.mT * kernel * (of_regions / cells)
