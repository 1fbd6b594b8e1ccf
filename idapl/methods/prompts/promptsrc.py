"""PromptSRC (Khattak et al., 2023): independent deep prompts, held close to frozen CLIP."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector

from idapl.backbone import catalogue
from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.defaults import coop_precision
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Losses, Ruling
from idapl.methods.prompts.context import Context, small_normal
from idapl.methods.prompts.multimodal import MultimodalMethod, words_if_short


class PromptSRC(MultimodalMethod):
    """Its final prompts are a Gaussian-weighted mean of all epochs."""

    recipe_files = {"images": "vit_b16_c2_ep20_batch4_4+4ctx"}
    N_CTX_TEXT = Setting(4, least=1)
    N_CTX_VISION = Setting(4, least=1)
    CTX_INIT = Setting("a photo of a")
    PROMPT_DEPTH_TEXT = Setting(9, least=1)
    PROMPT_DEPTH_VISION = Setting(9, least=1)
    TEXT_LOSS_WEIGHT = Setting(25.0, least=0)
    IMAGE_LOSS_WEIGHT = Setting(10.0, least=0)
    GPA_MEAN = Setting(15.0)
    GPA_STD = Setting(1.0, least=1e-3)
    PREC = coop_precision()
    training_only = ("average",)
    reference_folder = "VLPromptLearner"
    reference_keys = {
        r"prompt_learner\.ctx": "ctx",
        r"image_encoder\.VPT": "image_ctx.0",
        r"(image|text)_encoder\.transformer\.resblocks\.(\d+)\.VPT_shallow": r"\1_ctx.\2",
    }
    average: Tensor  # the Gaussian-weighted sum of the end-of-epoch parameters so far

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        width = self.checked_tower(self.PROMPT_DEPTH_VISION, self.PROMPT_DEPTH_TEXT).width
        self.image_ctx = nn.ParameterList(
            small_normal(self.N_CTX_VISION, width) for _ in range(self.PROMPT_DEPTH_VISION)
        )
        self.text_ctx = nn.ParameterDict(  # by block; `ctx` is block 0's
            [(str(i), small_normal(*self.ctx.shape)) for i in range(1, self.PROMPT_DEPTH_TEXT)]
        )
        self.register_buffer("average", torch.zeros_like(parameters_to_vector(self.parameters())))

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | words_if_short(cls.N_CTX_TEXT, cls.CTX_INIT, settings)

    def describe_context(self) -> Context:
        return Context(self.N_CTX_TEXT, self.CTX_INIT)

    def deep_text_prompts(self) -> Sequence[Tensor]:
        return list(self.text_ctx.values())

    def image_prompts(self) -> list[Tensor]:
        return list(self.image_ctx)

    def losses(self, inputs: Tensor, targets: Tensor) -> Losses:
        images, texts = self.image_features(inputs), self.text_features(self.training_prompts)
        frozen_images = F.normalize(self.clip.image(inputs), dim=-1)
        prompted = (self.clip.logit_scale * images @ texts.T).log_softmax(1)
        frozen = (self.clip.logit_scale * frozen_images @ self.frozen_texts.T).log_softmax(1)
        return {
            "image": F.nll_loss(prompted, targets),
            "text_anchor": self.TEXT_LOSS_WEIGHT * F.l1_loss(texts, self.frozen_texts),
            "image_anchor": self.IMAGE_LOSS_WEIGHT * F.l1_loss(images, frozen_images),
            "logit_anchor": (frozen.exp() * (frozen - prompted)).mean(),
        }

    @functools.cached_property
    def frozen_texts(self) -> Tensor:
        """Zero-shot features of the training classes, over 60 templates."""
        tower = self.clip.text
        features = sum(
            self.clip.text_features(
                [tower.sentence(template(category.text)) for category in self.classes]
            )
            for template in catalogue.templates()[:60]  # the 60 that the authors kept
        )
        return F.normalize(torch.as_tensor(features), dim=-1)

    @torch.no_grad()
    def after_epoch(self, epoch: int) -> None:
        epochs = torch.arange(1, self.settings["OPTIM.MAX_EPOCH"] + 1)
        weights = (-0.5 * ((epochs - self.GPA_MEAN) / self.GPA_STD) ** 2).softmax(0)
        self.average += weights[epoch - 1].item() * parameters_to_vector(self.parameters())

    @torch.no_grad()
    def after_training(self) -> None:
        parameters = list(self.parameters())
        averages = self.average.split([parameter.numel() for parameter in parameters])
        for parameter, average in zip(parameters, averages, strict=True):
            parameter.copy_(average.view_as(parameter))
