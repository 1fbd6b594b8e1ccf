"""One training or one evaluation, from its configuration to its folder."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from idapl.config.tree import Config
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digest
from idapl.data.sources import load_for_training, load_images, selected
from idapl.engine.evaluation.evaluation import (
    Evaluation,
    Results,
    log_block,
    summary,
    write_results,
)
from idapl.engine.evaluation.scoring import images_of
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring
from idapl.engine.run_folder import RESULTS_FILE, working_in
from idapl.engine.training.loop import Training
from idapl.methods.registry import method_named
from idapl.support.files import digest

logger = logging.getLogger(__name__)


def train(cfg: Config) -> tuple[Model, Results]:
    """Trains, resumes or finds the run finished; then tests it, if there are images to test on."""
    dataset = load_for_training(cfg, method_named(cfg.TRAINER.NAME).multi_label)
    training, folder = Training(cfg, dataset), Path(cfg.OUTPUT_DIR)
    tested = not cfg.TEST.NO_TEST and bool(dataset.test)
    if tested:  # a missing image is better reported before training than after it
        for sample in images_of(dataset, cfg.TEST.SPLIT):
            content_digest(sample.path, dataset.as_displayed)
        if len(training.method.classes) < len(dataset.classes):  # and so is an unusable class
            training.model.image_scorer(dataset.classes)
    with working_in(folder):
        training.start()
        while training.epoch < training.epochs:
            training.run_epoch()
        model = training.finish()
        if tested:
            return model, _test(Evaluation(model, dataset, cfg), folder, None)
        results: Results = {"training": model.record}
        if not (folder / RESULTS_FILE).exists():
            write_results(folder, results)
        return model, results


def load_for_testing(cfg: Config, model: Scoring) -> Dataset:
    """A multi-label file is read against the model's classes, so a stray label is an error."""
    dataset = load_images(cfg, *((True, model.classes) if model.multi_label else (None,)))
    if dataset.as_displayed:
        dataset = _untrained(dataset, set(model.record.get("images", ())))
    return selected(dataset, cfg)


def test(
    model: Scoring,
    dataset: Dataset,
    cfg: Config,
    protocol: dict[str, Any] | None = None,
    in_subfolder: bool = False,
) -> Results:
    evaluation, folder = Evaluation(model, dataset, cfg), Path(cfg.OUTPUT_DIR)
    if in_subfolder:
        folder /= f"{dataset.name}-{digest(evaluation.identity)[:8]}"
    with working_in(folder):
        for note in evaluation.dataset.notes:
            logger.warning(note)
        return _test(evaluation, folder, protocol)


def _test(evaluation: Evaluation, folder: Path, protocol: dict[str, Any] | None) -> Results:
    if not (results := evaluation.stored_in(folder)):
        results = evaluation.run()
        log_block(results)
        results = write_results(folder, results, protocol)
    logger.info(summary(results))
    return results | {"folder": str(folder)}


def _untrained(dataset: Dataset, trained_on: set[str]) -> Dataset:
    """Of a user's images, those that make a fair test of a model with this training list."""
    everything = [*dataset.train, *dataset.val, *dataset.test]
    seen = {  # by its pixels or, if it was trained on as part of a benchmark, by its bytes
        sample
        for sample in everything
        if any(content_digest(sample.path, kind)[:16] in trained_on for kind in (True, False))
    }
    if dataset.held_out and not seen:  # new data: nothing needs setting aside
        return dataclasses.replace(dataset, test=everything, held_out=False)
    candidates = (dataset.test, everything) if dataset.held_out else (dataset.test,)
    for samples in candidates:
        if fair := [sample for sample in samples if sample not in seen]:
            fairly = dataclasses.replace(dataset, test=fair)
            left_out = len(everything if dataset.held_out else samples) - len(fair)
            note = f"Leaving out {left_out} images that served, or were set aside, for training."
            return fairly.noting(note) if left_out else fairly
    trained = dataclasses.replace(dataset, test=candidates[-1], held_out=False, trained_on=True)
    return trained.noting("The model was trained on all of these images: this is no test.")
