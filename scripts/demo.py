"""Draws eight kinds of texture, trains on four of them, and tests on all eight."""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from tabulate import tabulate

import idapl

SIDE = 160
# Each takes coordinates counted in periods, and says where the ink goes. The first four names in
# alphabetical order are the base classes.
TEXTURES = {
    "banded": ("broad parallel bands", lambda x, y: x / 2 % 1 < 0.5),
    "chequered": ("alternating squares", lambda x, y: (x // 1 + y // 1) % 2 > 0),
    "crosshatched": ("thin crossing lines", lambda x, y: np.minimum(x % 1, y % 1) < 0.15),
    "dotted": ("rows of round dots", lambda x, y: np.hypot(x % 1 - 0.5, y % 1 - 0.5) < 0.27),
    "lined": ("thin parallel lines", lambda x, y: x % 1 < 0.15),
    "ringed": ("concentric circles", lambda x, y: np.hypot(x, y) % 1 < 0.4),
    "wavy": ("smooth undulating curves", lambda x, y: (x + 0.4 * np.sin(2 * y)) % 1 < 0.4),
    "zigzagged": ("sharp chevrons", lambda x, y: (x + abs(y % 2 - 1)) % 1 < 0.4),
}


def draw(pattern, rng: np.random.Generator) -> Image.Image:
    """At a random angle and scale, bent, in random colours and under noise."""
    u, v = np.mgrid[:SIDE, :SIDE] - rng.uniform(0.3, 0.7, (2, 1, 1)) * SIDE
    angle, period = rng.uniform(0, np.pi), rng.uniform(12, 30)
    x = (u * np.cos(angle) + v * np.sin(angle)) / period
    y = (v * np.cos(angle) - u * np.sin(angle)) / period
    ink = pattern(x + 0.15 * np.sin(y / 1.5), y + 0.15 * np.sin(x / 1.5))
    paper = rng.uniform(90, 230, 3)
    pixels = np.where(ink[..., None], paper - rng.uniform(25, 90, 3), paper)
    return Image.fromarray(rng.normal(pixels, 22).clip(0, 255).astype(np.uint8))


def main(folder: Path) -> None:
    data, rng = folder / "textures", np.random.default_rng(0)
    for name, (_, pattern) in TEXTURES.items():
        for part, count in (("train", 16), ("test", 25)):
            (data / part / name).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                draw(pattern, rng).save(data / part / name / f"{number}.png")
    descriptions = folder / "descriptions.json"
    sentences = {name: [f"a {name} texture of {look}."] for name, (look, _) in TEXTURES.items()}
    descriptions.write_text(json.dumps(sentences))

    model = idapl.train(
        data,
        folder / "run",
        method="CoOpIDAPL",
        backbone="ViT-B/32",
        descriptions=descriptions,
        settings={"DATASET.SUBSAMPLE_CLASSES": "base"},
    )
    halves = model.results, model.evaluate(data, settings={"DATASET.SUBSAMPLE_CLASSES": "new"})
    rows = {
        "Zero-shot CLIP": [half["zero_shot"]["accuracy"] for half in halves],
        "CoOpIDAPL": [half["accuracy"] for half in halves],
    }
    print("\nAccuracy (%) on synthetic textures: a demonstration, not a benchmark.")
    table = [(name, *scores, statistics.harmonic_mean(scores)) for name, scores in rows.items()]
    print(tabulate(table, ["", "base", "novel", "H"], floatfmt=".1f"))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except idapl.IdaplError as error:
        sys.exit(f"error: {error}")
