"""The ground of the methods that prompt both towers, at several depths."""

from torch import Tensor
from torch.nn import functional as F

from idapl.backbone.description import Capability
from idapl.backbone.encoders import Encoder, Pixels, Prompted
from idapl.backbone.image import VisionTransformer
from idapl.config.setting import Setting, Settings
from idapl.errors import IdaplError
from idapl.methods.method import Ruling
from idapl.methods.prompts.context import ContextMethod


def words_if_short(
    length: Setting[int], words: Setting[str], settings: Settings
) -> dict[str, Ruling]:
    """Up to four vectors replace the first words, and the rest stay; more start from noise."""
    if length.within(settings) <= 4:
        return {}
    return {words.key: Ruling("", f"with {length.key} above 4, the context starts from noise")}


class MultimodalMethod(ContextMethod):
    """A context method whose image features depend on learned prompts too."""

    needs = (Capability.TEXT_PROMPTS, Capability.DEEP_PROMPTS)

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        reason = f"{cls.__name__} prompts the image tower, so it always takes fresh views"
        return super().overruled(settings) | {"DATALOADER.VIEWS": Ruling(0, reason)}

    def image_prompts(self) -> list[Tensor]:
        """One (vectors, width) for each of the image tower's first blocks."""
        raise NotImplementedError

    def checked_tower(self, image_depth: int, text_depth: int) -> VisionTransformer:
        """The image tower, if both towers are deep enough for these prompts."""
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
