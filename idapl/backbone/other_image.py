"""The image towers that run as open_clip builds them: timm's trunks and the variants of its ViT.

A region's feature is what the tower makes of that cell alone: the cell goes by itself through the
tower's last step that mixes cells, and through all that follows. That step is the pooling or, where
the tower pools a class token, its last block.
"""

import torch
from open_clip.timm_model import TimmModel
from open_clip.transformer import AttentionalPooler
from timm.layers import Format
from torch import Tensor, nn

from idapl.backbone.as_built import AsBuilt
from idapl.backbone.image import dense_map


class OtherImageTower(AsBuilt):
    """Pixels to (images, features), not normalised."""

    def __init__(self, source: nn.Module, dtype: torch.dtype) -> None:
        super().__init__(source, dtype)
        self.source.output_tokens = False

    def forward(self, pixels: Tensor) -> Tensor:
        with self.in_precision():
            return self.source(pixels).float()

    def dense(self, pixels: Tensor) -> Tensor:
        """Features of the whole image and of its cells: (images, 2 + cells, features)."""
        with self.in_precision():
            parts = self._timm if isinstance(self.source, TimmModel) else self._open_clip_vit
            pooled, cells = parts(pixels)
        return dense_map(pooled.float(), cells.float().unflatten(0, (len(pixels), -1)))

    def _timm(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled features, and the cells' (images × cells, features)."""
        trunk = self.source.trunk
        prefix = getattr(trunk, "num_prefix_tokens", 0)  # class and register tokens
        if getattr(trunk, "global_pool", None) == "token" and hasattr(trunk, "blocks"):
            x, (before_last,) = trunk.forward_intermediates(pixels, indices=[-2], output_fmt="NLC")
            alone = trunk.norm(trunk.blocks[-1](_alone(before_last))).expand(-1, prefix + 1, -1)
        else:
            x = trunk.forward_features(pixels)
            if x.ndim == 3:
                alone = _alone(x[:, prefix:]).expand(-1, prefix + 1, -1)
            elif getattr(trunk, "output_fmt", None) == Format.NHWC:
                alone = x.flatten(0, 2)[:, None, None, :]
            else:
                alone = x.movedim(1, -1).flatten(0, 2)[:, :, None, None]
        return self.source.head(trunk.forward_head(x)), self.source.head(trunk.forward_head(alone))

    def _open_clip_vit(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled features, and the cells' (images × cells, features)."""
        visual = self.source
        *blocks, last = visual.transformer.resblocks
        before_last = visual._embeds(pixels)
        for block in blocks:
            before_last = block(before_last)
        x = last(before_last)
        pooled, alone = visual._pool(x)[0], _alone(x[:, 1:])
        if visual.attn_pool is None:
            if visual.pool_type == "tok":
                alone = last(_alone(before_last[:, 1:]))
            cells = visual.ln_post(alone)
        elif visual.attn_pool_contrastive is None:
            cells = visual.ln_post(_pooled_alone(visual.attn_pool, alone))
        else:
            alone = visual.ln_post(alone)
            if visual.attn_pool_type == "cascade":
                alone = _pooled_alone(visual.attn_pool, alone)
            cells = visual.attn_pool_contrastive(alone)
        if visual.proj is None:
            return pooled, cells[:, 0]
        return pooled @ visual.proj, cells[:, 0] @ visual.proj


def _alone(cells: Tensor) -> Tensor:
    """Each of (images, cells, width) as a sequence of its own: (images × cells, 1, width)."""
    return cells.flatten(0, 1)[:, None]


def _pooled_alone(pooler: AttentionalPooler, alone: Tensor) -> Tensor:
    """With one key, all of CoCa's hundreds of queries get the same answer, so one is asked."""
    keys = pooler.ln_k(alone)
    return pooler.attn(pooler.query[:1].expand(len(keys), -1, -1), k_x=keys, v_x=keys)
