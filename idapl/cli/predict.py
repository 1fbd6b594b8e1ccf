"""`idapl predict` and `idapl suggest`."""

import collections
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from idapl import api
from idapl.classifier import Classifier, Prediction
from idapl.cli import showing
from idapl.cli.classes import opened
from idapl.cli.hints import next_commands
from idapl.engine.predicting.sorting import Sorter
from idapl.errors import IdaplError
from idapl.support.escaping import printable

_TOP = 3


def predict(options: Namespace) -> int:
    """The exit code is 1 if any image could not be read."""
    _require_one_format(options)
    classifier, classes = opened(options)
    failures = 0

    def reported(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failures
        for prediction in predictions:
            if prediction.error:
                failures += 1
                print(f"error: {printable(prediction.error)}", file=sys.stderr)
            else:
                yield prediction

    sorter = _sorter(options, options.images, classifier)
    stream = classifier.stream(
        sorter.images if sorter else options.images,
        classes,
        top_k=_top_k(options, classifier),
        descriptions=options.descriptions,
    )
    _show(reported(stream), options, classifier, sorter)
    if sorter:
        _tell(options, showing.copies(sorter, each=False))
        _tell(options, _what_next(options, classifier, "Move any that are misplaced."))
    return int(failures > 0)


def suggest(options: Namespace) -> None:
    """Shows the images as `predict` does, with the most useful first."""
    _require_one_format(options)
    classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
    chosen = classifier.suggest(options.images, options.count, top_k=_top_k(options, classifier))
    sorter = _sorter(options, [prediction.path for prediction in chosen], classifier)
    _show(chosen, options, classifier, sorter)
    if sorter:
        _tell(options, showing.copies(sorter, each=True))
    advice = "Move any that are misplaced." if sorter else "Add these to your labelled images."
    _tell(options, _what_next(options, classifier, advice))


def _sorter(options: Namespace, images: list[Any], classifier: Classifier) -> Sorter | None:
    folder = options.sort_into
    return Sorter(folder, images, classifier.model.classes) if folder else None


def _tell(options: Namespace, text: str) -> None:
    """Beside JSON or CSV, words go to standard error."""
    print(text, file=sys.stderr if options.json or options.csv else None)


def _what_next(options: Namespace, classifier: Classifier, advice: str) -> str:
    if classifier.model.multi_label:
        return "To train on these images, list them with their labels in your table."
    if classifier.folder is None:
        return next_commands((f"{advice} Then", ["train", options.sort_into, "--out", "run"]))
    again = ["train", "DATA", "--out", classifier.folder, "--overwrite"]
    return next_commands((f"{advice} Then", again))


def _require_one_format(options: Namespace) -> None:
    if options.json and options.csv:
        raise IdaplError("Choose one of --json and --csv.")


def _top_k(options: Namespace, classifier: Classifier) -> int | None:
    every_label = classifier.model.multi_label and (options.json or options.csv)
    return options.top_k if options.top_k is not None or every_label else _TOP


def _show(
    predictions: Iterable[Prediction],
    options: Namespace,
    classifier: Classifier,
    sorter: Sorter | None,
) -> None:
    if sorter:
        predictions = sorter.sorting(predictions)
    if options.json:
        showing.as_json(predictions)
    elif options.csv:
        showing.as_csv(predictions)
    elif sorter:  # the folders show the result
        collections.deque(predictions, maxlen=0)
    else:
        showing.as_table(predictions, classifier.model.gives_probabilities)
