"""Tip-Adapter (Zhang et al., 2022): zero-shot scores, plus votes from a cache of the shots."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.restorable import Restorable
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Examples, Losses, Method, Ruling, gathered
from idapl.methods.parts.gate import GatedScorer
from idapl.methods.parts.scorers import LinearScorer, constant
from idapl.methods.parts.templates import template_features

_GRID_START, _ALPHAS, _BETAS = 0.1, 20, 200  # the authors' grid
_SEARCHING = {"SEARCH": [True]}


class TipAdapter(Method):
    """With TUNED it is Tip-Adapter-F, which goes on to train the cache's keys."""

    recipe = {
        "INPUT.RRCROP_SCALE": (0.5, 1.0),
        "DATALOADER.TRAIN_X.BATCH_SIZE": 256,
        "OPTIM.NAME": "adamw",
        "OPTIM.LR": 0.001,
        "OPTIM.ADAM_EPS": 1e-4,
        "OPTIM.WEIGHT_DECAY": 0.01,
        "OPTIM.MAX_EPOCH": 20,
        "OPTIM.LR_EVERY": "step",
        "OPTIM.WARMUP_EPOCH": 0,
    }
    node = "TIP"
    TUNED = Setting(True)
    KEY_VIEWS = Setting(10, least=1)  # a key is the mean of so many views of its image
    ALPHA = Setting(1.17, least=0)  # the weight of the votes
    BETA = Setting(1.0, least=0)  # how fast a vote fades with distance
    SEARCH = Setting(True)  # for a better alpha and beta, if there are validation images
    ALPHA_LIMIT = Setting(10.0, least=_GRID_START, only_if=_SEARCHING)
    BETA_LIMIT = Setting(12.0, least=_GRID_START, only_if=_SEARCHING)
    reads_validation = True
    labels: Tensor  # of the keys, in fp32 like all that a method learns
    chosen: Tensor  # alpha and beta, for scoring

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.keys = nn.Parameter(torch.empty(0, clip.feature_width), requires_grad=self.TUNED)
        self.register_buffer("labels", torch.empty(0))
        self.register_buffer("chosen", torch.tensor([self.ALPHA, self.BETA]))

    @classmethod
    def takes_steps(cls, settings: Settings) -> bool:
        return cls.TUNED.within(settings)

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        rulings, stored = super().overruled(settings), settings["DATALOADER.VIEWS"]
        if 0 < stored <= cls.KEY_VIEWS.within(settings):
            rulings[cls.KEY_VIEWS.key] = Ruling(stored, f"DATALOADER.VIEWS is only {stored}")
        return rulings

    def before_training(self, examples: Examples) -> None:
        if len(self.keys):  # from MODEL.INIT_WEIGHTS
            return
        total = torch.zeros((), device=self.clip.device)
        for number in range(self.KEY_VIEWS):
            features, labels = gathered(examples.view(-1 - number))  # apart from the epochs'
            total = total + features
        self.keys.data, self.labels = F.normalize(total, dim=-1), labels.float()

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        votes = _votes(inputs @ self.keys.T, self._values, self.BETA)
        return {"image": F.cross_entropy(inputs @ self._texts.T + self.ALPHA * votes, targets)}

    def fit(self, examples: Examples) -> None:
        self.chosen.copy_(torch.tensor([self.ALPHA, self.BETA]))
        if self.SEARCH and (batches := list(examples.validation())):
            self.chosen.copy_(torch.tensor(self._searched(*gathered(batches))))

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        texts = self.clip.logit_scale * self.class_features(classes)
        columns = [self.label_of.get(category.identity, -1) for category in classes]
        wanted = torch.tensor(columns, device=self.clip.device)
        cache = CacheScorer(texts, wanted, self.keys, self.labels, *self.chosen.tolist())
        if min(columns) >= 0:
            return cache
        # Votes only ever add, so without the gate an unseen class could never win.
        return GatedScorer(LinearScorer(texts), cache, wanted >= 0)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return template_features(self.clip, classes)

    def _searched(self, features: Tensor, targets: Tensor) -> tuple[float, float]:
        """The most accurate alpha and beta. Among equals, the settings' own come first."""
        # On the CPU, where sparse sums come out the same every time.
        cosines, zero_shot = (features @ self.keys.T).cpu(), (features @ self._texts.T).cpu()
        values, targets = self._values.cpu().to_sparse(), targets.cpu()
        alphas = torch.linspace(_GRID_START, self.ALPHA_LIMIT, _ALPHAS + 1)[:-1].tolist()
        betas = torch.linspace(_GRID_START, self.BETA_LIMIT, _BETAS + 1)[:-1].tolist()
        correct = {}
        for beta, tried in [(self.BETA, [self.ALPHA]), *((beta, alphas) for beta in betas)]:
            votes = _votes(cosines, values, beta).contiguous()
            for alpha in tried:
                correct[alpha, beta] = int(((zero_shot + alpha * votes).argmax(1) == targets).sum())
        return max(correct, key=correct.__getitem__)

    @functools.cached_property
    def _texts(self) -> Tensor:
        return self.clip.logit_scale * self.class_features(self.classes)

    @functools.cached_property
    def _values(self) -> Tensor:
        return _cache_values(self.labels, torch.arange(len(self.classes), device=self.clip.device))


class CacheScorer(Restorable):
    """Zero-shot scores plus votes. `wanted` holds the label of each class to score, or -1."""

    def __init__(
        self, texts: Tensor, wanted: Tensor, keys: Tensor, labels: Tensor, alpha: float, beta: float
    ) -> None:
        super().__init__()
        self.texts, self.wanted = constant(texts), constant(wanted)
        self.keys, self.labels = constant(keys), constant(labels)
        self.values = constant(_cache_values(labels, wanted))
        self.alpha, self.beta = alpha, beta

    def forward(self, features: Tensor) -> Tensor:
        votes = _votes(features @ self.keys.T, self.values, self.beta)
        return features @ self.texts.T + self.alpha * votes


def _votes(cosines: Tensor, values: Tensor, beta: float) -> Tensor:
    """From (images, keys) to (images, classes)."""
    return (beta * (cosines - 1)).exp() @ values


def _cache_values(labels: Tensor, wanted: Tensor) -> Tensor:
    """(keys, classes). They are one-hot if classes are even; else the largest would always win."""
    labels = labels.long()
    counts = labels.bincount().float()
    return (labels[:, None] == wanted) * (counts.mean() / counts[labels])[:, None]
