"""The image towers that run as open_clip builds them: timm's trunks and the variants of its ViT.

A region's feature is what the tower makes of that cell alone: the cell goes by itself through the
tower's last step that mixes cells, and through all that follows. That step is the pooling or, where
the tower pools a class token, its last block.
"""

from typing import Any

import torch
from torch import Tensor, nn

from idapl.backbone.as_built import AsBuilt
from idapl.backbone.image import dense_map
from idapl.backbone.survey import Survey, Watcher, window_means


class OtherImageTower(AsBuilt):
    """Pixels to (images, features), not normalised."""

    def __init__(self, source: nn.Module, dtype: torch.dtype) -> None:
        super().__init__(source, dtype)
        self.source.output_tokens = False
        self.of_timm = hasattr(source, "trunk")

    def forward(self, pixels: Tensor) -> Tensor:
        with self.in_precision():
            return self.source(pixels).float()

    def dense(self, pixels: Tensor) -> Tensor:
        """Features of the whole image and of its cells: (images, 2 + cells, features)."""
        return dense_map(*self._pooled_and_cells(pixels, Watcher(0)))

    def survey(self, pixels: Tensor, windows: bool) -> Survey:
        """A window is the mean of its cells, as `dense` gives them."""
        if not self.of_timm:
            watcher = Watcher(len(self.source.transformer.resblocks))
        elif hasattr(self.source.trunk, "forward_intermediates"):
            watcher = Watcher(len(self.source.trunk.feature_info))
        else:
            watcher = Watcher(0)
        pooled, cells = self._pooled_and_cells(pixels, watcher)
        return Survey(pooled, window_means(cells) if windows else None, watcher.summaries)

    def _pooled_and_cells(self, pixels: Tensor, watcher: Watcher) -> tuple[Tensor, Tensor]:
        with self.in_precision():
            parts = self._timm if self.of_timm else self._open_clip_vit
            pooled, cells = parts(pixels, watcher)
        return pooled.float(), cells.float().unflatten(0, (pixels.shape[0], -1))

    def _timm(self, pixels: Tensor, watcher: Watcher) -> tuple[Tensor, Tensor]:
        """The pooled features, and the cells' (images × cells, features)."""
        trunk = self.source.trunk
        prefix = getattr(trunk, "num_prefix_tokens", 0)  # class and register tokens
        if getattr(trunk, "global_pool", None) == "token" and hasattr(trunk, "blocks"):
            before_last = max(1, len(trunk.blocks) - 1)
            x, layers = _with_layers(trunk, pixels, {*watcher.depths, before_last})
            alone = trunk.blocks[-1](_alone(layers[before_last]))
            alone = trunk.norm(alone).expand(-1, prefix + 1, -1)
        else:
            x, layers = _with_layers(trunk, pixels, set(watcher.depths))
            if x.ndim == 3:
                alone = _alone(x[:, prefix:]).expand(-1, prefix + 1, -1)
            elif getattr(trunk, "output_fmt", None) == "NHWC":
                alone = x.flatten(0, 2)[:, None, None, :]
            else:
                alone = x.movedim(1, -1).flatten(0, 2)[:, :, None, None]
        for depth, cells in layers.items():
            watcher(depth, cells)
        return self.source.head(trunk.forward_head(x)), self.source.head(trunk.forward_head(alone))

    def _open_clip_vit(self, pixels: Tensor, watcher: Watcher) -> tuple[Tensor, Tensor]:
        """The pooled features, and the cells' (images × cells, features)."""
        visual = self.source
        *blocks, last = visual.transformer.resblocks
        before_last = visual._embeds(pixels)
        for depth, block in enumerate(blocks, start=1):
            before_last = block(before_last)
            watcher(depth, before_last[:, 1:])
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


def _with_layers(trunk: Any, pixels: Tensor, depths: set[int]) -> tuple[Tensor, dict[int, Tensor]]:
    """A timm trunk's last features, and its (images, cells, width) after each of `depths`."""
    if not depths:
        return trunk.forward_features(pixels), {}
    indices = [depth - 1 for depth in sorted(depths)]
    if hasattr(trunk, "num_prefix_tokens"):
        x, layers = trunk.forward_intermediates(pixels, indices=indices, output_fmt="NLC")
    else:
        x, maps = trunk.forward_intermediates(pixels, indices=indices)
        layers = [layer.flatten(2).transpose(1, 2) for layer in maps]
    return x, dict(zip(sorted(depths), layers, strict=True))


def _alone(cells: Tensor) -> Tensor:
    """Each of (images, cells, width) as a sequence of its own: (images × cells, 1, width)."""
    return cells.flatten(0, 1)[:, None]


def _pooled_alone(pooler: Any, alone: Tensor) -> Tensor:
    """With one key, all of CoCa's hundreds of queries get the same answer, so one is asked."""
    keys = pooler.ln_k(alone)
    return pooler.attn(pooler.query[:1].expand(len(keys), -1, -1), k_x=keys, v_x=keys)
