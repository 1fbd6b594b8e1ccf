"""CoCoOp (Zhou et al., 2022): each image shifts the context by a vector of its own."""

import copy
from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.packing import Packed
from idapl.categories import Category
from idapl.config.defaults import coop_precision
from idapl.config.setting import Setting, Settings
from idapl.errors import IdaplError
from idapl.methods.method import Losses, Ruling
from idapl.methods.parts.scorers import constant
from idapl.methods.prompts.context import Context, ContextMethod
from idapl.methods.prompts.coop import length_of_words


class CoCoOp(ContextMethod):
    """A context, and a small network that turns an image feature into its shift."""

    recipe_files = {"images": "vit_b16_c4_ep10_batch1_ctxv1"}
    N_CTX = Setting(16, least=1)
    CTX_INIT = Setting("")
    PREC = coop_precision()
    reference_folder = "prompt_learner"
    reference_keys = {r"(ctx|meta_net\..*)": r"\1"}

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        narrow = max(1, clip.feature_width // 16)
        self.meta_net = nn.Sequential(
            OrderedDict(
                linear1=nn.Linear(clip.feature_width, narrow),
                relu=nn.ReLU(),
                linear2=nn.Linear(narrow, clip.text.width),
            )
        )

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | length_of_words(cls.N_CTX, cls.CTX_INIT, settings)

    def describe_context(self) -> Context:
        return Context(self.N_CTX, self.CTX_INIT)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = ConditionalScorer(
            self.clip, self.training_prompts, self.ctx, self.meta_net, self.unit
        )
        return {"image": F.cross_entropy(scorer(inputs), targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        meta_net = copy.deepcopy(self.meta_net).requires_grad_(False)
        return ConditionalScorer(
            self.clip, self.prompts(classes), constant(self.ctx), meta_net, self.unit
        )

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        raise IdaplError("CoCoOp has no fixed class features: they change with each image.")


class ConditionalScorer(nn.Module):
    """Encodes all prompts again for each image."""

    def __init__(
        self, clip: Clip, prompts: Packed, ctx: Tensor, meta_net: nn.Module, unit: float
    ) -> None:
        super().__init__()
        self.tower, self.scale, self.unit = clip.text, clip.logit_scale, unit
        self.prompts, self.ctx, self.meta_net = prompts, ctx, meta_net

    def forward(self, images: Tensor) -> Tensor:
        contexts = self.ctx + self.meta_net(images)[:, None]  # (images, length, width)
        texts = F.normalize(self.tower(self.prompts, self.unit * contexts), dim=-1)
        return self.scale * (texts @ images[..., None])[..., 0]
