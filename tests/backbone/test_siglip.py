"""SigLIP 2 with its published weights and tokenizer, against open_clip's."""

from pathlib import Path

import open_clip
import torch
from huggingface_hub import hf_hub_download
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.description import describe_backbone
from tests.support import picture

NAME = "ViT-B-16-SigLIP2:webli"
TEXTS = ["a photo of a Sea_Lion.", "Red noise, é猫!", "grey static " * 40, "a green texture"]


@torch.no_grad()
def test_zero_shot_probabilities_equal_open_clips():
    model, _, transform = open_clip.create_model_and_transforms(*NAME.split(":"))
    # From a folder, since transformers asks for a file that is absent, and mirrors fail on that.
    for file in ("open_clip_config.json", "tokenizer.json", "tokenizer_config.json"):
        folder = Path(hf_hub_download("timm/ViT-B-16-SigLIP2", file)).parent
    tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
    pixels = torch.stack([transform(picture(0, colour)) for colour in [(200, 9, 9), (9, 99, 9)]])
    expected, _ = model.eval().get_logits(pixels, tokenizer(TEXTS))
    clip = Clip(NAME, "cpu", "fp32")
    texts = clip.text.encode([clip.text.sentence(text) for text in TEXTS])
    cosines = F.normalize(clip.image(pixels)) @ F.normalize(texts).T
    logits = clip.logit_scale * cosines + clip.logit_bias
    torch.testing.assert_close(logits.softmax(1), expected.softmax(1), atol=1e-3, rtol=0)
    torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)

    # A name that follows learned vectors has the pieces that it would have after words.
    pieces = clip.text.tokenize("a photo of a") + clip.text.tokenize("Sea Lion.", continued=True)
    assert clip.text.prompt(pieces, "") == clip.text.sentence(TEXTS[0])
    assert clip.text.decode(pieces) == "a photo of a sea lion"

    own, described = model.visual.preprocess_cfg, describe_backbone("hf-hub:timm/ViT-B-16-SigLIP2")
    for each in (clip.description, described):
        assert (each.image_size,) * 2 == tuple(own["size"])
        for key in ("mean", "std", "interpolation", "resize_mode"):
            assert getattr(each, key) == own[key]
