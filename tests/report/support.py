"""Reads a report back, and draws data with names that a page could mistake for something else."""

import csv
import os
from html.parser import HTMLParser

from PIL import Image

import idapl
from tests.support import draw

HOSTILE = [
    "<script>document.title='run'",
    '"><img src=x onerror=alert(1)>',
    "=1+1",
    "{{ 7 * 7 }} &amp;",
    "قطة سوداء",
    "黒猫",
    "W" * 50,
]
LATIN_1 = os.fsdecode(b"caf\xe9 <b>.png")


def trained(data, out, vit, **options):
    return idapl.train(data, out, backbone=vit, verbose=False, **options)


def rows_of(folder):
    with (folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def section(folder, name):
    """Its text, with single spaces."""
    html = (folder / "report.html").read_text("utf-8")
    parser, pieces = HTMLParser(), []
    parser.handle_data = pieces.append
    parser.feed(html.split(f'<section id="{name}">')[1].split("</section>")[0])
    return " ".join("".join(pieces).replace("\u200e", "").split())


def near_copy(source, target):
    Image.open(source).point(lambda value: value + 1).save(target)


def draw_hostile(folder):
    """Each class has an image of the next one, so each name stands under a picture too."""
    for label, name in enumerate(HOSTILE):
        for number in range(5):
            draw(folder / name / f"{number}.png", label)
        draw(folder / name / "stray.png", (label + 1) % len(HOSTILE)).rename(
            folder / name / LATIN_1
        )
    near_copy(folder / HOSTILE[0] / "0.png", folder / HOSTILE[4] / f"{'x' * 200}.png")
    return folder
