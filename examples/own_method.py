"""A method of your own, in one file: a context that is held near CLIP's hand-written prompts.

The idea is KgCoOp's (Yao et al., 2023). Copy this file anywhere, and every command finds it:

    export IDAPL_PLUGINS=own_method.py
    idapl run base2new --data eurosat --method CoOp AnchoredCoOp --out runs
"""

import functools

import torch
from torch import Tensor

import idapl


@idapl.register_method
class AnchoredCoOp(idapl.ContextMethod):
    """CoOp's cross-entropy, plus each class's distance from its zero-shot feature."""

    WEIGHT = idapl.Setting(8.0, least=0)  # the key TRAINER.ANCHOREDCOOP.WEIGHT
    recipe = {"OPTIM.MAX_EPOCH": 100}  # the rest is as in CoOp

    def describe_context(self) -> idapl.Context:
        return idapl.Context(length=4, words="a photo of a")

    def regularisers(self, images: Tensor, texts: Tensor) -> dict[str, Tensor]:
        cosines = torch.cosine_similarity(texts, self.anchors)  # (classes,)
        return {"anchor": self.WEIGHT * (1 - cosines.mean())}

    @functools.cached_property
    def anchors(self) -> Tensor:
        """Frozen features of each class's name in its data set's template."""
        tower = self.clip.text
        return tower.encode([tower.sentence(c.template.format(c.text)) for c in self.classes])
