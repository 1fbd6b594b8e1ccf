"""Prints predictions as they come, as a table, JSON or CSV."""

import csv
import json
import sys
from collections.abc import Iterable
from typing import Any

from tabulate import tabulate

from idapl.classifier import Prediction
from idapl.cli.hints import next_commands
from idapl.engine.predicting.sorting import Sorter
from idapl.support.escaping import printable, spreadsheet_text
from idapl.support.wording import counted


def copies(sorter: Sorter) -> str:
    """What was copied, and what to do with it."""
    rows = [(printable(name), count) for name, count in sorted(sorter.copied.items())]
    lines = [tabulate(rows, ["folder", "copied"], disable_numparse=[0], intfmt=",")] if rows else []
    if sorter.present:
        lines.append(f"{counted(sorter.present, 'image')} stood in the folder already.")
    lines.append(f"Look through {printable(str(sorter.folder))}, and move any that are misplaced.")
    return "\n".join([*lines, next_commands(("Then", ["train", sorter.folder, "--out", "run"]))])


def as_table(predictions: Iterable[Prediction], probabilities: bool) -> None:
    """A line an image, for people."""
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


def as_json(predictions: Iterable[Prediction]) -> None:
    """One list, with an entry a line."""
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


def as_csv(predictions: Iterable[Prediction]) -> None:
    """The header follows from the first prediction."""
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
