"""Turns held-out scores into logits whose probabilities can be believed."""

import torch
from torch import Tensor
from torch.nn import functional as F

_STEPS = 30


def fit_logits(
    terms: Tensor, labels: Tensor, weights: Tensor, usual: Tensor, leeway: Tensor
) -> Tensor:
    """The likeliest factors, such that the softmax of `terms @ factors` gives `labels`.

    `terms` is (examples, classes, factors). Each factor is normal beforehand, with mean `usual`
    and deviation `leeway`, so few examples or none at all still give a sensible answer.
    """
    precision = leeway**-2

    def loss(factors: Tensor) -> Tensor:
        errors = F.cross_entropy(terms @ factors, labels, reduction="none")
        return weights @ errors + precision @ (factors - usual).square() / 2

    factors, least = usual, loss(usual)
    for _ in range(_STEPS):  # Newton's method; the loss is convex
        chances = (terms @ factors).softmax(1)[:, :, None]
        apart = terms - (chances * terms).sum(1, keepdim=True)
        slope = precision * (factors - usual) - weights @ apart[torch.arange(len(labels)), labels]
        curvature = (weights[:, None, None] * chances * apart).flatten(0, 1).T @ apart.flatten(0, 1)
        step = torch.linalg.solve(curvature + precision.diag(), slope)
        while step @ slope > 1e-4 and (lower := loss(factors - step)) >= least:
            step = step / 2
        if not step @ slope > 1e-4:
            break
        factors, least = factors - step, lower
    return factors
