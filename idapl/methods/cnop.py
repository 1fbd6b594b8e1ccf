"""CnOp, our reading of class name optimisation (Parisot et al., 2023): only the names learn."""

from collections.abc import Sequence

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.tree import Config, Setting
from idapl.methods.context import Context, ContextMethod


class CnOp(ContextMethod):
    recipes = {"images": "vit_b16_ep50"}
    # A second stage, started from the first's weights, can learn a context for the refined names.
    settings = {"TRAINER.CNOP.LEARN": Setting("names", ("names", "context"))}

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        names = cfg.TRAINER.CNOP.LEARN == "names"
        self.ctx.requires_grad_(not names)
        self.vectors = nn.Parameter(self.original_names.cpu().clone(), requires_grad=names)
        self.learns_names = True

    def describe_context(self) -> Context:
        return Context(4, "a photo of a")

    def name_vectors(self) -> Tensor:
        return self.vectors
