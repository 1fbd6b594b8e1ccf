"""Text towers: open_clip's own, which takes learned vectors, and the others, which take words."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from idapl.backbone.as_built import AsBuilt
from idapl.backbone.block import open_clip_block
from idapl.backbone.layout import Layout, Tokens
from idapl.backbone.linear import projection
from idapl.backbone.packing import PASS_TOKENS, Packed, Rows, slot
from idapl.backbone.tokenizer import Tokenizer
from idapl.errors import IdaplError

KEPT_PASSES = 2  # the backward pass recomputes all other passes, which bounds memory


class TokenStates(NamedTuple):
    """A batch of texts without padding, as `TextTower.states` encodes them."""

    states: Tensor  # (tokens, a state's width)
    lengths: Tensor  # (texts,)


class TextTower(nn.Module):
    """What methods ask of a text tower. Only `OwnTextTower` goes beyond `encode`."""

    words: Tensor  # (vocabulary, width)
    width: int
    blocks: nn.ModuleList
    state_projection: Tensor  # (features, a state's width): from `states` to normalised features

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer, self.max_tokens = tokenizer, tokenizer.length
        self.start, self.end = tokenizer.start, tokenizer.end

    def tokenize(self, text: str, continued: bool = False) -> list[int]:
        """Word pieces, without special tokens. A `continued` text follows other words."""
        return self.tokenizer.continuation(text) if continued else self.tokenizer.encode(text)

    def decode(self, tokens: Tokens) -> str:
        """The text of some word pieces."""
        return self.tokenizer.decode(list(tokens)).strip()

    def sentence(self, text: str) -> list[int]:
        """A whole text's tokens, cut to the length that the tower reads."""
        return [*self.start, *self.tokenize(text)[: self.tokenizer.room], *self.end]

    def readable(self, text: str) -> str:
        """The leading words of a text that `sentence` keeps whole: the text itself, if it fits."""
        return self.tokenizer.readable(text)

    def prompt(self, pieces: Tokens, name: str) -> list[int]:
        """Pieces and slots in the special tokens. A cut could make two classes the same."""
        if (excess := len(pieces) - self.tokenizer.room) > 0:
            raise IdaplError(
                f"The class name {name!r} is too long: its prompt has {self.max_tokens + excess} "
                f"tokens, and the backbone reads {self.max_tokens}."
            )
        return [*self.start, *pieces, *self.end]

    def encode(self, texts: Sequence[Tokens]) -> Tensor:
        """Features of texts that hold no learned vector: (texts, features), not normalised."""
        raise NotImplementedError

    def pack(self, texts: Sequence[Tokens], share_prefix: bool = True) -> Packed:
        """Lays out texts, which may hold slots, for any number of calls of the tower."""
        raise NotImplementedError

    def states(self, texts: Sequence[Tokens]) -> Tensor:
        """A state for every token of every text, in order: (tokens, a state's width).

        A text's last is the state that the tower pools. Each is scaled so that `state_projection`
        gives it length 1. That product is left to the reader, because features can be twice as
        wide as states.
        """
        raise NotImplementedError


class OtherTextTower(TextTower):
    """A Hugging Face encoder, or any other tower that runs as open_clip builds it."""

    def __init__(self, source: Any, tokenizer: Tokenizer, dtype: torch.dtype) -> None:
        super().__init__(tokenizer)
        source.output_tokens = False
        self.encoder = AsBuilt(source, dtype)
        # MaMMUT's decoder would otherwise write a caption.
        takes_mode = "mode" in inspect.signature(source.forward).parameters
        self.options = {"mode": "contrastive"} if takes_mode else {}

    def encode(self, texts: Sequence[Tokens]) -> Tensor:
        padded = [self.tokenizer.padded(text) for text in texts]
        tokens = torch.tensor(padded, device=self.encoder.precision.device)
        passes = tokens.split(max(1, PASS_TOKENS // self.max_tokens))
        with self.encoder.in_precision():
            return torch.cat([self.encoder.source(part, **self.options) for part in passes]).float()


class OwnTextTower(TextTower):
    """open_clip's own transformer, causal or not, with our blocks and on packed rows."""

    embeddings: Tensor  # the words, and then the class token if there is one
    positions: Tensor  # (positions, width)
    learns = False  # True of a twin whose blocks have deltas in training, perhaps with dropout

    def __init__(self, source: Any, tokenizer: Tokenizer, dtype: torch.dtype) -> None:
        super().__init__(tokenizer)
        self.layout = Layout(source, tokenizer)
        embeddings = source.token_embedding.weight.data
        self.vocabulary, self.width = embeddings.shape
        if self.layout.class_token is not None:
            embeddings = torch.cat([embeddings, source.cls_emb.data[None]])
        self.register_buffer("embeddings", embeddings)
        self.register_buffer("positions", source.positional_embedding.data)
        blocks = getattr(source, "transformer", source).resblocks  # MaMMUT holds them itself
        self.blocks = nn.ModuleList(open_clip_block(block, dtype) for block in blocks)
        self.ln_final = source.ln_final
        self.projection = projection(source.text_projection, self.width)
        # A bias is one more column of the projection, and one more entry of each state.
        weight, bias = self.projection.weight, self.projection.bias
        self.biased = bool(bias.any())
        whole = torch.cat([weight, bias[:, None]], dim=1) if self.biased else weight
        self.register_buffer("state_projection", whole, persistent=False)

    @property
    def words(self) -> Tensor:  # type: ignore[override]
        """The frozen vector of each token, (vocabulary, width)."""
        return self.embeddings[: self.vocabulary]

    def pack(self, texts: Sequence[Tokens], share_prefix: bool = True) -> Packed:
        cells = [self.layout.cells(text) for text in texts]
        return Packed(cells, self.layout.causal, share_prefix).to(self.embeddings.device)

    def encode(self, texts: Sequence[Tokens]) -> Tensor:
        return self(self.pack(texts), self.embeddings.new_zeros(1, self.width))

    def forward(self, packed: Packed, learned: Tensor, deep: Sequence[Tensor] = ()) -> Tensor:
        """Features (..., texts, features), not normalised.

        `learned` (..., slots, width) fills the texts' slots; each entry along its leading
        dimensions is a separate prompt. `deep[i]` (n, width) overwrites the n positions after the
        start token before block i + 1.
        """
        prompts = learned.reshape(-1, *learned.shape[-2:])
        at_once = max(1, PASS_TOKENS // packed.size)
        # An exported graph serves any number of prompts, so it cannot count groups of them.
        groups = [prompts] if torch.compiler.is_compiling() else prompts.split(at_once)
        jobs = [(rows, group) for group in groups for rows in packed.passes]
        recomputed = len(jobs) - KEPT_PASSES if learned.requires_grad or self.learns else 0
        outputs = [
            checkpoint(self._pool, *job, deep, use_reentrant=False, preserve_rng_state=self.learns)
            if number < recomputed and torch.is_grad_enabled()
            else self._pool(*job, deep)
            for number, job in enumerate(jobs)
        ]
        passes = len(packed.passes)
        by_group = [torch.cat(outputs[at : at + passes], 1) for at in range(0, len(jobs), passes)]
        features = torch.cat(by_group)
        return features.index_select(1, packed.order).reshape(
            *learned.shape[:-2], -1, features.shape[-1]
        )

    def states(self, texts: Sequence[Tokens]) -> Tensor:
        packed, device = self.pack(texts, share_prefix=False), self.embeddings.device
        lasts = torch.tensor([len(text) - 1 for text in texts], device=device)
        states, owners = [], []
        for rows in packed.passes:
            assert isinstance(rows, Rows)
            x, mask = self._before_last(rows, self.embeddings.new_zeros(1, 1, self.width), ())
            x = self.ln_final(self.blocks[-1](x, mask=mask))
            last = lasts[rows.owners.clamp(min=0)]
            kept = (rows.owners >= 0) & (rows.positions <= last)
            pooled = _mean(x, rows.pooled) if self.layout.averages else x[rows.pooled]
            x = x[kept]
            x[(rows.positions == last)[kept]] = pooled
            lengths = self.projection(x).norm(dim=-1, keepdim=True)
            states.append((F.pad(x, (0, 1), value=1.0) if self.biased else x) / lengths)
            owners.append(rows.owners[kept])
        return torch.cat(states)[torch.cat(owners).argsort(stable=True)]

    def _pool(self, rows: Any, prompts: Tensor, deep: Sequence[Tensor]) -> Tensor:
        """(prompts, the rows' texts, features)."""
        count = prompts.shape[0]

        def ends(x: Tensor) -> Tensor:
            return x.reshape(count, -1, self.width).index_select(1, rows.ends).flatten(0, 1)

        x, mask = self._before_last(rows, prompts, deep)
        if self.layout.averages:
            x = _mean(self.ln_final(self.blocks[-1](x, mask=mask)), rows.pooled.repeat(count, 1))
        else:
            x = self.ln_final(self.blocks[-1](x, mask=mask, keep=ends))
        return self.projection(x).unflatten(0, (count, -1))

    def _before_last(
        self, rows: Rows, prompts: Tensor, deep: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """The last block's input (prompts × rows, length, width) and its attention mask."""
        first = torch.arange(prompts.shape[0], device=prompts.device) * prompts.shape[1]
        slots = (slot(0) - rows.tokens).clamp(min=0) + first[:, None, None]
        x = torch.where(
            rows.tokens[..., None] < 0,
            F.embedding(slots, prompts.flatten(0, 1)),
            F.embedding(rows.tokens.clamp(min=0), self.embeddings),
        )
        x = (x + self.positions[rows.positions]).flatten(0, 1)
        mask = rows.mask().repeat(prompts.shape[0], 1, 1)[:, None] if rows.masked else None
        for depth, block in enumerate(self.blocks[:-1]):
            x = block(x, mask=mask)
            if depth < len(deep):  # deep prompts lie in the prefix, which starts every row
                fresh, start = deep[depth].expand(len(x), -1, -1), len(self.start)
                x = torch.cat([x[:, :start], fresh, x[:, start + fresh.shape[1] :]], dim=1)
        return x, mask


def _mean(x: Tensor, chosen: Tensor) -> Tensor:
    """Of the `chosen` (rows, length) states of each row of x (rows, length, width)."""
    return torch.where(chosen[..., None], x, 0).sum(1) / chosen.sum(1, keepdim=True)
