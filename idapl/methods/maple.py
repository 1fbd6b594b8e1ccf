"""MaPLe (Khattak et al., 2023): deep text prompts, each projected into the image tower."""

import copy
from collections.abc import Sequence

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.defaults import PREC
from idapl.config.tree import Config, Setting
from idapl.methods.context import Context, small_normal
from idapl.methods.multimodal import MultimodalMethod, short_context


class MaPLe(MultimodalMethod):
    recipes = {"images": "vit_b16_c2_ep5_batch4_2ctx"}
    settings = {
        "TRAINER.MAPLE.N_CTX": Setting(2, least=1),
        "TRAINER.MAPLE.CTX_INIT": Setting("a photo of a"),
        "TRAINER.MAPLE.PROMPT_DEPTH": Setting(9, least=1),
        "TRAINER.MAPLE.PREC": PREC,
    }
    reference_folder = "MultiModalPromptLearner"
    reference_keys = {
        r"prompt_learner\.(ctx|proj\..*)": r"\1",
        r"prompt_learner\.compound_prompts_text\.(.*)": r"deep_ctx.\1",
        r"prompt_learner\.compound_prompt_projections\.(.*)": r"deep_proj.\1",
    }

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        depth = cfg.TRAINER.MAPLE.PROMPT_DEPTH
        widths = clip.text.width, self.checked_tower(depth, depth).width
        self.proj = nn.Linear(*widths)
        self.deep_ctx = nn.ParameterList(small_normal(*self.ctx.shape) for _ in range(depth - 1))
        twin = nn.Linear(*widths)  # the authors start all deep projections alike
        self.deep_proj = nn.ModuleList(copy.deepcopy(twin) for _ in range(depth - 1))

    def describe_context(self) -> Context:
        return short_context(self.cfg.TRAINER.MAPLE.N_CTX, self.cfg.TRAINER.MAPLE.CTX_INIT)

    def deep_text_prompts(self) -> Sequence[Tensor]:
        return list(self.deep_ctx)

    def image_prompts(self) -> list[Tensor]:
        deep = (project(ctx) for project, ctx in zip(self.deep_proj, self.deep_ctx, strict=True))
        return [self.proj(self.ctx), *deep]
