"""Chooses the unlabelled images whose labels would teach a model most.

A label settles the doubt about its own image, and in part that about images like it. Each choice
is the image that settles most of what is left, as in uncertainty herding (Bae et al., 2025).
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from idapl.data import limits
from idapl.data.fingerprints import attempted
from idapl.data.image_reader import ImageReader
from idapl.engine.models.model import Model, Scored
from idapl.engine.models.readout import Readout
from idapl.engine.models.trained_on import shortened
from idapl.engine.predicting.prediction import Prediction, Verdicts, expanded, read_out, told
from idapl.errors import IdaplError
from idapl.support.arguments import as_path
from idapl.support.escaping import printable
from idapl.support.logs import warnings_shown
from idapl.support.progress import one_bar
from idapl.support.wording import counted

logger = logging.getLogger(__name__)
MOST_SUGGESTIONS = 2000
_CANDIDATES = 4096  # the most doubtful images; choosing takes the square of this in memory
_REACH = 0.4  # of a label, as a share of the median squared distance between images


@torch.no_grad()
def suggestions(
    model: Model, sources: Iterable[Any], count: int, top_k: int | None
) -> list[Prediction]:
    """The predictions for `count` files, most useful first. Their features stay stored."""
    encoder, scorer = model.parts([*model.classes, *model.yardstick])
    reader = ImageReader(model.clip, encoder, model.preprocessing, as_displayed=True)
    readout, size = Readout(model, model.classes), model.cfg.DATALOADER.TEST.BATCH_SIZE
    files = _unlabelled(model, sources)
    features, margins = [], []
    with one_bar():
        reader.announce(files)
        for inputs in reader.batches(files, size):
            features.append(encoder.pooled(inputs).cpu())
            margins.append(margins_of(read_out(readout, Scored.of(scorer, inputs))))
    margin = torch.cat(margins)
    if model.multi_label:  # its scores may have any scale
        margin = margin / (margin + margin.median() + 1e-12)
    chosen = [files[n] for n in herd(torch.cat(features), 1 - margin.float(), count)]
    verdicts = (read_out(readout, Scored.of(scorer, x)) for x in reader.batches(chosen, size))
    rows = zip(chosen, (row for batch in verdicts for row in batch.rows()), strict=True)
    names = [category.name for category in model.classes]
    return [told(str(file), names, top_k, *row) for file, row in rows]


def herd(features: Tensor, doubt: Tensor, count: int) -> list[int]:
    """Places in `features` (images, width), best first. `doubt` (images,) runs from 0 to 1."""
    candidates = doubt.argsort(descending=True, stable=True)[:_CANDIDATES]
    directions = F.normalize(features[candidates] - features.mean(0), dim=1)
    distances = (2 - 2 * directions @ directions.T).clamp_(min=0)
    # [choice, image]: how much more of the image's doubt the choice would settle.
    shares = distances.div_(-_REACH * distances.median().clamp(min=1e-6)).exp_()
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = shares @ doubt[candidates]
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        shares.sub_(shares[chosen[-1]].clone()).clamp_(min=0)
    return candidates[chosen].tolist()


def margins_of(verdicts: Verdicts) -> Tensor:
    """How far each image is from another verdict. An unfamiliar one may be of a missing class."""
    scores, thresholds, unfamiliar = verdicts
    if thresholds is None:
        best = F.pad(scores, (0, 1)).topk(2).values
        margins = best[:, 0] - best[:, 1]
    else:
        margins = (scores - thresholds).abs().amin(1)
    return margins if unfamiliar is None else margins.masked_fill(unfamiliar, 0)


def _unlabelled(model: Model, sources: Iterable[Any]) -> list[Path]:
    """One file for each readable image that the model was not trained on."""
    files = [as_path(file, "An image to choose from") for file in expanded(sources)]  # type: ignore[arg-type]
    limits.require_within(limits.ITEMS, len(files), "images", Path("The images"))
    distinct: dict[str, Path] = {}
    errors = []
    for file, found in attempted(files).items():
        if isinstance(found, str):
            errors.append(printable(found))
        elif shortened(found.digest) not in model.trained_on:
            distinct.setdefault(found.digest, file)
    if errors and len(errors) == len(files):
        raise IdaplError(f"No image can be read. {errors[0]}")
    if errors:
        with warnings_shown():
            logger.warning(f"Passed over {counted(len(errors), 'unreadable image')}. {errors[0]}")
    if not distinct:
        raise IdaplError("There are no images but those that the model was trained on.")
    return list(distinct.values())
