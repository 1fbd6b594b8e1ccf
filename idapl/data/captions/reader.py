"""Captions as a method reads them: the frozen text tower's state at every token, stored."""

from collections.abc import Iterator, Sequence

import torch

from idapl.backbone.clip import Clip
from idapl.backbone.text import TokenStates
from idapl.support.batching import chunks
from idapl.support.stopwatch import Timed
from idapl.support.store.features import Store

MEMORY = 1 << 30  # bytes of states to keep at hand; the rest are read from the store when needed


class CaptionReader(Timed):
    """Batches of encoded captions. `seconds` is the time spent encoding and fetching them."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self.store = Store(clip.fingerprint, clip.precision, "captions")
        self.at_hand: dict[str, torch.Tensor] = {}
        self.room = MEMORY

    def batches(self, texts: Sequence[str], size: int) -> Iterator[TokenStates]:
        """The states of `texts`, `size` at a time, on the backbone's device."""
        return self._timed(self._batches(texts, size))

    def _batches(self, texts: Sequence[str], size: int) -> Iterator[TokenStates]:
        for batch in chunks(texts, size):
            states = self._states(batch)
            lengths = torch.tensor([len(state) for state in states], device=self.clip.device)
            yield TokenStates(torch.cat(states).to(self.clip.device).float(), lengths)

    def _states(self, texts: Sequence[str]) -> list[torch.Tensor]:
        found = {text: self.at_hand[text] for text in texts if text in self.at_hand}
        found |= self.store.get(text for text in texts if text not in found)
        if len(found) < len(distinct := list(dict.fromkeys(texts))):
            # Rounding depends on how rows are packed, so a half-stored batch is encoded whole.
            tokens = [self.clip.text.sentence(text) for text in distinct]
            encoded = self.clip.text.states(tokens).half().cpu().split([len(t) for t in tokens])
            pairs = zip(distinct, encoded, strict=True)
            self.store.put(fresh := {text: s.clone() for text, s in pairs if text not in found})
            found |= fresh
        for text, states in found.items():
            if text not in self.at_hand and states.nbytes <= self.room:
                self.at_hand[text] = states
                self.room -= states.nbytes
        return [found[text] for text in texts]
