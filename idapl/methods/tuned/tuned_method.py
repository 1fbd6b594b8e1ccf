"""What the methods that change the towers' weights have in common."""

from collections.abc import Sequence

from torch import nn

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, Pixels
from idapl.categories import Category
from idapl.config.setting import Settings
from idapl.methods.method import Method, Ruling
from idapl.methods.parts.scorers import LinearScorer


class TunedMethod(Method):
    """It trains on pixels, and scores its tuned tower's features against `class_features`."""

    needs = (Capability.TUNED_TOWERS,)
    fixed_shapes = False  # recording a step draws at random, so a resumed run would draw otherwise

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        reason = f"{cls.__name__} tunes the image tower, so it always takes fresh views"
        return super().overruled(settings) | {"DATALOADER.VIEWS": Ruling(0, reason)}

    def scoring_encoder(self) -> Encoder:
        """The image tower as it has been tuned so far."""
        raise NotImplementedError

    def encoder(self, training: bool) -> Encoder:
        return Pixels(self.clip) if training else self.scoring_encoder()

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        return LinearScorer(self.clip.logit_scale * self.class_features(classes))
