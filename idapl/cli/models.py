"""`idapl train`, `eval`, `inspect` and `ensemble`."""

import json
import logging
import sys
from argparse import Namespace
from pathlib import Path

from tabulate import tabulate

from idapl import api
from idapl.engine.run_folder import EVALUATION_FILES, PLOT_FILE
from idapl.engine.settings.testing import OF_THE_TEST
from idapl.experiments.reports.plots import plot_confusion
from idapl.support.escaping import printable
from idapl.support.logs import Console, logging_to


def _with_data_flags(options: Namespace) -> dict[str, object]:
    flags = {
        "DATASET.IMAGES": options.images,
        "DATASET.COLUMNS": options.columns,
        "DATASET.SKIP_UNREADABLE": options.skip_unreadable,
    }
    return {key: value for key, value in flags.items() if value} | options.settings


def train(options: Namespace) -> None:
    """`idapl train`."""
    names = ("method", "shots", "seed", "backbone", "descriptions", "classes", "synonyms")
    arguments = {name: getattr(options, name) for name in (*names, "config", "root", "overwrite")}
    api.train(options.data, options.out, settings=_with_data_flags(options), **arguments)
    print(f"The model is in {options.out}. Next: idapl predict {options.out} IMAGE...")


def evaluate(options: Namespace) -> None:
    """`idapl eval`."""
    settings = _with_data_flags(options)
    of_model = {key: value for key, value in settings.items() if key not in OF_THE_TEST}
    with logging_to(Console(sys.stderr if options.json else None), logging.INFO):
        results = api.load(options.run, backbone=options.backbone, settings=of_model).evaluate(
            options.data,
            out=options.out,
            descriptions=options.descriptions,
            root=options.root,
            settings={key: settings[key] for key in settings.keys() & OF_THE_TEST},
        )
    folder = Path(results["folder"])
    if "confusion" in results and not (folder / PLOT_FILE).exists():
        plot_confusion(results, folder / PLOT_FILE)
    if options.json:
        print(json.dumps({k: v for k, v in results.items() if k not in ("training", "identity")}))
        return
    rows = [row | {"class": printable(row["class"])} for row in results["per_class"]]
    print(tabulate(rows, "keys", floatfmt=".1f", missingval="untested", disable_numparse=[0]))
    if "micro_f1" in results:
        print("Thresholded F1: micro {micro_f1:.1f}%, macro {macro_f1:.1f}%".format(**results))
    written = [name for name in EVALUATION_FILES if (folder / name).exists()]
    print(f"Written to {folder}: {', '.join(written)}")


def inspect(options: Namespace) -> None:
    """`idapl inspect`."""
    classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
    words = classifier.nearest_words()
    if options.json:
        print(
            json.dumps(
                {
                    "settings": classifier.settings,
                    "classes": classifier.classes,
                    "nearest_words": words,
                }
            )
        )
        return
    print(
        tabulate(
            [(key, str(value)) for key, value in classifier.settings.items()], ["Setting", "Value"]
        )
    )
    classes = printable(", ".join(classifier.classes))
    print(f"\n{len(classifier.classes)} classes: {classes}\n")
    rows = [
        (printable(name), number, printable(", ".join(nearest)))
        for name, vectors in words.items()
        for number, nearest in enumerate(vectors, start=1)
    ]
    if rows:
        print(tabulate(rows, ["Vector", "#", "Nearest words"], disable_numparse=True))


def ensemble(options: Namespace) -> None:
    """`idapl ensemble`."""
    first, second = options.runs
    api.ensemble(first, second, options.data, options.out, weight=options.weight, root=options.root)
    print(f"The ensemble is in {options.out}. Next: idapl eval {options.out} DATA")
