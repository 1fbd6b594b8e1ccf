"""How many labels that were made wrong on purpose are among the report's first suspects.

python -m benchmarks.wrong_labels FOLDER...    # each with train/ and test/, a folder a class
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from tabulate import tabulate

import idapl

WRONG = 0.05


def found_and_wrong(folder: Path, part: str, pooled: bool, draw: int, work: Path) -> list[int]:
    """Each wrong label is another class at random. Twice as many suspects are looked at."""
    splits = {"train": "train", part: "train" if pooled else "test"}
    parts = {p: split for name, split in splits.items() for p in sorted(folder.glob(f"{name}/*/*"))}
    labels, rng = {path: path.parent.name for path in parts}, random.Random(f"{folder.name}{draw}")
    names, wrong = set(labels.values()), rng.sample(list(parts), round(WRONG * len(parts)))
    for path in wrong:
        labels[path] = rng.choice(sorted(names - {labels[path]}))
    with (table := work / f"{folder.name}.csv").open("w", newline="") as file:
        rows = [(path, labels[path], parts[path]) for path in parts]
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    idapl.train(table, run := work / "run", overwrite=True, verbose=False)
    with (run / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        ranks = {Path(row["path"]): int(row["suspect_rank"]) for row in csv.DictReader(file)}
    return [sum(ranks.get(path, len(parts)) <= 2 * len(wrong) for path in wrong), len(wrong)]


def main() -> None:
    """Prints, for each folder, the share that was found over all draws and in the worst one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--part", default="test", help="the part that joins train")
    parser.add_argument("--draws", type=int, default=5)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as work:
        for folder in map(Path.resolve, options.folders):
            rows.append(row := [folder.name])
            for pooled in (True, False):
                counts = [
                    found_and_wrong(folder, options.part, pooled, draw, Path(work))
                    for draw in range(options.draws)
                ]
                shares = [100 * found / wrong for found, wrong in counts]
                row += [f"{sum(shares) / len(shares):.1f} ({min(shares):.1f})"]
            row.append(str(counts[0][1]))
    print(tabulate(rows, ["", "All trained on", "With a test part", "Wrong a draw"], "github"))


if __name__ == "__main__":
    main()
