"""IDAPLHead on folder data sets, beside class-balanced logistic regression on the same backbone.

Each FOLDER holds `train` and the part to score, with a folder for each class in both. Give several,
so that each one's images can serve as unfamiliar ones for the others.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import torch
from sklearn.linear_model import LogisticRegression

from idapl.categories import Category
from idapl.data.image_reader import ImageReader
from idapl.engine.models.state import build_method
from idapl.engine.settings.inputs import preprocessing
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.methods.parts.balance import evenly_drawn

SHOTS = {"1 shot": [1], "4 shots": [4], "16 shots": [16], "uneven": [16, 6, 2]}
DRAWS = 3


def read(folder, part, cfg):
    """A head for the folder's classes, and that part's features and labels."""
    names = sorted(path.name for path in (folder / "train").iterdir())
    head = build_method(cfg, [Category.named(name) for name in names])
    files = [sorted((folder / part / name).iterdir()) for name in names]
    reader = ImageReader(head.clip, head.encoder(False), preprocessing(cfg, head.clip), True)
    inputs = torch.cat(list(reader.batches([path for own in files for path in own], 64)))
    return head, inputs, torch.repeat_interleave(torch.tensor([len(own) for own in files]))


def drawn(labels, shots, seed):
    """Class c gets shots[c + seed], round and round."""
    torch.manual_seed(seed)
    order = evenly_drawn(labels, len(labels))
    classes = range(labels.max() + 1)
    return torch.cat([order[labels[order] == c][: shots[(c + seed) % len(shots)]] for c in classes])


def calibration_error(scores, labels):
    """The mean gap between confidence and accuracy, in ten bins of equal width."""
    confidence, predicted = scores.softmax(1).max(1)
    bins = (10 * confidence).long().clamp(max=9)
    return bins.bincount(confidence - (predicted == labels).float()).abs().sum() / len(labels)


def figures(head, inputs, labels, tested, truth, others):
    """Shares, by name, of one fit."""
    batch = inputs, labels.to(inputs.device)
    head.fit(SimpleNamespace(plain=lambda: iter([batch]), groups=torch.arange(len(labels))))
    scorer, pooled = head.scorer(head.classes), head.encoder(False).pooled
    scores = scorer(tested).cpu()
    regression = LogisticRegression(C=100, class_weight="balanced", max_iter=1000)
    regression.fit(pooled(inputs).cpu(), labels)
    found = {
        "accuracy": (scores.argmax(1) == truth).float().mean(),
        "logistic regression": regression.score(pooled(tested).cpu(), truth),
        "cross-validated": (head.cross_validated.argmax(1) == labels).float().mean(),
        "calibration error": calibration_error(scores, truth),
        "own images kept": 1 - scorer.unfamiliar(tested).float().mean(),
    }
    if others:
        found["others unfamiliar"] = scorer.unfamiliar(torch.cat(others)).float().mean()
    return found


@torch.no_grad()
def main():
    """Prints a Markdown table of percentages."""
    parser = argparse.ArgumentParser("python -m benchmarks.domains", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="FOLDER", type=Path)
    parser.add_argument("--part", default="test", help="the part to score")
    parser.add_argument("--backbone", default=recipe("IDAPLHead")["MODEL.BACKBONE.NAME"])
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    given = {"MODEL.BACKBONE.NAME": options.backbone, "SEED": 1}
    given["MODEL.PRECISION"] = options.precision
    cfg = Request(recipe("IDAPLHead"), given=given, own_data=True).config()
    tested = {folder: read(folder, options.part, cfg)[1:] for folder in options.folders}
    table = defaultdict(lambda: defaultdict(list))
    for folder in options.folders:
        head, inputs, labels = read(folder, "train", cfg)
        others = [tested[other][0] for other in tested if other != folder]
        for title, shots in SHOTS.items():
            for seed in range(DRAWS):
                rows = drawn(labels, shots, seed)
                found = figures(head, inputs[rows], labels[rows], *tested[folder], others)
                for name, share in found.items():
                    table[f"{title}: {name}"][folder].append(100 * float(share))
    print("| |", " | ".join(folder.name for folder in tested), "| Mean |")
    print("|---" * (len(tested) + 2) + "|")
    for title, draws in table.items():
        means = [mean(values) for values in draws.values()]
        print(f"| {title} |", " | ".join(f"{value:.1f}" for value in [*means, mean(means)]), "|")


if __name__ == "__main__":
    main()
