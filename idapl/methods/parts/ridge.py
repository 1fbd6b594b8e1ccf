"""Weighted ridge regression with an intercept, and its exact leave-out predictions.

It minimises Σ weight × ‖target − features W − b‖² + ridge × ‖W‖². Each example is also predicted by
the fit that lacks its whole group, and that costs little more than the one fit.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_ROWS_AT_ONCE = 1024


class Ridge(NamedTuple):
    """features @ weight + bias, and what each example gets from the other groups."""

    weight: Tensor  # (features, outputs)
    bias: Tensor  # (outputs,)
    held_out: Tensor  # (examples, outputs)


def fit_ridge(
    features: Tensor, targets: Tensor, weights: Tensor, groups: Tensor, ridge: float
) -> Ridge:
    """In the cheaper of the dual and the primal form. It needs two groups or more.

    `features` (examples, features) should be roughly centred, or fp32 loses their differences.
    """
    targets, weights = targets.double(), weights.double()
    shares = weights / weights.sum()
    if len(features) <= features.shape[1]:
        dual, held_out = solve_dual(features @ features.T, targets, weights, groups, ridge)
        weight = features.T @ dual.float()
    else:
        weight, held_out = _solve_primal(features, targets, weights, groups, ridge)
    bias = (shares @ targets).float() - shares.float() @ features @ weight
    return Ridge(weight, bias, held_out.float())


def solve_dual(
    gram: Tensor, targets: Tensor, weights: Tensor, groups: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    """From the features' inner products: each example's coefficients, and `held_out`."""
    system = gram.to(torch.float64, copy=True)
    system.diagonal().add_(ridge / weights)
    inverse = _inverse(system)
    sums = inverse.sum(1)
    inverse.addr_(sums, sums, alpha=-1 / sums.sum().item())  # frees the intercept
    dual = inverse @ targets.double()
    errors = _by_group(dual, groups, lambda rows: inverse[rows[:, :, None], rows[:, None]])
    return dual, targets - errors


def _solve_primal(
    features: Tensor, targets: Tensor, weights: Tensor, groups: Tensor, ridge: float
) -> tuple[Tensor, Tensor]:
    roots, shares = weights.sqrt(), weights / weights.sum()
    centre = shares.float() @ features
    scaled = roots[:, None] * (targets - shares @ targets)

    def design(rows: Tensor) -> Tensor:
        return roots[rows, None].float() * (features[rows] - centre)

    batches = torch.arange(len(features)).split(_ROWS_AT_ONCE)
    system = torch.zeros(len(centre), len(centre), dtype=torch.float64)
    moments = torch.zeros(len(centre), targets.shape[1])
    for rows in batches:
        part = design(rows)
        system += part.T @ part
        moments += part.T @ scaled[rows].float()
    system.diagonal().add_(ridge)
    factor = torch.linalg.cholesky(system).float()
    del system
    weight = torch.cholesky_solve(moments, factor)

    def unexplained(rows: Tensor) -> Tensor:
        """The identity less the hat matrix, within each group."""
        whitened = torch.linalg.solve_triangular(
            factor.T, design(rows.flatten()), upper=True, left=False
        ).unflatten(0, rows.shape)
        intercept = shares[rows, None].sqrt()
        return torch.eye(rows.shape[1]) - whitened @ whitened.mT - intercept @ intercept.mT

    errors = scaled - torch.cat([design(rows) @ weight for rows in batches])
    return weight, targets - _by_group(errors, groups, unexplained) / roots[:, None]


def _inverse(system: Tensor) -> Tensor:
    torch.linalg.cholesky(system, out=system)
    return torch.cholesky_inverse(system, out=system)


def _by_group(values: Tensor, groups: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
    """Each group's rows of `values`, multiplied by the inverse of its block of a matrix."""
    solved = torch.empty_like(values)
    for rows in _equal_groups(groups):
        solved[rows] = torch.linalg.solve(block(rows), values[rows])
    return solved


def _equal_groups(groups: Tensor) -> Iterator[Tensor]:
    """The members of every group, in batches of one size: (groups, size)."""
    _, numbers, counts = groups.unique(return_inverse=True, return_counts=True)
    order = numbers.argsort(stable=True)
    sizes = counts[numbers[order]]
    for size in counts.unique().tolist():
        yield from order[sizes == size].view(-1, size).split(max(1, _ROWS_AT_ONCE // size))
