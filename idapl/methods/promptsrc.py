"""PromptSRC (Khattak et al., 2023): independent deep prompts, held close to frozen CLIP."""

import functools
from collections.abc import Sequence

import torch
from open_clip.zero_shot_metadata import OPENAI_IMAGENET_TEMPLATES
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector

from idapl.backbone.clip import Clip
from idapl.categories import Category
from idapl.config.defaults import PREC
from idapl.config.tree import Config, Setting
from idapl.methods.context import Context, small_normal
from idapl.methods.method import Losses
from idapl.methods.multimodal import MultimodalMethod, short_context


class PromptSRC(MultimodalMethod):
    recipes = {"images": "vit_b16_c2_ep20_batch4_4+4ctx"}
    settings = {
        "TRAINER.PROMPTSRC.N_CTX_TEXT": Setting(4, least=1),
        "TRAINER.PROMPTSRC.N_CTX_VISION": Setting(4, least=1),
        "TRAINER.PROMPTSRC.CTX_INIT": Setting("a photo of a"),
        "TRAINER.PROMPTSRC.PROMPT_DEPTH_TEXT": Setting(9, least=1),
        "TRAINER.PROMPTSRC.PROMPT_DEPTH_VISION": Setting(9, least=1),
        "TRAINER.PROMPTSRC.TEXT_LOSS_WEIGHT": Setting(25.0, least=0),
        "TRAINER.PROMPTSRC.IMAGE_LOSS_WEIGHT": Setting(10.0, least=0),
        "TRAINER.PROMPTSRC.GPA_MEAN": Setting(15.0),
        "TRAINER.PROMPTSRC.GPA_STD": Setting(1.0, least=1e-3),
        "TRAINER.PROMPTSRC.PREC": PREC,
    }
    training_only = ("average",)
    reference_folder = "VLPromptLearner"
    reference_keys = {
        r"prompt_learner\.ctx": "ctx",
        r"image_encoder\.VPT": "image_ctx.0",
        r"(image|text)_encoder\.transformer\.resblocks\.(\d+)\.VPT_shallow": r"\1_ctx.\2",
    }
    average: Tensor  # the Gaussian-weighted sum of the end-of-epoch parameters so far

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        node = self.node = cfg.TRAINER.PROMPTSRC
        width = self.checked_tower(node.PROMPT_DEPTH_VISION, node.PROMPT_DEPTH_TEXT).width
        self.image_ctx = nn.ParameterList(
            small_normal(node.N_CTX_VISION, width) for _ in range(node.PROMPT_DEPTH_VISION)
        )
        self.text_ctx = nn.ParameterDict(  # by block; `ctx` is block 0's
            [(str(i), small_normal(*self.ctx.shape)) for i in range(1, node.PROMPT_DEPTH_TEXT)]
        )
        self.register_buffer("average", torch.zeros_like(parameters_to_vector(self.parameters())))

    def describe_context(self) -> Context:
        node = self.cfg.TRAINER.PROMPTSRC
        return short_context(node.N_CTX_TEXT, node.CTX_INIT)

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
            "text_anchor": self.node.TEXT_LOSS_WEIGHT * F.l1_loss(texts, self.frozen_texts),
            "image_anchor": self.node.IMAGE_LOSS_WEIGHT * F.l1_loss(images, frozen_images),
            "logit_anchor": (frozen.exp() * (frozen - prompted)).mean(),
        }

    @functools.cached_property
    def frozen_texts(self) -> Tensor:
        tower = self.clip.text
        features = sum(
            tower.encode([tower.sentence(template(category.text)) for category in self.classes])
            for template in OPENAI_IMAGENET_TEMPLATES[:60]  # the 60 that the authors kept
        )
        return F.normalize(torch.as_tensor(features), dim=-1)

    @torch.no_grad()
    def after_epoch(self, epoch: int) -> None:
        epochs = torch.arange(1, self.cfg.OPTIM.MAX_EPOCH + 1)
        weights = (-0.5 * ((epochs - self.node.GPA_MEAN) / self.node.GPA_STD) ** 2).softmax(0)
        self.average += weights[epoch - 1].item() * parameters_to_vector(self.parameters())

    @torch.no_grad()
    def after_training(self) -> None:
        parameters = list(self.parameters())
        averages = self.average.split([parameter.numel() for parameter in parameters])
        for parameter, average in zip(parameters, averages, strict=True):
            parameter.copy_(average.view_as(parameter))
