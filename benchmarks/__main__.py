"""Prints each suite as a Markdown table. Run it on a quiet machine.

Baselines are the reference programs where DASSL_DIR and the variables in
benchmarks/reference.py name their checkouts, and otherwise the plain computation.
"""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.bench import Bench
from benchmarks.reference import checkout_of
from benchmarks.suites import SUITES
from idapl.methods.method import Method
from idapl.methods.registry import BUILT_IN
from idapl.methods.tuned.tuned_method import TunedMethod

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES)}")
parser.add_argument("--random-weights", action="store_true", help="download no CLIP weights")
trainers = [  # the plain computation cannot tune a tower
    name
    for name, method in BUILT_IN.items()
    if method.multi_label is False
    and method.losses is not Method.losses
    and (checkout_of(name) or not issubclass(method, TunedMethod))
]
parser.add_argument(
    "--trainers", nargs="+", default=trainers, choices=trainers, help="of `steps`, `whole`"
)
parser.add_argument("--classes", nargs="+", default=[5, 50], type=int, help="and of `plus`")
parser.add_argument("--names", nargs="+", default=["short", "long"], help="of `steps`: short, long")
parser.add_argument("--data", help="of `steps`: a benchmark under DATA, on its base classes")
parser.add_argument("--processor-time", action="store_true", help="of steps, for a busy machine")
options = parser.parse_args()
if strays := set(options.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(strays)}")


def cell(value, form):
    return "" if value is None else form.format(value)


device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
weights = "random" if options.random_weights else "OpenAI's"
print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}, {weights} weights")
with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder), options)
    for name in options.suites or SUITES:
        print(f"\n{name}: {SUITES[name].__doc__}\n")
        print("| Work | Ours (s) | Baseline (s) | Ratio | Ours (MiB) | Baseline (MiB) | Baseline |")
        print("|---" * 7 + "|")
        for row in SUITES[name](bench):
            cells = [
                row.work,
                *(
                    cell(s, "{:,.0f}" if (s or 0) >= 100 else "{:.3g}")
                    for s in (row.ours, row.baseline)
                ),
                cell(row.baseline and row.baseline / row.ours, "{:.3g}×"),
                *(cell(memory, "{:,.0f}") for memory in (row.memory, row.baseline_memory)),
                row.kind,
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
