"""CLIP-LoRA (Zanella and Ben Ayed, 2024): low-rank updates of attention in both towers."""

import functools
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder
from idapl.backbone.packing import Packed
from idapl.backbone.tuning import LowRank, Tuned, tuned
from idapl.categories import DEFAULT_TEMPLATE, Category
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Losses
from idapl.methods.parts.templates import in_template
from idapl.methods.tuned.tuned_method import TunedMethod


class CLIPLoRA(TunedMethod):
    """Learns deltas of every block's query, key and value. The text stays a template."""

    recipe = {
        "OPTIM.NAME": "adamw",
        "OPTIM.LR": 2e-4,
        "OPTIM.MIN_LR": 1e-6,
        "OPTIM.WEIGHT_DECAY": 0.01,
        "OPTIM.STEPS_PER_SHOT": 500,
        "OPTIM.LR_EVERY": "step",
        "OPTIM.WARMUP_EPOCH": 0,
    }
    node = "LORA"
    RANK = Setting(2, least=1)
    DROPOUT = Setting(0.25, least=0, most=0.95)  # of the deltas' input
    TEMPLATE = Setting(DEFAULT_TEMPLATE)  # empty takes each data set's own

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.texts = in_template(clip.text, classes, self.TEMPLATE)
        self.image = LowRank.untrained(clip.image, self.RANK, self.DROPOUT)
        self.text = LowRank.untrained(clip.text, self.RANK, self.DROPOUT)

    def scoring_encoder(self) -> Encoder:
        return Tuned(self.clip, self.image.down, self.image.up)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        image_tower, text_tower = self._towers
        images = F.normalize(image_tower(inputs), dim=-1)
        no_vectors = inputs.new_zeros(1, self.clip.text.width)
        texts = F.normalize(text_tower(self._packed, no_vectors), dim=-1)
        return {"image": F.cross_entropy(self.clip.logit_scale * images @ texts.T, targets)}

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        tower = tuned(self.clip.text, self.text.fixed())
        return F.normalize(tower.encode(in_template(tower, classes, self.TEMPLATE)), dim=-1)

    @functools.cached_property
    def _towers(self) -> tuple[nn.Module, nn.Module]:
        """They are not submodules, so nothing of CLIP is among the method's state."""
        return tuned(self.clip.image, self.image), tuned(self.clip.text, self.text)

    @functools.cached_property
    def _packed(self) -> Packed:
        # Texts that shared their first words would share those words' dropout too.
        return self.clip.text.pack(self.texts, share_prefix=not self.DROPOUT)
