"""CLIP-Adapter (Gao et al., 2021): a small residual network on the frozen image feature."""

import functools
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.restorable import Restorable
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Losses, Method
from idapl.methods.parts.scorers import constant
from idapl.methods.parts.templates import template_features

# Its authors give no recipe for base classes. This is the one under which CLIP-A-self's ran both.
ADAPTER_RECIPE = {"DATALOADER.TRAIN_X.BATCH_SIZE": 1, "OPTIM.MAX_EPOCH": 10, "TRAIN.PRINT_FREQ": 20}


class CLIPAdapter(Method):
    """Two layers with a bottleneck between them. The text stays a template."""

    recipe = ADAPTER_RECIPE
    RATIO = Setting(0.2, least=0, most=1)  # the network's share of the feature

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        width = clip.feature_width
        self.down = nn.Linear(width, width // 4, bias=False)
        self.up = nn.Linear(width // 4, width, bias=False)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = AdapterScorer(self._texts, self.down.weight, self.up.weight, self.RATIO)
        return {"image": F.cross_entropy(scorer(inputs), targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        texts = self.clip.logit_scale * self.class_features(classes)
        down, up = constant(self.down.weight), constant(self.up.weight)
        return AdapterScorer(constant(texts), down, up, self.RATIO)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return template_features(self.clip, classes)

    @functools.cached_property
    def _texts(self) -> Tensor:
        return self.clip.logit_scale * self.class_features(self.classes)


class AdapterScorer(Restorable):
    """The network has no bias, so the stored features' unit length changes nothing."""

    def __init__(self, texts: Tensor, down: Tensor, up: Tensor, ratio: float) -> None:
        super().__init__()
        self.texts, self.down, self.up, self.ratio = texts, down, up, ratio

    def forward(self, features: Tensor) -> Tensor:
        adapted = F.linear(F.linear(features, self.down).relu(), self.up).relu()
        mixed = self.ratio * adapted + (1 - self.ratio) * features
        return F.normalize(mixed, dim=-1) @ self.texts.T
