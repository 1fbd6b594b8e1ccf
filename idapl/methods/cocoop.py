"""CoCoOp (Zhou et al., 2022): each image shifts the context by a vector of its own."""

import copy
from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.packing import Packed
from idapl.categories import Category
from idapl.config.defaults import PREC
from idapl.config.tree import Config, Setting
from idapl.errors import IdaplError
from idapl.methods.context import Context, ContextMethod
from idapl.methods.coop import context_length
from idapl.methods.method import Losses
from idapl.methods.scorers import constant


class CoCoOp(ContextMethod):
    recipes = {"images": "vit_b16_c4_ep10_batch1_ctxv1"}
    settings = {
        "TRAINER.COCOOP.N_CTX": Setting(16, least=1),
        "TRAINER.COCOOP.CTX_INIT": Setting(""),
        "TRAINER.COCOOP.PREC": PREC,
    }
    reference_folder = "prompt_learner"
    reference_keys = {r"(ctx|meta_net\..*)": r"\1"}

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        narrow = max(1, clip.feature_width // 16)
        self.meta_net = nn.Sequential(
            OrderedDict(
                linear1=nn.Linear(clip.feature_width, narrow),
                relu=nn.ReLU(),
                linear2=nn.Linear(narrow, clip.text.width),
            )
        )

    def describe_context(self) -> Context:
        node = self.cfg.TRAINER.COCOOP
        return Context(context_length(node), node.CTX_INIT)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        scorer = ConditionalScorer(self.clip, self.training_prompts, self.ctx, self.meta_net)
        return {"image": F.cross_entropy(scorer(inputs), targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        meta_net = copy.deepcopy(self.meta_net).requires_grad_(False)
        return ConditionalScorer(self.clip, self.prompts(classes), constant(self.ctx), meta_net)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        raise IdaplError("CoCoOp has no fixed class features: they change with each image.")


class ConditionalScorer(nn.Module):
    def __init__(self, clip: Clip, prompts: Packed, ctx: Tensor, meta_net: nn.Module) -> None:
        super().__init__()
        self.tower, self.scale = clip.text, clip.logit_scale
        self.prompts, self.ctx, self.meta_net = prompts, ctx, meta_net

    def forward(self, images: Tensor) -> Tensor:
        contexts = self.ctx + self.meta_net(images)[:, None]  # (images, length, width)
        texts = F.normalize(self.tower(self.prompts, contexts), dim=-1)
        return self.scale * (texts @ images[..., None])[..., 0]
