"""MaPLe (Khattak et al., 2023): deep text prompts, each projected into the image tower."""

import copy
from collections.abc import Sequence

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.defaults import coop_precision
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Ruling
from idapl.methods.prompts.context import Context, small_normal
from idapl.methods.prompts.multimodal import MultimodalMethod, words_if_short


class MaPLe(MultimodalMethod):
    """A context at each of the first blocks, and its projection into the image tower."""

    recipe_files = {"images": "vit_b16_c2_ep5_batch4_2ctx"}
    N_CTX = Setting(2, least=1)
    CTX_INIT = Setting("a photo of a")
    PROMPT_DEPTH = Setting(9, least=1)
    PREC = coop_precision()
    reference_folder = "MultiModalPromptLearner"
    reference_keys = {
        r"prompt_learner\.(ctx|proj\..*)": r"\1",
        r"prompt_learner\.compound_prompts_text\.(.*)": r"deep_ctx.\1",
        r"prompt_learner\.compound_prompt_projections\.(.*)": r"deep_proj.\1",
    }

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        depth = self.PROMPT_DEPTH
        widths = clip.text.width, self.checked_tower(depth, depth).width
        self.proj = nn.Linear(*widths)
        self.deep_ctx = nn.ParameterList(small_normal(*self.ctx.shape) for _ in range(depth - 1))
        twin = nn.Linear(*widths)  # the authors start all deep projections alike
        self.deep_proj = nn.ModuleList(copy.deepcopy(twin) for _ in range(depth - 1))

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | words_if_short(cls.N_CTX, cls.CTX_INIT, settings)

    def describe_context(self) -> Context:
        return Context(self.N_CTX, self.CTX_INIT)

    def deep_text_prompts(self) -> Sequence[Tensor]:
        return list(self.deep_ctx)

    def image_prompts(self) -> list[Tensor]:
        deep = (project(ctx) for project, ctx in zip(self.deep_proj, self.deep_ctx, strict=True))
        return [self.proj(self.ctx), *deep]
