"""R-AMT (Zheng et al., 2023): learned binary masks on the image tower's attention weights."""

import functools
import logging
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.masking import Masked, learning_masks, maskable, packed_bits
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Examples, Losses
from idapl.methods.parts.templates import template_features
from idapl.methods.tuned.tuned_method import TunedMethod

logger = logging.getLogger(__name__)
_START, _THRESHOLD = 0.01, 0.005  # a weight is kept while its score is above the threshold


class RAMT(TunedMethod):
    """Each weight has a score. Its gradient is dropped at random where zero-shot's opposes it."""

    recipe = {
        "INPUT.RRCROP_SCALE": (0.5, 1.0),
        "OPTIM.NAME": "adam",
        "OPTIM.LR": 8e-5,
        "OPTIM.WEIGHT_DECAY": 0.0,
        "OPTIM.MAX_EPOCH": 30,
        "OPTIM.WARMUP_EPOCH": 0,
    }
    LAMBDA = Setting(1.0, least=0, most=1)  # how much of a dropped gradient is removed
    NORM_WEIGHT = Setting(1e-4, least=0)  # of the scores' length, layer by layer

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.scores = nn.ParameterList(
            torch.full(layer.weight.shape, _START) for layer in maskable(clip.image)
        )

    def scoring_encoder(self) -> Encoder:
        return Masked(self.clip, packed_bits([scores > _THRESHOLD for scores in self.scores]))

    def before_training(self, examples: Examples) -> None:
        """Adam moves a score by about the rate each step, and a cosine halves that on average."""
        settings = self.settings
        batches = max(1, len(examples.groups) // settings["DATALOADER.TRAIN_X.BATCH_SIZE"])
        steps = settings["OPTIM.MAX_EPOCH"] * batches
        gap = min(scores.min().item() for scores in self.scores) - _THRESHOLD
        if settings["OPTIM.NAME"] != "sgd" and settings["OPTIM.LR"] < (least := 2 * gap / steps):
            logger.warning(
                f"In {steps} steps at OPTIM.LR {settings['OPTIM.LR']:g}, hardly a weight can get "
                f"masked, and RAMT would score as zero-shot CLIP does. Masking begins at a rate of "
                f"about {least:.1e}, but a high rate ruins the tower. Raise OPTIM.MAX_EPOCH."
            )

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        def logits_of(tower: nn.Module) -> Tensor:
            features = torch.cat([tower(part) for part in inputs.split(self.clip.batch_size)])
            return F.normalize(features, dim=-1) @ self._texts.T

        logits = logits_of(learning_masks(self.clip.image, list(self.scores), _THRESHOLD))
        return {
            "image": F.cross_entropy(logits, targets),
            "norm": self.NORM_WEIGHT * torch.stack([s.norm() for s in self.scores]).sum(),
            "zero-shot": F.cross_entropy(logits, logits_of(self.clip.image).softmax(dim=-1)),
        }

    def backward(self, losses: Losses) -> None:
        guides = torch.autograd.grad(losses["zero-shot"], list(self.scores), retain_graph=True)
        gradients = torch.autograd.grad(losses["image"] + losses["norm"], list(self.scores))
        for scores, own, guide in zip(self.scores, gradients, guides, strict=True):
            # 1 where the two agree, and nearer to -1 the more the guide outweighs it.
            purity = own.sign() * (own + guide) / (own.abs() + guide.abs() + 1e-8)
            kept = (1 + purity) / 2 > torch.rand_like(own)
            scores.grad = own.where(kept, (1 - self.LAMBDA) * own)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        return template_features(self.clip, classes)

    @functools.cached_property
    def _texts(self) -> Tensor:
        return self.clip.logit_scale * self.class_features(self.classes)
