"""`predictions.csv`: a row for each image, safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from idapl.data.own.staging import shown
from idapl.engine.report.findings import Copies
from idapl.engine.report.outcomes import Outcomes
from idapl.support.escaping import spreadsheet_text


def predictions_table(outcomes: Outcomes, part: str, copies: Sequence[Copies]) -> bytes:
    """In the order of the paths. `part` is what the tested images are called."""
    names = [category.name for category in outcomes.classes]
    groups = {s: number for number, c in enumerate(copies, start=1) for s, _ in c.members}

    def named(labels: Iterable[int]) -> str:
        return spreadsheet_text(";".join(names[label] for label in labels))

    multi_label, rows = outcomes.dataset.multi_label, []
    for rank, outcome in enumerate(outcomes.ranked(), start=1):
        row = {
            "path": spreadsheet_text(str(shown(outcome.sample.path))),
            "part": part if outcome.tested else "train",
            "label": named(outcome.sample.labels),
            "predicted": named(outcome.predicted),
            "correct": str(outcome.correct),
        }
        if multi_label:
            row["doubted_tag"] = named([outcome.disputed])
            row["tag_probability"] = _probability(outcome.probability)
        else:
            row["confidence"] = _probability(outcome.confidence)
            row["label_probability"] = _probability(outcome.probability)
        rows.append([*row.values(), rank, groups.get(outcome.sample, "")])
    writer = csv.writer(text := io.StringIO())
    writer.writerow([*row, "suspect_rank", "near_copy_group"])
    writer.writerows(sorted(rows))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles other scripts


def _probability(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"
