"""`idapl run` and `idapl report`."""

import logging
import os
import sys
from argparse import Namespace
from pathlib import Path

from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.formats import render
from idapl.experiments.reports.layout import Layout
from idapl.experiments.reports.tables import read_tables
from idapl.support.arguments import as_path
from idapl.support.logs import Console, logging_to


def run(options: Namespace) -> int:
    """`idapl run`. The exit code is 1 if any run failed."""
    from idapl.experiments import grid, planning, sweep  # import torch, which a report can spare

    out = as_path(options.out, "--out")
    settings = options.settings | ({"DATASET.ROOT": options.root} if options.root else {})
    jobs = planning.plan(
        options.protocol,
        out,
        options.data,
        options.method,
        options.seed,
        settings,
        grid.read_grid(options.sweep),
        options.max_epochs,
    )
    if options.dry_run:
        for job in jobs:
            done = sum((Path(cell.test["OUTPUT_DIR"]) / "results.json").exists() for cell in job)
            print(f"{sweep.describe(job)}: {done} of {len(job)} evaluations done")
        print(f"{len(jobs)} runs.")
        for path in sweep.missing_data(jobs):
            print(f"Missing: {path}")
        return 0
    with logging_to(Console(), logging.INFO):
        in_turn = options.ray is None
        failures = (
            sweep.run_in_turn(jobs) if in_turn else sweep.run_on_ray(jobs, options.ray or None)
        )
    if any((out / options.protocol).rglob("results.json")):
        whole = PROTOCOLS[options.protocol].table_of
        layout = Layout(paper=True, columns=["published"]) if whole else Layout()
        print(f"\n{render(read_tables(out / options.protocol), 'terminal', layout)}")
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return int(bool(failures))


def report(options: Namespace) -> None:
    """`idapl report`."""
    from idapl.experiments.reports.plots import plot_tables

    folder = as_path(options.folder, "DIR")
    tables = read_tables(folder)
    print(render(tables, options.format, Layout(options.paper, options.columns, options.baseline)))
    if not (options.plots or os.access(folder, os.W_OK)):
        print("The folder is read-only. For plots, give --plots DIR.", file=sys.stderr)
        return
    for path in plot_tables(tables, as_path(options.plots or folder / "plots", "--plots")):
        print(f"Plot: {path}", file=sys.stderr)
