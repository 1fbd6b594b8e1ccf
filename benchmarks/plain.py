"""The plain computation: 77 tokens a text and every image at every step, by open_clip's modules.

It stands in for a reference program whose checkout is not at hand. The methods' mathematics is
ours; only the towers are swapped.
"""

import copy

import open_clip
import torch
from torch import nn
from torch.nn import functional as F

from idapl.backbone.image import VisionTransformer
from idapl.backbone.packing import slot
from idapl.backbone.text import TextTower
from idapl.backbone.weights import find_weights


def plain_clip(clip):
    weights = find_weights(clip.name)
    model = open_clip.CLIP(**weights.architecture).requires_grad_(False).eval()
    model.load_state_dict(weights.tensors)
    model.to(clip.device)
    image = PlainImage(model.visual) if isinstance(clip.image, VisionTransformer) else clip.image
    plain = copy.copy(clip)
    plain.text, plain.image = PlainText(model, clip.text.tokenizer), image
    return plain


class PlainText(TextTower):
    def __init__(self, model, tokenizer):
        super().__init__(tokenizer)
        self.model, self.words = model, model.token_embedding.weight.data
        self.blocks, self.width = model.transformer.resblocks, self.words.shape[1]
        self.state_projection = model.text_projection.data.T

    def encode(self, texts):
        return self(self.pack(texts), self.words[:1])

    def pack(self, texts, share_prefix=True):
        padded = [[*text, *[0] * (self.max_tokens - len(text))] for text in texts]
        ends = [len(text) - 1 for text in texts]
        return tuple(torch.tensor(part, device=self.words.device) for part in (padded, ends))

    def forward(self, packed, learned, deep=()):
        if learned.ndim == 3:  # one prompt after another, as in CoCoOp
            return torch.stack([self(packed, prompt, deep) for prompt in learned])
        ends = packed[1]
        x = self._outputs(packed[0], learned, deep)[range(len(ends)), ends]
        return (x @ self.model.text_projection).float()

    def states(self, texts):
        tokens, ends = self.pack(texts)
        x = self._outputs(tokens, self.words[:1], ())
        x = x / (x @ self.model.text_projection).norm(dim=-1, keepdim=True)
        return x[torch.arange(self.max_tokens, device=x.device) <= ends[:, None]].float()

    def _outputs(self, tokens, learned, deep):
        slots = F.embedding((slot(0) - tokens).clamp(min=0), learned)
        x = torch.where(tokens[..., None] < 0, slots, self.words[tokens.clamp(min=0)])
        x = x + self.model.positional_embedding
        for depth, block in enumerate(self.blocks):
            if 0 < depth <= len(deep):
                fresh = deep[depth - 1].expand(len(x), -1, -1)
                x = torch.cat([x[:, :1], fresh, x[:, 1 + fresh.shape[1] :]], dim=1)
            x = block(x, attn_mask=self.model.attn_mask)
        return self.model.ln_final(x)


class PlainImage(VisionTransformer):
    def __init__(self, visual):
        nn.Module.__init__(self)
        self.visual, self.blocks = visual, visual.transformer.resblocks
        self.width = visual.conv1.out_channels

    def forward(self, pixels, prompts=()):
        x = self.visual._embeds(pixels)
        tokens = x.shape[1]
        for depth, block in enumerate(self.blocks):
            if depth < len(prompts):
                fresh = prompts[depth] if depth else self.visual.ln_pre(prompts[0])
                x = torch.cat([x[:, :tokens], fresh.expand(len(x), -1, -1)], dim=1)
            x = block(x)
        return (self.visual.ln_post(x[:, 0]) @ self.visual.proj).float()
