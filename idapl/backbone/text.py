"""CLIP's text tower, run on packed rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from open_clip.tokenizer import SimpleTokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from idapl.backbone.block import Block
from idapl.backbone.linear import projection
from idapl.backbone.packing import PASS_TOKENS, Packed, Rows, Tokens, slot
from idapl.errors import IdaplError

KEPT_PASSES = 2  # the backward pass recomputes all other passes, which bounds memory


class TokenStates(NamedTuple):
    """A batch of texts without padding, as `TextTower.states` encodes them."""

    states: Tensor  # (tokens, width)
    lengths: Tensor  # (texts,)


class TextTower(nn.Module):
    words: Tensor  # (vocabulary, width)
    positions: Tensor  # (max_tokens, width)

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("words", model.token_embedding.weight.data)
        self.register_buffer("positions", model.positional_embedding.data)
        self.blocks = nn.ModuleList(Block(block, dtype) for block in model.transformer.resblocks)
        self.ln_final, self.projection = model.ln_final, projection(model.text_projection)
        self.max_tokens, self.width = self.positions.shape
        self.tokenizer = SimpleTokenizer()
        self.start, self.end = [49406], [49407]

    def pack(self, texts: Sequence[Tokens], share_prefix: bool = True) -> Packed:
        return Packed(texts, share_prefix).to(self.words.device)

    def tokenize(self, text: str, continued: bool = False) -> list[int]:
        """Word pieces, without special tokens. A `continued` text follows other words."""
        return self.tokenizer.encode(text)

    def decode(self, tokens: Tokens) -> str:
        """The text of some word pieces."""
        return self.tokenizer.decode(tokens, stop_at_eos=False).strip()

    def sentence(self, text: str) -> list[int]:
        """A whole text's tokens, cut to the length that the tower reads."""
        return [*self.start, *self.tokenize(text)[: self.max_tokens - 2], *self.end]

    def prompt(self, pieces: Tokens, name: str) -> list[int]:
        """A class's prompt is never cut: that could make two classes the same."""
        tokens = [*self.start, *pieces, *self.end]
        if len(tokens) > self.max_tokens:
            raise IdaplError(
                f"The class name {name!r} is too long: its prompt has {len(tokens)} tokens, and "
                f"CLIP reads {self.max_tokens}."
            )
        return tokens

    def readable(self, text: str) -> str:
        """The leading part of a text that `sentence` keeps."""
        pieces = self.tokenize(text)
        return (
            text
            if len(pieces) <= self.max_tokens - 2
            else self.decode(pieces[: self.max_tokens - 2])
        )

    @property
    def state_projection(self) -> Tensor:
        """Turns `states` into normalised features: (features, a state's width)."""
        return self.projection.weight

    def encode(self, texts: Sequence[Tokens]) -> Tensor:
        """Features of texts that hold no learned vector: (texts, features), not normalised."""
        return self(self.pack(texts), self.words.new_zeros(1, self.width))

    def forward(self, packed: Packed, learned: Tensor, deep: Sequence[Tensor] = ()) -> Tensor:
        """Features (..., texts, features), not normalised.

        `learned` (..., slots, width) fills the texts' slots; each entry along its leading
        dimensions is a separate prompt. `deep[i]` (n, width) overwrites positions 1 to n before
        block i + 1.
        """
        prompts = learned.reshape(-1, *learned.shape[-2:])
        groups = prompts.split(max(1, PASS_TOKENS // packed.size))
        jobs = [(rows, group) for group in groups for rows in packed.passes]
        recomputed = len(jobs) - KEPT_PASSES if learned.requires_grad else 0
        outputs = [
            checkpoint(self._pool, *job, deep, use_reentrant=False, preserve_rng_state=False)
            if number < recomputed and torch.is_grad_enabled()
            else self._pool(*job, deep)
            for number, job in enumerate(jobs)
        ]
        # Either there is one pass, or each group is one prompt: both flatten in the same order.
        features = torch.cat(outputs).unflatten(0, (len(prompts), -1))
        return features.index_select(1, packed.order).reshape(
            *learned.shape[:-2], -1, features.shape[-1]
        )

    def states(self, texts: Sequence[Tokens]) -> Tensor:
        """The state at every token of every text, in order: (tokens, width).

        Each is scaled so that its projection has length 1. The projection itself is left
        to the reader, because features can be twice as wide as states.
        """
        packed = self.pack(texts, share_prefix=False)
        states, owners = [], []
        for rows in packed.passes:
            assert isinstance(rows, Rows)
            x, mask = self._before_last(rows, self.words.new_zeros(1, 1, self.width), ())
            real = rows.owners >= 0
            x = self.ln_final(self.blocks[-1](x, mask=mask)[real])
            states.append(x / self.projection(x).norm(dim=-1, keepdim=True))
            owners.append(rows.owners[real])
        return torch.cat(states)[torch.cat(owners).argsort(stable=True)]

    def _pool(self, rows: Any, prompts: Tensor, deep: Sequence[Tensor]) -> Tensor:
        def ends(x: Tensor) -> Tensor:
            return x.reshape(len(prompts), -1, self.width).index_select(1, rows.ends).flatten(0, 1)

        x, mask = self._before_last(rows, prompts, deep)
        return self.projection(self.ln_final(self.blocks[-1](x, mask=mask, keep=ends)))

    def _before_last(
        self, rows: Rows, prompts: Tensor, deep: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The last block's input (prompts × rows, length, width) and its attention mask."""
        first = torch.arange(len(prompts), device=prompts.device) * prompts.shape[1]
        slots = (slot(0) - rows.tokens).clamp(min=0) + first[:, None, None]
        x = torch.where(
            rows.tokens[..., None] < 0,
            F.embedding(slots, prompts.flatten(0, 1)),
            F.embedding(rows.tokens.clamp(min=0), self.words),
        )
        x = (x + self.positions[rows.positions]).flatten(0, 1)
        mask = rows.mask().repeat(len(prompts), 1, 1)[:, None]
        for depth, block in enumerate(self.blocks[:-1]):
            x = block(x, mask=mask)
            if depth < len(deep):  # deep prompts lie in the prefix, which starts every row
                fresh = deep[depth].expand(len(x), -1, -1)
                x = torch.cat([x[:, :1], fresh, x[:, 1 + fresh.shape[1] :]], dim=1)
        return x, mask
