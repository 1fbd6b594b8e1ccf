"""How a model remembers the scores that its training images got while they were left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

SHORTLIST = 6  # classes kept for an image of one class: its own, and the likeliest others


@dataclass(frozen=True)
class CrossValidated:
    """A row for each training example, from a model that saw neither it nor its near-copies."""

    judged: Tensor  # (examples,); with a class's only picture left out, nothing can be judged
    scores: Tensor  # (examples, classes) logits of tags, or the shortlist's log-probabilities
    shortlist: Tensor | None = None  # (examples, SHORTLIST) class numbers

    @classmethod
    def of(cls, scores: Tensor, targets: Tensor, groups: Tensor) -> Self:
        """From a method's (examples, classes) logits."""
        if targets.ndim == 2:
            return cls(torch.ones(len(scores), dtype=torch.bool), scores)
        pictures = torch.stack([targets, groups]).unique(dim=1)[0].bincount()
        own_first = scores.scatter(1, targets[:, None], torch.inf)
        kept = own_first.topk(min(SHORTLIST, scores.shape[1])).indices
        logs = scores.gather(1, kept) - scores.logsumexp(1, keepdim=True)
        return cls(pictures[targets] > 1, logs, kept.int())

    def logits(self, places: Sequence[int], classes: int) -> Tensor:
        """Those examples' (places, classes). Classes off the shortlist share what it leaves."""
        scores = self.scores[list(places)]
        if self.shortlist is None:
            return scores
        left = (1 - scores.exp().sum(1, keepdim=True)).clamp(min=1e-30)
        each = (left / max(1, classes - scores.shape[1])).log()
        # Rounding must not lift them over the shortlist's other classes, which all beat them.
        each = each.minimum(scores[:, -1:])
        return each.repeat(1, classes).scatter_(1, self.shortlist[list(places)].long(), scores)

    def tensors(self) -> dict[str, Tensor]:
        """The arguments that rebuild it."""
        return {name: value for name, value in vars(self).items() if value is not None}
