"""CnOp, our reading of class name optimisation (Parisot et al., 2023): only the names learn."""

from collections.abc import Sequence

from torch import Tensor, nn

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.setting import Setting, Settings
from idapl.methods.prompts.context import ContextMethod


class CnOp(ContextMethod):
    """Name vectors, learned from their original values after a fixed context."""

    recipe_files = {"images": "vit_b16_ep50"}
    # A second stage, started from the first's weights, can learn a context for the refined names.
    LEARN = Setting("names", ("names", "context"))

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        names = self.LEARN == "names"
        self.ctx.requires_grad_(not names)
        self.vectors = nn.Parameter(self.original_names.cpu().clone(), requires_grad=names)
        self.learns_names = True

    def name_vectors(self) -> Tensor:
        return self.vectors
