"""`idapl train`, `eval`, `rename` and `ensemble`."""

import json
import logging
import sys
from argparse import Namespace
from pathlib import Path

from tabulate import tabulate

from idapl import api
from idapl.cli.hints import next_commands
from idapl.engine.run_folder import EVALUATION_FILES, PLOT_FILE, REPORT_FILE, has_report
from idapl.engine.settings.testing import OF_THE_TEST
from idapl.errors import IdaplError
from idapl.experiments.reports.plots import plot_confusion
from idapl.support.arguments import as_path
from idapl.support.escaping import printable
from idapl.support.logs import Console, logging_to
from idapl.support.wording import listed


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
    run = options.out
    print(f"\nThe model is in {printable(run)}.")
    if has_report(folder := as_path(run, "--out")):
        print(f"Open {printable(str(folder / REPORT_FILE))} to see its mistakes.")
    print(
        next_commands(
            ("Label new images", ["predict", run, "FOLDER"]),
            ("Find the best ones to label", ["suggest", run, "FOLDER"]),
            ("Ship it", ["export", run, "--out", "model.onnx"]),
        )
    )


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
        bulky = "training", "identity", "outcomes"
        print(json.dumps({key: results[key] for key in results if key not in bulky}))
        return
    rows = [row | {"class": printable(row["class"])} for row in results["per_class"]]
    print(tabulate(rows, "keys", floatfmt=".1f", missingval="untested", disable_numparse=[0]))
    if "micro_f1" in results:
        print("Thresholded F1: micro {micro_f1:.1f}%, macro {macro_f1:.1f}%".format(**results))
    written = [name for name in EVALUATION_FILES if (folder / name).exists()]
    print(f"Written to {folder}: {', '.join(written)}")


def rename(options: Namespace) -> None:
    """`idapl rename`."""
    olds, news = options.names[::2], options.names[1::2]
    if not len(set(olds)) == len(olds) == len(news):
        raise IdaplError("Give each old name once, and its new name after it.")
    classifier = api.rename(
        options.run, dict(zip(olds, news, strict=True)), backbone=options.backbone
    )
    print(f"The classes are now {listed(classifier.classes)}. No score has changed.")
    print("Rename them in your data too, or training again will bring the old names back.")
    print(next_commands(("For a report with these names", ["eval", options.run, "DATA"])))


def ensemble(options: Namespace) -> None:
    """`idapl ensemble`."""
    first, second = options.runs
    api.ensemble(first, second, options.data, options.out, weight=options.weight, root=options.root)
    print(f"The ensemble is in {printable(options.out)}.")
    print(next_commands(("Score it", ["eval", options.out, "DATA"])))
