"""What the figures of a report come to. The template has the sentences for each answer."""

import math
from typing import NamedTuple

from idapl.engine.evaluation.results import LearningCurve
from idapl.engine.report.calibration import Band, calibration_error

_WORTHWHILE = 1.0  # points for a doubling of the labels
_CHANCE = 2  # images: a gain of no more than this says nothing
_CLOSE = 5.0  # points of calibration error


class Outlook(NamedTuple):
    """Whether more labels would help: "rising", "level", "top", or "far" if it cannot be told."""

    kind: str
    gain: float  # from the last point but one to the last


def outlook(curve: LearningCurve) -> Outlook:
    """From the curve's last step."""
    (fewer, most), (before, after) = curve["examples"][-2:], curve["scores"][-2:]
    gain, doublings = after - before, math.log2(most / fewer)
    if after > 100 - _WORTHWHILE:
        return Outlook("top", gain)
    if gain < _WORTHWHILE * min(1, doublings) or round(gain * curve["scored_on"] / 100) <= _CHANCE:
        return Outlook("level", gain)
    return Outlook("rising" if doublings < 2 else "far", gain)


def trust(bands: list[Band]) -> str:
    """Whether probabilities are "fair", too "high", too "low", or "rough" in both directions."""
    error, answers = calibration_error(bands), sum(band.answers for band in bands)
    excess = sum(band.answers * (band.claimed - band.right) for band in bands) / answers
    if error < _CLOSE:
        return "fair"
    if abs(excess) < error / 2:
        return "rough"
    return "high" if excess > 0 else "low"
