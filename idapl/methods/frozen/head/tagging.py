"""Any number of labels an image: the names' evidence, and a ridge regression of what it misses."""

import torch
from torch import Tensor

from idapl.methods.frozen.head.classifying import Fit
from idapl.methods.frozen.head.features import ResidualScorer, row_factors, standardise
from idapl.methods.parts.calibration import fit_logits
from idapl.methods.parts.evidence import OFFSET, SLOPE, evidence
from idapl.methods.parts.look_alikes import with_look_alikes
from idapl.methods.parts.ridge import fit_ridge
from idapl.methods.parts.scorers import constant


def fit_tagger(rows: Tensor, evidences: Tensor, targets: Tensor, groups: Tensor) -> Fit:
    """From the images' `rows`, which it overwrites. `naming` is each class's slope."""
    weights, known = torch.ones(len(rows)), targets >= 0
    centre, factor = standardise(rows, weights)
    groups = with_look_alikes(rows.flatten(1), torch.zeros_like(groups), groups)
    shares = row_factors(rows.shape[1], 0.4)
    missed = torch.where(known, targets - (SLOPE * evidences + OFFSET).sigmoid(), 0)
    ridge = fit_ridge(rows.mul_(shares).flatten(1), missed, weights, groups, 1.0)
    terms = torch.stack([evidences, ridge.held_out, torch.ones_like(missed)], dim=-1)
    pairs = torch.stack([torch.zeros_like(terms[known]), terms[known]], dim=1)
    usual, leeway = torch.tensor([SLOPE, 5.0, OFFSET]), torch.tensor([1.0, 5.0, 3.0])
    factors = fit_logits(pairs, targets[known].long(), torch.ones(len(pairs)), usual, leeway)
    slope, gain, offset = factors
    weight = gain * ridge.weight.T.contiguous() * (factor * shares).flatten()
    slopes = slope.repeat(targets.shape[1])
    return Fit(centre, weight, gain * ridge.bias + offset, slopes, terms @ factors, groups)


class TagScorer(ResidualScorer):
    """A logit for each of the `listed` texts."""

    def __init__(
        self,
        centre: Tensor,
        weight: Tensor,
        bias: Tensor,
        exemplars: Tensor,
        radius: Tensor,
        texts: Tensor,
        rivals: int,
        naming: Tensor,
        listed: list[int],
    ) -> None:
        super().__init__(centre, weight, bias, exemplars, radius)
        self.texts, self.rivals = constant(texts), rivals
        self.naming, self.listed = constant(naming), listed

    def forward(self, inputs: Tensor) -> Tensor:
        evidences = evidence(inputs, self.texts, self.rivals)[:, self.listed]
        return super().forward(inputs) + self.naming * evidences
