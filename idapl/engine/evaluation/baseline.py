"""The zero-shot score that stands beside every result."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from idapl.backbone.encoders import Encoder
from idapl.categories import Category
from idapl.config.defaults import OF_DECODING
from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.engine.device import precision_of
from idapl.engine.evaluation.scoring import evaluate
from idapl.engine.models.model import Model
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.engine.settings.testing import OF_THE_MACHINE
from idapl.methods.frozen.zeroshot import ZeroshotCLIP

_SHARED = OF_THE_MACHINE | OF_DECODING


def zero_shot_score(
    cfg: Config,
    dataset: Dataset,
    split: str,
    classes: Sequence[Category],
    beside: Model | None = None,
) -> dict[str, float]:
    """The main score, under its key, of `cfg`'s backbone with nothing learned.

    Where it can, it reads the features that were stored for the model that it stands `beside`.
    """
    flat = flatten(cfg)
    same = {key: flat[key] for key in _SHARED} | {"MODEL.PRECISION": precision_of(cfg)}
    request = Request(recipe(ZeroshotCLIP.__name__), given=same, own_data=dataset.as_displayed)
    model = Model(request.lenient_config(), list(classes))
    if beside and beside.preprocessing == model.preprocessing:
        encoder = beside.method.encoder(training=False)
        if encoder.holds_pooled:
            model = _Sharing(model.cfg, model.classes, encoder=encoder)
    scores = evaluate(model, dataset, split, classes)
    return {scores.metric: scores[scores.metric]}


@dataclass(eq=False, kw_only=True)
class _Sharing(Model):
    encoder: Encoder

    def parts(self, classes: Sequence[Category]) -> tuple[Encoder, nn.Module]:
        return self.encoder, _OnPooled(self.encoder, super().parts(classes)[1])


class _OnPooled(nn.Module):
    def __init__(self, encoder: Encoder, scorer: nn.Module) -> None:
        super().__init__()
        self.encoder, self.scorer = encoder, scorer

    def forward(self, outputs: Tensor) -> Tensor:
        return self.scorer(self.encoder.pooled(outputs))
