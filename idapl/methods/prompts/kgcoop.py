"""KgCoOp (Yao et al., 2023): CoOp, held near the text features of a hand-written prompt."""

import functools

from torch import Tensor

from idapl.config.setting import Setting
from idapl.methods.method import Losses
from idapl.methods.parts.templates import template_features
from idapl.methods.prompts.coop import CoOp

_REWORDED = {"{} texture.": "a photo of a {}, a type of texture."}  # as the authors have it


class KgCoOp(CoOp):
    """Adds to CoOp's loss the mean cosine distance between learned and hand-written prompts."""

    recipe = {"DATALOADER.TRAIN_X.BATCH_SIZE": 128, "OPTIM.MAX_EPOCH": 100}
    WEIGHT = Setting(8.0, least=0)

    def regularisers(self, images: Tensor, texts: Tensor) -> Losses:
        return {"knowledge": self.WEIGHT * (1 - (texts * self._hand_written).sum(-1).mean())}

    @functools.cached_property
    def _hand_written(self) -> Tensor:
        template = _REWORDED.get(self.classes[0].template, "")
        return template_features(self.clip, self.classes, template)
