"""`idapl predict`: prints each result as it comes, as a table, JSON or CSV."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from idapl import api
from idapl.classifier import Prediction
from idapl.cli.classes import class_names
from idapl.errors import IdaplError
from idapl.support.escaping import printable, spreadsheet_text


def predict(options: Namespace) -> int:
    """The exit code is 1 if any image could not be read."""
    if options.json and options.csv:
        raise IdaplError("Choose one of --json and --csv.")
    classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
    failures = 0
    classes = class_names(options.classes, classifier)
    every_label = classifier.model.multi_label and (options.json or options.csv)
    top_k = options.top_k if options.top_k is not None or every_label else 3

    def reported(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failures
        for prediction in predictions:
            if prediction.error:
                failures += 1
                print(f"error: {printable(prediction.error)}", file=sys.stderr)
            else:
                yield prediction

    stream = classifier.stream(
        options.images, classes, top_k=top_k, descriptions=options.descriptions
    )
    if options.json:
        _as_json(reported(stream))
    elif options.csv:
        _as_csv(reported(stream))
    else:
        _as_table(reported(stream), classifier.model.gives_probabilities)
    return int(failures > 0)


def _as_table(predictions: Iterable[Prediction], probabilities: bool) -> None:
    width = 0
    for prediction in predictions:
        path, labels = printable(str(prediction.path)), prediction.labels
        width = max(width, len(path))
        form = "{} {:.1%}" if probabilities else "{} {:.2f}"
        cells = [f"{form.format(*pair):24}" for pair in prediction.top]
        if labels is not None:
            cells.insert(0, f"[{', '.join(labels)}]".ljust(32))
        if prediction.unfamiliar:
            cells.append("(unfamiliar)")
        print(f"{path:{width}}  {printable('  '.join(cells)).rstrip()}")


def _as_json(predictions: Iterable[Prediction]) -> None:
    print("[", end="")
    for number, prediction in enumerate(predictions):
        entry: dict[str, Any] = {
            name: getattr(prediction, name) for name in ("path", "label", "score", "unfamiliar")
        }
        if prediction.labels is None:
            entry["top"] = [{"label": label, "score": score} for label, score in prediction.top]
        else:
            entry |= {"labels": prediction.labels, "scores": dict(prediction.top)}
            entry["thresholds"] = prediction.thresholds
        print("," if number else "", json.dumps(entry), sep="\n ", end="")
    print("\n]")


def _as_csv(predictions: Iterable[Prediction]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, prediction in enumerate(predictions):
        row: dict[str, object] = {"path": spreadsheet_text(str(prediction.path))}
        if prediction.labels is not None:
            row["labels"] = spreadsheet_text(";".join(prediction.labels))
        for rank, (label, score) in enumerate(prediction.top, start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            row |= {f"label{suffix}": spreadsheet_text(label), f"score{suffix}": f"{score:.6f}"}
        if prediction.unfamiliar is not None:
            row["unfamiliar"] = prediction.unfamiliar
        if not number:
            writer.writerow(row)
        writer.writerow(row.values())
