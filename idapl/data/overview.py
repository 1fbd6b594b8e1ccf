"""Shows a user what was understood of their data."""

from collections import Counter
from collections.abc import Sequence

from tabulate import tabulate

from idapl.data.dataset import Caption, Dataset, Sample
from idapl.support.escaping import printable
from idapl.support.wording import counted

_ROWS = 50  # of more classes than this, only the extremes are shown
_EXTREMES = 10


def overview(dataset: Dataset) -> str:
    """Each class with its counts in each part, and then the data set's notes."""
    test = "held out" if dataset.held_out else "val, as test" if dataset.val_as_test else "test"
    columns: dict[str, Sequence[Sample | Caption]] = {
        "captions": dataset.captions,
        "train": dataset.train,
        "val": () if dataset.val_as_test else dataset.val,
        test: dataset.test,
    }
    parts = {title: items for title, items in columns.items() if items}
    counts = [Counter(n for item in items for n in item.labels) for items in parts.values()]
    rows: list[list] = [
        [printable(category.name), *(count[label] for count in counts)]
        for label, category in enumerate(dataset.classes)
    ]
    title = f"{dataset.name}: {counted(len(rows), 'class', 'classes')}"
    if dataset.multi_label:
        title += ", any number an image"
    if len(rows) > _ROWS:
        title += f"; the {_EXTREMES} largest and the {_EXTREMES} smallest are shown"
        rows.sort(key=lambda row: row[1:], reverse=True)
        rows[_EXTREMES:-_EXTREMES] = [["..."]]
    rows.append(["(all)", *map(len, parts.values())])
    table = tabulate(rows, ["class", *parts], disable_numparse=[0], intfmt=",")
    return "\n".join([title, table, *dataset.notes])
