"""Prints predictions as they come, as a table, JSON or CSV."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from tabulate import tabulate

from idapl.classifier import Prediction
from idapl.engine.predicting.sorting import Sorter
from idapl.support.escaping import printable, spreadsheet_text
from idapl.support.wording import counted


def copies(sorter: Sorter, each: bool) -> str:
    """What was copied: `each` file, or else a count for each folder."""
    counts = Counter(str(file.parent.relative_to(sorter.folder)) for file in sorter.copies)
    rows = [(printable(name), count) for name, count in sorted(counts.items())]
    lines = [printable(str(file)) for file in sorter.copies if each]
    if rows and not each:
        lines.append(tabulate(rows, ["folder", "copied"], disable_numparse=[0], intfmt=","))
    if sorter.present:
        lines.append(f"{counted(sorter.present, 'image')} stood in the folder already.")
    return "\n".join(lines)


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
