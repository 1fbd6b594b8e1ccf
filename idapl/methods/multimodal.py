"""The ground of the methods that prompt both towers, at several depths."""

from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, Pixels, Prompted
from idapl.backbone.image import VisionTransformer
from idapl.errors import IdaplError
from idapl.methods.context import Context, ContextMethod


def short_context(length: int, words: str) -> Context:
    """Up to four vectors replace the first words, and the rest stay; more start from noise."""
    return Context(length, words if length <= 4 else "")


class MultimodalMethod(ContextMethod):
    needs = (Capability.TEXT_PROMPTS, Capability.DEEP_PROMPTS)

    def image_prompts(self) -> list[Tensor]:
        """One (vectors, width) for each of the image tower's first blocks."""
        raise NotImplementedError

    def checked_tower(self, image_depth: int, text_depth: int) -> VisionTransformer:
        clip = self.clip
        assert isinstance(clip.image, VisionTransformer)
        for depth, blocks in ((image_depth, clip.image.blocks), (text_depth, clip.text.blocks)):
            if depth > len(blocks):
                raise IdaplError(
                    f"Prompt depth {depth} exceeds {clip.name}'s {len(blocks)} blocks."
                )
        return clip.image

    def encoder(self, training: bool) -> Encoder:
        return Pixels(self.clip) if training else Prompted(self.clip, self.image_prompts())

    def image_features(self, inputs: Tensor) -> Tensor:
        return F.normalize(self.clip.image(inputs, self.image_prompts()), dim=-1)
