"""How one of open_clip's text towers reads a text: what it pads, masks and pools."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from idapl.backbone.tokenizer import Tokenizer

Tokens = Sequence[int]


class Cell(NamedTuple):
    """One token of a text, at its place."""

    token: int
    position: int
    visible: bool  # tokens may attend to it
    pooled: bool  # the text's feature is its state, or a mean that includes its state


class Layout:
    """Gives a text exactly the cells that can affect its feature."""

    def __init__(self, tower: Any, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.pooling = tokenizer, tower.pool_type
        decoder = not hasattr(tower, "transformer")  # MaMMUT's, which is causal only in captioning
        self.causal = tower.attn_mask is not None and not decoder
        self.pad, self.eos, self.masks_padding = tower.pad_id, tower.eos_id, tower.use_pad_mask
        # CoCa pools a class token that follows the padding. Its vector follows the words'.
        self.class_token = None if getattr(tower, "cls_emb", None) is None else tower.vocab_size
        self.shifted_mask = not getattr(tower, "correct_cls_mask", True)

    @property
    def averages(self) -> bool:
        """Whether a text's feature is a mean over several cells."""
        return self.pooling in ("avg", "avg_all")

    def cells(self, text: Tokens) -> list[Cell]:
        """`text` has its start and end. All its tokens get a cell; padding only if it matters."""
        tokens = self.tokenizer.padded(text)
        real = [token != self.pad for token in tokens]
        pooled: Sequence[int]
        if self.class_token is None:
            visible = real if self.masks_padding else [True] * len(tokens)
            pooled = self._pooled(tokens, real)
        else:
            tokens.append(self.class_token)
            # The published CoCa weights were trained with this mask one place out of step.
            visible = [True, *real] if self.shifted_mask else [*real, True]
            pooled = [len(tokens) - 1]
        reach = max(len(text), pooled[-1] + 1) if self.causal else len(tokens)
        return [
            Cell(tokens[at], at, visible[at], at in pooled)
            for at in range(reach)
            if at < len(text) or visible[at] or at in pooled
        ]

    def _pooled(self, tokens: list[int], real: list[bool]) -> Sequence[int]:
        match self.pooling:
            case "argmax":
                return [tokens.index(max(tokens))]
            case "eos":
                return [tokens.index(self.eos) if self.eos in tokens else 0]
            case "first":
                return [0]
            case "last":
                return [len(tokens) - 1]
            case "avg":
                return [at for at in range(len(tokens)) if real[at]]
            case _:
                return range(len(tokens))
