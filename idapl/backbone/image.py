"""Our fast image towers: CLIP's ViT, which takes prompts, its ResNet, and SigLIP's ViT."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from idapl.backbone.block import Block, attend, frozen_mlp, open_clip_block, timm_block
from idapl.backbone.linear import FrozenLinear, frozen, projection
from idapl.backbone.survey import Survey, Watch, Watcher, unwatched, window_masks, window_means

# Rows of a dense feature map: CLIP's own pooled feature, the same pooled without a ResNet's
# positional embedding (TaI-DPT's choice), and one row for each cell of the image.
POOLED, POOLED_UNPLACED, CELLS = 0, 1, slice(2, None)
_STAGES = 4  # of a ResNet


def dense_map(pooled: Tensor, cells: Tensor) -> Tensor:
    """The rows above, for a tower that pools in one way only: (images, 2 + cells, features)."""
    return torch.cat([pooled[:, None], pooled[:, None], cells], dim=1)


class VisionTransformer(nn.Module):
    """CLIP's ViT. Like every image tower, it maps pixels to (images, features), not normalised."""

    def __init__(self, visual: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.width = visual.conv1.out_channels
        self.patch = visual.conv1.kernel_size[0]
        weight = visual.conv1.weight.flatten(1)
        self.embed = FrozenLinear(weight, weight.new_zeros(self.width), dtype)
        self.class_embedding, self.positions = visual.class_embedding, visual.positional_embedding
        self.ln_pre = visual.ln_pre
        self.head = nn.Sequential(visual.ln_post, projection(visual.proj, self.width))
        self.blocks = nn.ModuleList(
            open_clip_block(block, dtype) for block in visual.transformer.resblocks
        )

    def forward(self, pixels: Tensor, prompts: Sequence[Tensor] = ()) -> Tensor:
        """`prompts[0]` (n, width) follows the patches; `prompts[i]` replaces it before block i."""
        return self._pool(self._before_last(pixels, prompts))

    def dense(self, pixels: Tensor) -> Tensor:
        """Patches take the last block's value path, with neither residual nor MLP."""
        x = self._before_last(pixels, ())
        return dense_map(self._pool(x), self._cells(x))

    def survey(self, pixels: Tensor, windows: bool) -> Survey:
        """A window is the mean of its cells, as `dense` gives them."""
        watcher = Watcher(len(self.blocks))
        x = self._before_last(pixels, (), lambda depth, x: watcher(depth, x[:, 1:]))
        means = window_means(self._cells(x)) if windows else None
        return Survey(self._pool(x), means, watcher.summaries)

    def _cells(self, x: Tensor) -> Tensor:
        last = self.blocks[-1]
        assert isinstance(last, Block)
        return self.head(last.values(x[:, 1:]))

    def _pool(self, x: Tensor) -> Tensor:
        return self.head(self.blocks[-1](x, keep=lambda x: x[:, 0]))

    def _before_last(
        self, pixels: Tensor, prompts: Sequence[Tensor], watch: Watch = unwatched
    ) -> Tensor:
        count = pixels.shape[0]
        x = self.embed(_patches(pixels, self.patch))
        x = torch.cat([self.class_embedding.expand(count, 1, -1), x], dim=1)
        tokens = x.shape[1]
        x = x + _resized(self.positions, tokens - 1)
        if prompts:
            x = torch.cat([x, prompts[0].expand(count, -1, -1)], dim=1)
        x = self.ln_pre(x)
        for depth, block in enumerate(self.blocks[:-1], start=1):
            x = block(x)
            watch(depth, x)
            if depth < len(prompts):
                x = torch.cat([x[:, :tokens], prompts[depth].expand(count, -1, -1)], dim=1)
        return x


class SiglipTransformer(nn.Module):
    """SigLIP's ViT, which has no class token: one learned query pools the patches."""

    query: Tensor  # (1, 1, width)

    def __init__(self, visual: Any, dtype: torch.dtype) -> None:
        super().__init__()
        trunk, pool = visual.trunk, visual.trunk.attn_pool
        patches = trunk.patch_embed.proj
        self.width, self.patch = patches.out_channels, patches.kernel_size[0]
        self.embed = FrozenLinear(patches.weight.flatten(1), patches.bias, dtype)
        self.positions, self.ln_post = trunk.pos_embed, trunk.norm
        self.blocks = nn.ModuleList(timm_block(block, dtype) for block in trunk.blocks)
        self.heads, self.ln_pool = pool.num_heads, pool.norm
        self.register_buffer("query", pool.q(pool.latent).to(dtype))
        self.key_value, self.out = frozen(pool.kv, dtype), frozen(pool.proj, dtype)
        self.mlp = frozen_mlp(pool.mlp.fc1, pool.mlp.act, pool.mlp.fc2, dtype)

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pool(*self._keys_and_values(pixels))

    def dense(self, pixels: Tensor) -> Tensor:
        """Each patch goes through the attention pool as if it were the only one."""
        keys, values = self._keys_and_values(pixels)
        return dense_map(self._pool(keys, values), self._head(values.contiguous()))

    def survey(self, pixels: Tensor, windows: bool) -> Survey:
        """A window is what the attention pool makes of its patches alone."""
        watcher = Watcher(len(self.blocks))
        keys, values = self._keys_and_values(pixels, watcher)
        parts = self._windows(keys, values) if windows else None
        return Survey(self._pool(keys, values), parts, watcher.summaries)

    def _windows(self, keys: Tensor, values: Tensor) -> Tensor:
        masks = window_masks(keys)
        queries = self.query.expand(keys.shape[0], len(masks), -1)
        return self._head(attend(queries, keys, values, self.heads, masks))

    def _keys_and_values(self, pixels: Tensor, watch: Watch = unwatched) -> tuple[Tensor, Tensor]:
        x = self.embed(_patches(pixels, self.patch))
        x = x + _resized_grid(self.positions[0], x.shape[1])
        for depth, block in enumerate(self.blocks, start=1):
            x = block(x)
            watch(depth, x)
        return self.key_value(self.ln_post(x)).chunk(2, dim=-1)

    def _pool(self, keys: Tensor, values: Tensor) -> Tensor:
        query = self.query.expand(keys.shape[0], -1, -1)
        return self._head(attend(query, keys, values, self.heads))[:, 0]

    def _head(self, mixed: Tensor) -> Tensor:
        x = self.out(mixed).float()
        return x + self.mlp(self.ln_pool(x))


class ResNet(nn.Module):
    """CLIP's ResNet, with its batch norms folded into the convolutions."""

    def __init__(self, visual: Any, dtype: torch.dtype) -> None:
        super().__init__()
        stem = [getattr(visual, f"{part}{i}") for i in (1, 2, 3) for part in ("conv", "bn", "act")]
        stages = [getattr(visual, f"layer{i}") for i in (1, 2, 3, 4)]
        self.trunk = nn.Sequential(*stem, visual.avgpool, *stages)
        _fold_batch_norms(self.trunk)
        self.trunk.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        pool = visual.attnpool
        self.heads, self.positions = pool.num_heads, pool.positional_embedding
        self.query, self.key, self.value, self.out = (
            frozen(layer, dtype) for layer in (pool.q_proj, pool.k_proj, pool.v_proj, pool.c_proj)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        x = self._tokens(pixels)
        return self._pool(x + _resized(self.positions, x.shape[1] - 1))[:, 0]

    def dense(self, pixels: Tensor) -> Tensor:
        """Cells take the attention pool's value and output layers, without attention."""
        x = self._tokens(pixels)
        pooled = self._pool(x + _resized(self.positions, x.shape[1] - 1))
        return torch.cat([pooled, self._pool(x), self._cells(x)], dim=1)

    def attended(self, pixels: Tensor) -> Tensor:
        """As `dense`, but each cell is what the attention pool gives with that cell as query."""
        x = self._tokens(pixels)
        every = self._pool(x + _resized(self.positions, x.shape[1] - 1), queries=x.shape[1])
        return dense_map(every[:, 0], every[:, 1:])

    def survey(self, pixels: Tensor, windows: bool) -> Survey:
        """A window is the mean of its cells, as `dense` gives them."""
        watcher = Watcher(_STAGES)
        x = self._tokens(pixels, watcher)
        pooled = self._pool(x + _resized(self.positions, x.shape[1] - 1))[:, 0]
        return Survey(pooled, window_means(self._cells(x)) if windows else None, watcher.summaries)

    def _cells(self, x: Tensor) -> Tensor:
        return self.out(self.value(x[:, 1:])).float()

    def _tokens(self, pixels: Tensor, watch: Watch = unwatched) -> Tensor:
        """The last stage's mean, then its cells: (images, 1 + cells, channels)."""
        x = pixels.to(self.out.weight.dtype, memory_format=torch.channels_last)
        for depth, layer in enumerate(self.trunk, start=1 + _STAGES - len(self.trunk)):
            x = layer(x)  # the stem's layers come before depth 1
            watch(depth, x.flatten(2).transpose(1, 2))
        cells = x.flatten(2).transpose(1, 2).float()
        return torch.cat([cells.mean(1, keepdim=True), cells], dim=1)

    def _pool(self, x: Tensor, queries: int = 1) -> Tensor:
        return self.out(
            attend(self.query(x[:, :queries]), self.key(x), self.value(x), self.heads)
        ).float()


def _patches(pixels: Tensor, side: int) -> Tensor:
    """(images, patches, 3 × side²), in the order of a convolution's flattened weights."""
    patches = pixels.unfold(2, side, side).unfold(3, side, side)
    return patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def _resized(positions: Tensor, cells: int) -> Tensor:
    """Positional embeddings (1 + side², width), with their grid resized to `cells`."""
    if len(positions) == 1 + cells:
        return positions
    return torch.cat([positions[:1], _resized_grid(positions[1:], cells)])


def _resized_grid(positions: Tensor, cells: int) -> Tensor:
    """Positional embeddings (side², width), resized to `cells`."""
    if len(positions) == cells:
        return positions
    side = math.isqrt(len(positions))
    grid = F.interpolate(positions.T.reshape(1, -1, side, side), math.isqrt(cells), mode="bicubic")
    return grid[0].flatten(1).T


def _fold_batch_norms(trunk: nn.Module) -> None:
    for parent in list(trunk.modules()):
        children = list(parent.named_children())
        for (first, conv), (second, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
