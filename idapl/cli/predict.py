"""`idapl predict`: prints each result as it comes, as a table, JSON or CSV."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Container, Iterable, Iterator
from typing import Any

from idapl import api
from idapl.categories import normalised
from idapl.classifier import Prediction
from idapl.data.captions.files import CLASS_SUFFIXES, read_classes
from idapl.errors import IdaplError
from idapl.support.arguments import as_path
from idapl.support.escaping import printable, spreadsheet_text
from idapl.support.wording import listed


def predict(options: Namespace) -> int:
    """The exit code is 1 if any image could not be read."""
    if options.json and options.csv:
        raise IdaplError("Choose one of --json and --csv.")
    classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
    failures = 0
    trained = {normalised(text) for c in classifier.model.classes for text in (c.name, c.key)}
    classes = _class_names(options.classes, trained) if options.classes else None
    if untrained := [name for name in classes or () if normalised(name) not in trained]:
        names = listed(untrained, len(untrained))
        print(f"Not trained, and so scored as new classes: {names}.", file=sys.stderr)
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


def _class_names(words: list[str], trained: Container[str]) -> list[str]:
    """From one file, or from the arguments."""
    if len(words) == 1 and normalised(words[0]) not in trained:
        file = as_path(words[0], "classes")
        if file.suffix.casefold() in CLASS_SUFFIXES or file.is_file():
            return [category.name for category in read_classes(file)]
    return [name for word in words for name in _split_at_commas(word, trained)]


def _split_at_commas(word: str, trained: Container[str]) -> Iterator[str]:
    """A comma separates names, unless it stands inside a trained one."""
    pieces = word.split(",")
    while pieces:
        lengths = range(len(pieces), 1, -1)
        length = next((n for n in lengths if normalised(",".join(pieces[:n])) in trained), 1)
        name, pieces = ",".join(pieces[:length]).strip(), pieces[length:]
        if name:
            yield name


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
