"""TaI-DPT (Guo et al., 2023): a global and a local prompt, learned from captions or images.

CLIP puts texts and images in one space, so a caption can stand in for an image: its end token for
the whole, and its other tokens for the regions.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Dense, Encoder, Windows
from idapl.backbone.image import CELLS, POOLED_UNPLACED
from idapl.backbone.restorable import Restorable
from idapl.backbone.text import TokenStates
from idapl.categories import Category
from idapl.config.setting import Setting
from idapl.methods.method import Losses
from idapl.methods.multi_label.label_losses import LOSSES
from idapl.methods.parts.scorers import attend_to_regions, constant
from idapl.methods.prompts.context import Context, ContextMethod

SCALE = 4.0


class TaIDPT(ContextMethod):
    """Two contexts: one scored against the whole input, and one against its parts."""

    recipe_files = {"captions": "rn50_captions", "images": "rn50_images"}
    N_CTX = Setting(16, least=1)
    LOSS = Setting("ranking", tuple(LOSSES))
    CAPTION_SHARPNESS = Setting(50.0, least=0)
    IMAGE_SHARPNESS = Setting(40.0, least=0)
    LOCAL_WEIGHT = Setting(0.5, least=0, most=1, scoring=True)
    WINDOWS = Setting(False)  # an image's regions are a 7 × 7 grid of windows, and not its cells
    needs = (Capability.TEXT_PROMPTS, Capability.REGIONS)
    multi_label = True
    fixed_shapes = False  # captions differ in length, and in how many labels they have

    def describe_context(self) -> Context:
        return Context(self.N_CTX, copies=(2,))  # global, local

    def encoder(self, training: bool) -> Encoder:
        return Windows(self.clip) if self.WINDOWS else Dense(self.clip)

    def losses(self, inputs: Tensor | TokenStates, targets: Tensor) -> Losses:
        whole, local = self._scorer(self.text_features(self.training_prompts)).branches(inputs)
        loss = LOSSES[self.LOSS]
        return {"global": loss(whole, targets), "local": loss(local, targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return self._scorer(constant(self.class_features(classes)))

    def _scorer(self, texts: Tensor) -> "DoubleGrainedScorer":
        sharpness = self.IMAGE_SHARPNESS, self.CAPTION_SHARPNESS
        return DoubleGrainedScorer(
            texts, self.clip.text.state_projection, sharpness, self.LOCAL_WEIGHT
        )


class DoubleGrainedScorer(Restorable):
    """A weighted mean of the global and the local score."""

    projection: Tensor  # (features, a state's width)

    def __init__(
        self, texts: Tensor, projection: Tensor, sharpness: tuple[float, float], local_weight: float
    ) -> None:
        super().__init__()
        self.texts = texts  # (2, classes, features)
        self.register_buffer("projection", projection)
        self.sharpness = (
            sharpness  # of the attention over an image's regions, and a caption's tokens
        )
        self.local_weight = local_weight

    def forward(self, inputs: Tensor | TokenStates) -> Tensor:
        whole, local = self.branches(inputs)
        return whole.lerp(local, self.local_weight)

    def branches(self, inputs: Tensor | TokenStates) -> tuple[Tensor, Tensor]:
        """The global and the local scores, each (inputs, classes)."""
        if isinstance(inputs, Tensor):
            whole = inputs[:, POOLED_UNPLACED] @ self.texts[0].T
            cosines = inputs[:, CELLS] @ self.texts[1].T
            return SCALE * whole, SCALE * attend_to_regions(cosines, self.sharpness[0], cosines)
        states, lengths = inputs
        texts = self.texts @ self.projection  # projects the few classes, not the many tokens
        whole = states[lengths.cumsum(0) - 1] @ texts[0].T
        cosines = states @ texts[1].T  # (tokens, classes)
        # A softmax within each caption, without padding.
        owners = torch.repeat_interleave(lengths, output_size=len(states))
        peaks = torch.segment_reduce(cosines.detach(), "max", lengths=lengths)
        weights = (self.sharpness[1] * (cosines - peaks[owners])).exp()
        total, weighted = (
            torch.segment_reduce(part, "sum", lengths=lengths)
            for part in (weights, weights * cosines)
        )
        return SCALE * whole, SCALE * weighted / total
