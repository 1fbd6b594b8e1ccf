"""One model on one set of images: what tells it from any other evaluation, and its results."""

import dataclasses
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from idapl.categories import Category
from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digests
from idapl.data.sources import with_descriptions
from idapl.engine.evaluation.baseline import zero_shot_score
from idapl.engine.evaluation.fairness import fair_validation
from idapl.engine.evaluation.results import FORMAT, Results
from idapl.engine.evaluation.scoring import (
    Observer,
    classes_of,
    evaluate,
    images_of,
)
from idapl.engine.models.saving import Scoring
from idapl.engine.run_folder import RESULTS_FILE, read_results, require_same
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.testing import OF_SEEING, scoring_keys
from idapl.engine.training.provenance import environment
from idapl.methods.registry import method_named, source_of
from idapl.support.files import digest, write_json


class Evaluation:
    """`cfg` says which images to score. The model has its own settings."""

    def __init__(self, model: Scoring, dataset: Dataset, cfg: Config) -> None:
        method = method_named(model.cfg.TRAINER.NAME)
        if method.reads_descriptions(flatten(model.cfg), training=False):
            dataset = with_descriptions(dataset, cfg, model.clip.text.readable)
        elif cfg.DATASET.DESCRIPTIONS and not method.reads_descriptions(flatten(cfg), True):
            dataset = dataset.noting(f"{method.__name__} reads no descriptions.")
        if cfg.TEST.SPLIT == "val":
            dataset = fair_validation(dataset, model.trained_on)
        self.model, self.dataset, self.cfg = model, dataset, cfg
        self.classes = classes_of(dataset, model)
        self.identity = {"model": model.fingerprint()} | test_identity(dataset, cfg, self.classes)
        self.observers: list[Observer] = []  # of whichever host runs it

    def stored_in(self, folder: Path) -> Results | None:
        """Its results, if the folder has them. Another evaluation's are an error."""
        stored = read_results(folder)
        if not stored:
            return None
        same_training = stored.training.get("identity") == self.model.record.get("identity")
        if "evaluation" not in stored and same_training:
            return None
        identity = stored.get("identity", {"origin": ""})
        if stored.get("format") == 1 and same_training and "identity" in stored.training:
            identity = identity | self._as_format_1_meant_it(stored)
        require_same(folder, identity, self.identity)
        return stored

    def run(self, observer: Observer | None = None) -> Results:
        """Scores the model, and zero-shot CLIP beside it."""
        began, dataset, split = time.monotonic(), self.dataset, self.cfg.TEST.SPLIT
        observers = [*self.observers, observer] if observer else self.observers
        scores = evaluate(self.model, dataset, split, self.classes, observers)
        # Zero-shot CLIP gets the data set's own names, not those that a model was trained under.
        plain = [*dataset.classes, *self.classes[len(dataset.classes) :]]
        zero_shot = zero_shot_score(self.model.cfg, dataset, split, plain, self.model.members[0])
        trained = {category.identity for category in self.model.classes}
        about = described_test(dataset, self.cfg) | {
            "unseen_classes": sum(category.identity not in trained for category in self.classes),
            "settings": self._scoring_changes(),
            "extra_resources": self.model.extra_resources(self.classes),
            "seconds": time.monotonic() - began,
            "environment": environment(str(self.model.clip.device), self.model.clip.precision),
        }
        return Results(
            scores,
            zero_shot=zero_shot,
            evaluation=about,
            training=self.model.record,
            identity=self.identity,
        )

    def _scoring_changes(self) -> dict[str, Any]:
        """Scoring keys that depart from the recipe, and whatever departs from the training."""
        changes: dict[str, Any] = {}
        for member in self.model.members:
            name, now = member.cfg.TRAINER.NAME, json.loads(json.dumps(flatten(member.cfg)))
            usual = flatten(configure(recipe(name, train_on=member.cfg.DATASET.TRAIN_ON)))
            trained = member.record.get("identity", {})
            expected = {key: usual[key] for key in scoring_keys(name)}
            expected |= {key: trained[key] for key in OF_SEEING & trained.keys()}
            changes |= {key: now[key] for key in sorted(expected) if now[key] != expected[key]}
            if trained.get("method source", source_of(name)) != source_of(name):
                changes["scored with source"] = source_of(name)[:6]
        return changes

    def _as_format_1_meant_it(self, stored: Results) -> dict[str, str]:
        """Its fingerprint covered fewer settings. The same training, scored alike, is the same."""
        about = stored.get("evaluation", {})
        alike = about.get("settings") == self._scoring_changes()
        alike &= about.get("environment", {}).get("precision") == self.model.clip.precision
        return {"model": self.identity["model"]} if alike else {}


def test_identity(dataset: Dataset, cfg: Config, classes: Sequence[Category]) -> dict[str, str]:
    """Equal for two evaluations only if they put the same questions."""
    samples = images_of(dataset, cfg.TEST.SPLIT)
    images = content_digests([sample.path for sample in samples], dataset.as_displayed)
    return {
        "classes or descriptions": digest([dataclasses.astuple(c) for c in classes]),
        "test images": digest(images, [sample.labels for sample in samples]),
    }


def described_test(dataset: Dataset, cfg: Config) -> dict[str, Any]:
    """Which images were scored, as `results.json` says it."""
    part = cfg.TEST.SPLIT
    if dataset.trained_on:
        part = "training"
    elif dataset.cross_validated:
        part = "cross-validated"
    elif dataset.held_out and part == "test":
        part = "held-out"
    elif dataset.val_as_test:
        part = "val"
    return {
        "dataset": dataset.name,
        "classes": cfg.DATASET.SUBSAMPLE_CLASSES,
        "split": part,
        "every": cfg.TEST.EVERY,
        "official_split": dataset.official,
    }


def write_results(
    folder: Path, results: Results, protocol: dict[str, Any] | None = None
) -> Results:
    """`protocol` says which experiment, and which of its rows and columns, this belongs to."""
    if protocol is None:  # a run on its own
        classes = results.get("evaluation", results.training)["classes"]
        halves = {classes, results.training.get("classes", "all")} - {"all"}
        column = classes.replace("new", "novel")
        protocol = {"name": "base2new" if halves else "single", "column": column}
    content = {"format": FORMAT, "protocol": protocol} | results
    write_json(folder / RESULTS_FILE, content)
    return Results(json.loads(json.dumps(content)))
