"""ProGrad (Zhu et al., 2023): a context whose updates may not go against zero-shot CLIP."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.config.setting import Setting
from idapl.methods.method import Losses
from idapl.methods.parts.templates import template_features
from idapl.methods.prompts.context import Context, ContextMethod

_REWORDED = {"{} texture.": "a texture of {}."}  # as the authors have it


class ProGrad(ContextMethod):
    """Where the cross-entropy's gradient opposes that of matching zero-shot, it is projected."""

    recipe = {"OPTIM.MAX_EPOCH": 100}
    N_CTX = Setting(16, least=1)  # zeros, and then the template's words
    LAMBDA = Setting(1.0, least=0, most=1)  # how much of the opposing part is removed

    def describe_context(self) -> Context:
        words = self._template.partition("{}")[0].strip()
        return Context(self.N_CTX, words, zeros=max(0, self.N_CTX - len(words.split())))

    def regularisers(self, images: Tensor, texts: Tensor) -> Losses:
        scaled = self.clip.logit_scale * images
        taught = (scaled @ self._hand_written.T).softmax(dim=-1)
        return {"zero-shot": F.cross_entropy(scaled @ texts.T, taught)}

    def backward(self, losses: Losses) -> None:
        [guide] = torch.autograd.grad(losses["zero-shot"], self.ctx, retain_graph=True)
        [gradient] = torch.autograd.grad(losses["image"], self.ctx)
        direction = F.normalize(guide.flatten(), dim=0).view_as(guide)
        opposed = (gradient * direction).sum().clamp(max=0)
        self.ctx.grad = gradient - self.LAMBDA * opposed * direction

    @property
    def _template(self) -> str:
        """The data set's own, with the name last: "a type of pet, a photo of a {}."."""
        template = self.classes[0].template
        lead, _, kind = template.partition("{}, ")
        return f"{kind.rstrip('.')}, {lead}{{}}." if kind else _REWORDED.get(template, template)

    @functools.cached_property
    def _hand_written(self) -> Tensor:
        return template_features(self.clip, self.classes, self._template)
