"""TaI-DPT (Guo et al., 2023): a global and a local prompt, learned from captions or images.

CLIP puts texts and images in one space, so a caption can stand in for an image: its end token for
the whole, and its other tokens for the regions.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Dense, Encoder
from idapl.backbone.image import CELLS, POOLED_UNPLACED
from idapl.backbone.text import TokenStates
from idapl.categories import Category
from idapl.config.tree import Setting
from idapl.methods.context import Context, ContextMethod
from idapl.methods.label_losses import LOSSES
from idapl.methods.method import Losses
from idapl.methods.scorers import attend_to_regions, constant

SCALE = 4.0


class TaIDPT(ContextMethod):
    recipes = {"captions": "rn50_captions", "images": "rn50_images"}
    settings = {
        "TRAINER.TAIDPT.N_CTX": Setting(16, least=1),
        "TRAINER.TAIDPT.LOSS": Setting("ranking", tuple(LOSSES)),
        "TRAINER.TAIDPT.CAPTION_SHARPNESS": Setting(50.0, least=0),
        "TRAINER.TAIDPT.IMAGE_SHARPNESS": Setting(40.0, least=0),
        "TRAINER.TAIDPT.LOCAL_WEIGHT": Setting(0.5, least=0, most=1),  # in scoring only
    }
    scoring_keys = ("TRAINER.TAIDPT.LOCAL_WEIGHT",)
    needs = (Capability.TEXT_PROMPTS, Capability.REGIONS)
    multi_label = True
    fixed_shapes = False  # captions differ in length, and in how many labels they have

    def describe_context(self) -> Context:
        return Context(self.cfg.TRAINER.TAIDPT.N_CTX, copies=(2,))  # global, local

    def encoder(self, training: bool) -> Encoder:
        return Dense(self.clip)

    def losses(self, inputs: Tensor | TokenStates, targets: Tensor) -> Losses:
        whole, local = self._scorer(self.text_features(self.training_prompts)).branches(inputs)
        loss = LOSSES[self.cfg.TRAINER.TAIDPT.LOSS]
        return {"global": loss(whole, targets), "local": loss(local, targets)}

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return self._scorer(constant(self.class_features(classes)))

    def _scorer(self, texts: Tensor) -> "DoubleGrainedScorer":
        node = self.cfg.TRAINER.TAIDPT
        sharpness = node.IMAGE_SHARPNESS, node.CAPTION_SHARPNESS
        return DoubleGrainedScorer(
            texts, self.clip.text.state_projection, sharpness, node.LOCAL_WEIGHT
        )


class DoubleGrainedScorer(nn.Module):
    projection: Tensor  # (features, a state's width)

    def __init__(
        self, texts: Tensor, projection: Tensor, sharpness: tuple[float, float], local_weight: float
    ) -> None:
        super().__init__()
        self.texts = texts  # (2, classes, features)
        self.register_buffer("projection", projection)
        self.image_sharpness, self.caption_sharpness = sharpness
        self.local_weight = local_weight

    def forward(self, inputs: Tensor | TokenStates) -> Tensor:
        whole, local = self.branches(inputs)
        return whole.lerp(local, self.local_weight)

    def branches(self, inputs: Tensor | TokenStates) -> tuple[Tensor, Tensor]:
        if isinstance(inputs, Tensor):
            whole = inputs[:, POOLED_UNPLACED] @ self.texts[0].T
            cosines = inputs[:, CELLS] @ self.texts[1].T
            return SCALE * whole, SCALE * attend_to_regions(cosines, self.image_sharpness, cosines)
        states, lengths = inputs
        texts = self.texts @ self.projection  # projects the few classes, not the many tokens
        whole = states[lengths.cumsum(0) - 1] @ texts[0].T
        cosines = states @ texts[1].T  # (tokens, classes)
        # A softmax within each caption, without padding.
        owners = torch.repeat_interleave(lengths, output_size=len(states))
        peaks = torch.segment_reduce(cosines.detach(), "max", lengths=lengths)
        weights = (self.caption_sharpness * (cosines - peaks[owners])).exp()
        total, weighted = (
            torch.segment_reduce(part, "sum", lengths=lengths)
            for part in (weights, weights * cosines)
        )
        return SCALE * whole, SCALE * weighted / total
