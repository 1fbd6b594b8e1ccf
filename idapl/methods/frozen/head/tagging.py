"""Any number of labels an image: the names' evidence, and a ridge regression of what it misses."""

import itertools

import torch
from torch import Tensor

from idapl.methods.frozen.head.features import Fit, ResidualScorer, grams, row_factors, standardise
from idapl.methods.parts.calibration import fit_logits
from idapl.methods.parts.evidence import SLOPE, evidence, usual_offset
from idapl.methods.parts.look_alikes import with_look_alikes
from idapl.methods.parts.ridge import fit_ridge, solve_dual
from idapl.methods.parts.scorers import constant

_INNER_SHARES, _RIDGES = (0.0, 0.5, 0.85), (0.005, 0.05, 0.3, 1.5, 6.0)
_LEAST_GAINS = 3.0, -2.0  # a regression that did no better than chance is doubted, never reversed
_MOST_TO_CHOOSE, _MOST_TO_CALIBRATE = 512, 200_000  # images, and single labels


def fit_tagger(rows: Tensor, evidences: Tensor, targets: Tensor, groups: Tensor) -> Fit:
    """From the images' `rows`, which it scales in place. `naming` is each class's slope."""
    weights, known = torch.ones(len(rows)), targets >= 0
    centre, factor = standardise(rows, weights)
    groups = with_look_alikes(rows.flatten(1), _label_sets(targets), groups)
    offset = usual_offset(targets.shape[1])
    prior = (SLOPE * evidences + offset).sigmoid()
    wanted = torch.cat([_completed(targets.float(), known), _completed(prior, known)], dim=1)
    inner_share, penalty = _choose(rows, wanted, groups)

    shares = row_factors(rows.shape[1], inner_share)
    ridge = fit_ridge(rows.mul_(shares).flatten(1), wanted, weights, groups, penalty)
    terms = torch.stack([evidences, *ridge.held_out.chunk(2, 1), torch.ones_like(prior)], dim=-1)
    factors = _calibrate(terms[known], targets[known], usual=torch.tensor([SLOPE, 8, -6, offset]))
    slope, gains, offsets = factors[0], factors[1:3], factors[3]
    weight = gains @ ridge.weight.unflatten(1, (2, -1))
    return Fit(
        centre,
        factor * shares,
        weight=weight.T.contiguous() * (factor * shares).flatten(),
        bias=gains @ ridge.bias.view(2, -1) + offsets,
        naming=slope.repeat(targets.shape[1]),
        held_out=terms @ factors,
        groups=groups,
    )


def _label_sets(targets: Tensor) -> Tensor:
    """What stands for classes: a number for each common set of labels, and 0 for the rare ones."""
    _, numbers, counts = (targets == 1).unique(dim=0, return_inverse=True, return_counts=True)
    return torch.where(counts[numbers] > 3, numbers + 1, 0)


def _completed(values: Tensor, known: Tensor) -> Tensor:
    """Unknown entries take their class's mean, and the known ones depart from it for them too."""
    counts = known.sum(0).clamp(min=1)
    means = (values * known).sum(0) / counts
    return means + torch.where(known, values - means, 0) * len(values) / counts


def _choose(rows: Tensor, wanted: Tensor, groups: Tensor) -> tuple[float, float]:
    """The inner share and the ridge with the least held-out squared error, on a sample."""
    drawn = torch.randperm(len(rows))[:_MOST_TO_CHOOSE]
    (pooled, inner), wanted, weights = grams(rows[drawn]), wanted[drawn], torch.ones(len(drawn))

    def error(candidate: tuple[float, float]) -> float:
        gram = pooled.lerp(inner, candidate[0])
        _, held_out = solve_dual(gram, wanted, weights, groups[drawn], candidate[1])
        missed, offered = (wanted - held_out).chunk(2, dim=1)
        trust = ((missed * offered).sum() / offered.square().sum().clamp(min=1e-6)).clamp(0, 1)
        return (missed - trust * offered).square().sum().item()

    return min(itertools.product(_INNER_SHARES, _RIDGES), key=error)


def _calibrate(terms: Tensor, truth: Tensor, usual: Tensor) -> Tensor:
    """The factors of the evidence, of the labels' regression, of the prior's, and of 1."""
    drawn = torch.randperm(len(terms))[:_MOST_TO_CALIBRATE]
    terms, truth = terms[drawn], truth[drawn].long()
    absent_or_present = torch.stack([torch.zeros_like(terms), terms], dim=1)
    weights, leeway = torch.ones(len(truth)), torch.tensor([1.0, 3, 4, 4])
    factors = fit_logits(absent_or_present, truth, weights, usual, leeway)
    if factors[1] >= _LEAST_GAINS[0]:
        return factors
    usual[1:3], leeway[1:3] = torch.tensor(_LEAST_GAINS), 1e-3
    return fit_logits(absent_or_present, truth, weights, usual, leeway)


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
