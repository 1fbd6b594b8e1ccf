"""The labels that `idapl suggest` asks for, beside as many random ones, under IDAPLHead.

Each FOLDER holds `train`, `val` and `test`. The first two are the pool. A draw starts from one
image a class, and then adds as many labels as there are classes, three times over.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import torch

from benchmarks.domains import drawn, read
from idapl.engine.predicting.prediction import Verdicts
from idapl.engine.predicting.suggesting import herd, margins_of
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request

POOLS = {"even": [1000], "uneven": [1000, 12, 4]}  # the most images of each class, in turn
DRAWS, ROUNDS = 5, 3


def suggested(head, scorer, inputs, count):
    verdicts = Verdicts(scorer(inputs).softmax(1), None, scorer.unfamiliar(inputs))
    return herd(head.encoder(False).pooled(inputs).cpu(), 1 - margins_of(verdicts).cpu(), count)


def at_random(head, scorer, inputs, count):
    return torch.randperm(len(inputs))[:count].tolist()


def accuracies(rule, head, inputs, labels, tested, truth):
    """After the first shot, and after each round."""
    classes = range(len(head.classes))
    known = [labels.tolist().index(label) for label in classes]
    for _ in range(1 + ROUNDS):
        batch = inputs[known], labels[known].to(inputs.device)
        head.fit(SimpleNamespace(plain=lambda b=batch: iter([b]), groups=torch.arange(len(known))))
        scorer = head.scorer(head.classes)
        yield 100 * (scorer(tested).argmax(1).cpu() == truth).float().mean().item()
        left = [place for place in range(len(labels)) if place not in known]
        known += [left[place] for place in rule(head, scorer, inputs[left], len(classes))]


@torch.no_grad()
def main():
    """Prints a Markdown table of test accuracies, as means over folders and draws."""
    parser = argparse.ArgumentParser("python -m benchmarks.suggestions", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="FOLDER", type=Path)
    cfg, table = Request(recipe("IDAPLHead"), own_data=True).config(), defaultdict(list)
    for folder in parser.parse_args().folders:
        heads, *parts = zip(*(read(folder, part, cfg) for part in ("train", "val")), strict=True)
        head, (inputs, labels), test = heads[0], map(torch.cat, parts), read(folder, "test", cfg)
        texts = head.class_features(head.classes)
        head.class_features = lambda classes, texts=texts: texts  # encoded once for all the fits
        for pool, sizes in POOLS.items():
            for seed in range(DRAWS):
                rows = drawn(labels, sizes, seed)
                for rule in (suggested, at_random):
                    found = accuracies(rule, head, inputs[rows], labels[rows], *test[1:])
                    table[pool, rule.__name__].append([*found])
    print("| Labels a class |", " | ".join(map(str, range(1, ROUNDS + 2))), "|")
    print("|---" * (ROUNDS + 2) + "|")
    for title, rows in table.items():
        means = torch.tensor(rows).mean(0)
        print(f"| {', '.join(title)} |", " | ".join(f"{mean:.1f}" for mean in means), "|")


if __name__ == "__main__":
    main()
