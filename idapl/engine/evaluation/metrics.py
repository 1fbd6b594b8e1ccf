"""Accuracy, F1 and mAP, in percent."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from idapl.engine.evaluation.intervals import mean_ap_interval, wilson


def classification(
    predicted: Tensor, truth: Tensor, names: Sequence[str], independent: int = 0
) -> dict[str, Any]:
    """Of class numbers. The confusions are [true, predicted, count], for the pairs that occur.

    `independent` is how many images there are if near-copies count once. The outcomes have a bit
    for each image, in base 64 and first image first, so that two runs can be compared in pairs.
    """
    hits, guesses, images = (
        labels.bincount(minlength=len(names))
        for labels in (truth[predicted == truth], predicted, truth)
    )
    per_class = _precision_and_recall(hits, guesses, images)
    accuracy = 100 * hits.sum().item() / len(truth)
    pairs, counts = torch.stack([truth, predicted], dim=1).unique(dim=0, return_counts=True)
    return {
        "accuracy": accuracy,
        "interval": wilson(accuracy / 100, independent or len(truth)),
        "balanced_accuracy": per_class["recall"][images > 0].mean().item(),
        "error_rate": 100 - accuracy,
        "macro_f1": per_class["f1"][images > 0].mean().item(),
        "correct": int(hits.sum()),
        "total": len(truth),
        "per_class": _rows(names, per_class),
        "confusion": torch.cat([pairs, counts[:, None]], dim=1).tolist(),
        "outcomes": {
            "right": base64.b64encode(np.packbits((predicted == truth).numpy()).tobytes()).decode(),
            "independent": independent or len(truth),
        },
    }


def average_precisions(scores: Tensor, targets: Tensor) -> Tensor:
    """Not interpolated. Tied scores share one rank; a class without positives scores 0."""
    precisions = []
    for column, truth in zip(scores.T, targets.T, strict=True):
        every, positives = column.sort().values, column[truth == 1].sort().values
        rank = len(every) - torch.searchsorted(every, positives)
        hits = len(positives) - torch.searchsorted(positives, positives)
        precisions.append(100 * (hits.double() / rank).sum() / max(1, len(positives)))
    return torch.stack(precisions)


def tagging(
    scores: Tensor, targets: Tensor, decisions: Tensor, names: Sequence[str]
) -> dict[str, Any]:
    """Of scores, true labels and decisions, each (images, classes)."""
    counts = (decisions & (targets == 1)).sum(0), decisions.sum(0), (targets == 1).sum(0)
    per_class = {"AP": average_precisions(scores, targets)} | _precision_and_recall(*counts)
    mean_ap = per_class["AP"].mean().item()
    return {
        "mAP": mean_ap,
        "interval": mean_ap_interval(scores, targets, mean_ap),
        "micro_f1": _precision_and_recall(*(count.sum() for count in counts))["f1"].item(),
        "macro_f1": per_class["f1"].mean().item(),
        "total": len(scores),
        "per_class": _rows(names, per_class),
    }


def _precision_and_recall(hits: Tensor, predicted: Tensor, images: Tensor) -> dict[str, Tensor]:
    percent = 100 * hits.double()
    return {
        "precision": percent / predicted.clamp(min=1),
        "recall": percent / images.clamp(min=1),
        "f1": 2 * percent / (predicted + images).clamp(min=1),
        "images": images,
    }


def _rows(names: Sequence[str], columns: dict[str, Tensor]) -> list[dict[str, Any]]:
    """A class without images is untested: it has no figures, rather than figures of 0."""
    values = {key: column.tolist() for key, column in columns.items()}
    return [
        {"class": name}
        | {
            key: column[label] if values["images"][label] or key == "images" else None
            for key, column in values.items()
        }
        for label, name in enumerate(names)
    ]
