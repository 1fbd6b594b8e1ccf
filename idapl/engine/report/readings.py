"""What the figures of a report come to. The template has the sentences for each answer."""

from idapl.engine.evaluation.results import LearningCurve
from idapl.engine.report.calibration import Band, calibration_error

_WORTHWHILE = 1.0  # points for a doubling of the labels
_CHANCE = 2  # images: a gain of no more than this says nothing
_ENOUGH = 50  # scored images, to say that a curve is level
_CLOSE = 5.0  # points of calibration error


def outlook(curve: LearningCurve) -> str:
    """One of "top", "rising", "level" and "unclear", or "far" if it rose over a long last step."""
    sizes, scores, scored = curve["examples"], curve["scores"], curve["scored_on"]
    gain = scores[-1] - scores[-2]
    if scores[-1] > 100 - _WORTHWHILE:
        return "top"
    if gain >= _WORTHWHILE and round(gain * scored / 100) > _CHANCE:
        return "rising" if sizes[-1] < 4 * sizes[-2] else "far"
    # One flat step may be luck, so the step before must be nearly flat too.
    is_flat = gain < _WORTHWHILE and scores[-1] - scores[-3:][0] < 3 * _WORTHWHILE
    return "level" if is_flat and scored >= _ENOUGH else "unclear"


def trust(bands: list[Band]) -> str:
    """Whether probabilities are "fair", too "high", too "low", or "rough" in both directions."""
    error, answers = calibration_error(bands), sum(band.answers for band in bands)
    excess = sum(band.answers * (band.claimed - band.right) for band in bands) / answers
    if error < _CLOSE:
        return "fair"
    if abs(excess) < error / 2:
        return "rough"
    return "high" if excess > 0 else "low"
