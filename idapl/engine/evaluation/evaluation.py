"""One evaluation, written to its own folder as `results.json` and a block in the log."""

import dataclasses
import json
import logging
import time
from pathlib import Path
from typing import Any

from idapl.config.tree import Config
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digests
from idapl.data.sources import with_descriptions
from idapl.engine.configuration import backbone, changes_from_recipe
from idapl.engine.evaluation.scoring import (
    Observer,
    classes_of,
    evaluate,
    headline,
    images_of,
    zero_shot_model,
)
from idapl.engine.models.saving import Scoring
from idapl.engine.run_folder import RESULTS_FILE, require_same
from idapl.engine.training.provenance import environment
from idapl.methods.registry import method_named
from idapl.support.files import digest, read_json, write_json

logger = logging.getLogger(__name__)
FORMAT = 1

Results = dict[str, Any]


class Evaluation:
    def __init__(self, model: Scoring, dataset: Dataset, cfg: Config) -> None:
        """`cfg` says which images; the model has its own settings."""
        if method_named(model.cfg.TRAINER.NAME).reads_descriptions(model.cfg, training=False):
            dataset = with_descriptions(dataset, cfg)
        self.model, self.dataset, self.cfg = model, dataset, cfg
        self.classes = classes_of(dataset, model)
        samples = images_of(dataset, cfg.TEST.SPLIT)
        images = content_digests([sample.path for sample in samples], dataset.as_displayed)
        self.identity = {
            "model": model.fingerprint(),
            "classes or descriptions": digest([dataclasses.astuple(c) for c in self.classes]),
            "test images": digest(images, [sample.labels for sample in samples]),
        }

    def stored_in(self, folder: Path) -> Results | None:
        """Its results, if the folder has them. Another evaluation's are an error."""
        if not (folder / RESULTS_FILE).exists():
            return None
        stored = read_json(folder / RESULTS_FILE)
        if "evaluation" in stored or "training" not in stored:
            require_same(folder, stored.get("identity", {"origin": ""}), self.identity)
            return stored
        return None

    def run(self, observer: Observer | None = None) -> Results:
        began, dataset, split = time.monotonic(), self.dataset, self.cfg.TEST.SPLIT
        scores = evaluate(self.model, dataset, split, self.classes, observer)
        # Zero-shot CLIP gets the data set's own names, not those that a model was trained under.
        plain = [*dataset.classes, *self.classes[len(dataset.classes) :]]
        zero_shot = evaluate(zero_shot_model(self.model.cfg, plain), dataset, split, plain)
        trained = {category.identity for category in self.model.classes}
        unseen = [category for category in self.classes if category.identity not in trained]
        scoring_keys = method_named(self.model.cfg.TRAINER.NAME).scoring_keys
        part = "held-out" if dataset.held_out and split == "test" else split
        part = "training" if dataset.trained_on else part
        changes = changes_from_recipe(self.model.cfg)
        return scores | {
            "zero_shot": dict([headline(zero_shot)]),
            "evaluation": {
                "dataset": dataset.name,
                "classes": self.cfg.DATASET.SUBSAMPLE_CLASSES,
                "unseen_classes": len(unseen),
                "split": part,
                "settings": {key: changes[key] for key in scoring_keys if key in changes},
                "every": self.cfg.TEST.EVERY,
                "official_split": dataset.official,
                "extra_resources": self.model.extra_resources(self.classes),
                "seconds": time.monotonic() - began,
                "environment": environment(backbone(self.model.cfg)),
            },
            "training": self.model.record,
            "identity": self.identity,
        }


def write_results(
    folder: Path, results: Results, protocol: dict[str, Any] | None = None
) -> Results:
    """`protocol` says which experiment, and which of its rows and columns, this belongs to."""
    if protocol is None:  # a run on its own
        classes = results["evaluation" if "evaluation" in results else "training"]["classes"]
        halves = {classes, results["training"].get("classes", "all")} - {"all"}
        column = classes.replace("new", "novel")
        protocol = {"name": "base2new" if halves else "single", "column": column}
    content = {"format": FORMAT, "protocol": protocol} | results
    write_json(folder / RESULTS_FILE, content)
    return json.loads(json.dumps(content))


def log_block(results: Results) -> None:
    """In Dassl's words, which CoOp's parse_test_res.py looks for."""
    lines = {"total": "{:,}", "correct": "{:,}", "accuracy": "{:.1f}%", "error_rate": "{:.1f}%"}
    lines |= dict.fromkeys(("mAP", "micro_f1", "macro_f1"), "{:.1f}%")
    block = [
        f"* {key.removesuffix('_rate')}: {form.format(results[key])}"
        for key, form in lines.items()
        if key in results
    ]
    logger.debug("\n".join(["=> result", *block]))


def summary(results: Results) -> str:
    about, (name, score) = results["evaluation"], headline(results)
    baseline = results["zero_shot"][name]
    classes = {"base": " of the base classes", "new": " of the novel classes"}
    lines = [
        f"{about['dataset']}, {results['total']:,} {about['split']} images"
        f"{classes.get(about['classes'], '')}: {name} {score:.1f}% (zero-shot CLIP {baseline:.1f}%)"
    ]
    if score < baseline and results["training"].get("parameters", 1):
        lines.append("This model ends below zero-shot CLIP on these images.")
    if (unseen := about["unseen_classes"]) and about["classes"] == "all":
        lines.append(f"{unseen} of the {len(results['per_class'])} classes were not trained on.")
    present = [row["AP"] for row in results["per_class"] if "AP" in row and row["images"]]
    if 0 < len(present) < len(results["per_class"]):
        lines.append(
            f"Classes without an image count as 0. Over the {len(present)} classes that occur, "
            f"mAP is {sum(present) / len(present):.1f}%."
        )
    if about["split"] == "held-out":
        lines.append("The data has no test part, so a fifth of it was held out from training.")
    if about["official_split"] is False:
        lines.append("This is not the official split: do not compare it with published figures.")
    return "\n".join(lines)
