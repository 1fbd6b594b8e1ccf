"""`report.html`. What it shows is bounded, so its size does not grow with the data."""

import functools
import math
import os
from collections.abc import Sequence
from pathlib import Path

import jinja2

from idapl.config.tree import flatten
from idapl.data.own.staging import shown
from idapl.engine.evaluation.results import FEW_IMAGES, LearningCurve, Results
from idapl.engine.report.calibration import calibration_error
from idapl.engine.report.findings import Copies, confusions
from idapl.engine.report.outcomes import Outcomes
from idapl.engine.report.pictures import thumbnail
from idapl.engine.report.readings import outlook, trust
from idapl.methods.registry import method_named
from idapl.support.escaping import printable
from idapl.support.wording import counted

# At most 12 × 6 + 60 + 8 × 6 = 180 pictures.
MOST = {"confusions": 12, "pictures": 6, "suspects": 60, "copies": 8, "classes": 2000, "matrix": 20}
_LONGEST = 120  # characters of a name or a path
_LEAST_TAG = 10  # percent. Most tags are plainly absent, and would hide how the others fare


def page(
    results: Results,
    outcomes: Outcomes,
    copies: Sequence[Copies] | None,
    curve: LearningCurve | None,
) -> str:
    """`copies` is None if none were sought."""
    dataset, model, ranked = outcomes.dataset, outcomes.model, outcomes.ranked()
    method = method_named(model.cfg.TRAINER.NAME)
    samples = [*(row.sample for row in ranked), *(s for c in copies or () for s, _ in c.members)]
    folders = {shown(sample.path).parent.parts for sample in samples} - {()}
    shared = len(os.path.commonprefix([*folders]))
    rows = [row | {"label": label} for label, row in enumerate(results.per_class)]
    order = "AP" if dataset.multi_label else "recall"
    mistakes = confusions(ranked, dataset.multi_label)
    bands = outcomes.calibration.tenths(_LEAST_TAG if dataset.multi_label else 0)
    preprocessing = model.members[0].preprocessing
    return _template().render(
        results=results,
        about=results["evaluation"],
        tags=dataset.multi_label,
        names=[_shortened(category.name) for category in outcomes.classes],
        classes=sorted(rows, key=lambda row: (row[order] is None, row[order])),
        confusions=mistakes,
        counts={(kind.label, kind.predicted): len(kind.outcomes) for kind in mistakes},
        suspects=[outcome for outcome in ranked if not outcome.correct],
        checked=len(ranked),
        cross_validates=method.cross_validates,
        takes_steps=method.takes_steps(flatten(model.cfg)),
        copies=copies,
        has_probabilities=outcomes.has_probabilities,
        calibration=outcomes.calibration,
        bands=bands,
        error=bands and calibration_error(bands),
        trust=bands and trust(bands),
        curve=curve,
        outlook=curve and (outlook(curve) if _speaks_for(curve, results) else "elsewhere"),
        where=lambda path: _shortened(_ending(shown(path), shared)),
        picture=functools.cache(lambda path: thumbnail(path, preprocessing, dataset.as_displayed)),
    )


def _speaks_for(curve: LearningCurve, results: Results) -> bool:
    """The training's curve says little of other images, on which the model fares otherwise."""
    low, high = results.interval or (0, 0)
    return bool(results.learning_curve) or low <= curve["scores"][-1] <= high


def _ending(path: Path, shared: int) -> str:
    """Without the `shared` leading folders. The page may be passed on, so it shows two at most."""
    return "/".join([*path.parent.parts[shared:][-2:], path.name])


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "text": _shortened, "percent": _percent}
    environment.globals |= {"most": MOST, "few": FEW_IMAGES, "log": math.log}
    return environment.get_template("report.html")


def _shortened(text: object) -> str:
    """Printable, and without the middle of a very long text."""
    text = printable(str(text))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[-_LONGEST // 2 :]}"


def _percent(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}f}%"
