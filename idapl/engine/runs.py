"""The one path from settings to a result, for the API, the commands, sweeps and the plug-in."""

import contextlib
import dataclasses
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.data.image_reader import content_digests
from idapl.data.overview import overview
from idapl.data.sampling import subsample_classes
from idapl.data.sources import load_for_training, load_images, selected, thinned
from idapl.engine.device import device_line, settled_precision
from idapl.engine.evaluation.evaluation import Evaluation, write_results
from idapl.engine.evaluation.fairness import cross_validation, fair_test, require_same_names
from idapl.engine.evaluation.results import LearningCurve, Results
from idapl.engine.evaluation.scoring import announce, images_of
from idapl.engine.models.foreign import find_checkpoint
from idapl.engine.models.model import Model
from idapl.engine.models.saving import Scoring
from idapl.engine.placement import require_apart
from idapl.engine.run_folder import (
    LOG_FILE,
    LOG_HEADING,
    REPORT_FILES,
    SCORE_FILES,
    STAGING,
    TRAINING_FILES,
    has_report,
    locked,
    read_results,
    remove_results,
    replace_run,
    require_ours,
)
from idapl.engine.settings.inputs import backbone
from idapl.engine.settings.merging import configure
from idapl.engine.training.identity import other_run_in
from idapl.engine.training.loop import Training
from idapl.errors import IdaplError
from idapl.methods.registry import method_named
from idapl.support.files import digest
from idapl.support.logs import LogFile, logging_to, warnings_shown
from idapl.support.progress import one_bar

if TYPE_CHECKING:
    from idapl.engine.report.writing import Report

logger = logging.getLogger(__name__)
_OR_OVERWRITE = "Or let `idapl train --overwrite` replace it."


class Host:
    """What surrounds a run. This is our own runner; the plug-in puts Dassl in its place."""

    keeps_log = False  # whether it writes log.txt itself
    keeps_test_part = False  # whether it never adds to that, whatever a model has not seen

    def training_data(self, cfg: Config) -> Dataset:
        """The shots and the classes that `cfg` asks for."""
        multi_label = method_named(cfg.TRAINER.NAME).multi_label
        return load_for_training(cfg, multi_label, lambda text: backbone(cfg).text.readable(text))

    def test_data(self, cfg: Config, model: Scoring | None = None) -> Dataset:
        """A multi-label file is read against the model's classes, so a stray label is an error."""
        if model is None:
            return selected(load_images(cfg, method_named(cfg.TRAINER.NAME).multi_label), cfg)
        if model.multi_label:
            dataset = load_images(cfg, True, model.classes)
        else:
            dataset = load_images(cfg, None, expected=model.classes)
            require_same_names(dataset, model)
        as_it_is = self.keeps_test_part and dataset.test
        if as_it_is or not dataset.as_displayed or cfg.TEST.SPLIT != "test":
            return selected(dataset, cfg)
        asked = subsample_classes(dataset, cfg.DATASET.SUBSAMPLE_CLASSES)
        if not cfg.DATASET.HOLD_OUT and (crossed := cross_validation(asked, model)):
            return thinned(crossed, cfg)
        return selected(fair_test(dataset, model.trained_on), cfg)

    def run_epochs(self, training: Training) -> None:
        """Takes a training from `start` to `finish`."""
        training.start()
        while training.epoch < training.epochs:
            training.run_epoch()
        training.finish()

    def score(self, evaluation: Evaluation) -> Results:
        """Runs an evaluation, and logs the block that CoOp's tools read."""
        results = evaluation.run()
        logger.debug(results.log_block())
        return results


OUR_RUNNER = Host()


def prepare(
    cfg: Config, host: Host = OUR_RUNNER, notes: Sequence[str] = ()
) -> tuple[Training, Dataset]:
    """Reads and checks everything, shows what was understood, and writes nothing."""
    _name_the_device(cfg)
    require_apart(cfg)
    dataset = host.training_data(cfg)
    require_apart(cfg, dataset)
    depth = cfg.INPUT.BIT_DEPTH or dataset.bit_depth
    settled = {"INPUT.BIT_DEPTH": depth, "MODEL.PRECISION": settled_precision(cfg)}
    training = Training(configure(flatten(cfg), settled), dataset)
    if dataset.as_displayed:
        logger.info(overview(dataclasses.replace(dataset, notes=())))
    _warn([*notes, *training.dataset.notes])
    return training, dataset


def train(
    cfg: Config,
    host: Host = OUR_RUNNER,
    notes: Sequence[str] = (),
    *,
    testing: bool = True,
    overwrite: bool = False,
    reporting: bool = False,
) -> tuple[Model, Results]:
    """Trains, resumes or finds the run finished; then tests it, if there are images to test on.

    `reporting` adds a learning curve to the results, and writes their report.
    """
    folder = Path(cfg.OUTPUT_DIR)
    _require_ours(folder, TRAINING_FILES, host, reporting)
    if theirs := find_checkpoint(folder, None):
        raise IdaplError(f"{theirs} is another program's. Choose another output folder.")
    training, dataset = prepare(cfg, host, notes)
    testing = testing and not cfg.TEST.NO_TEST
    has_test = bool(dataset.test or cfg.TEST.SPLIT == "val")
    if testing and has_test:  # a missing image is better reported before training than after it
        content_digests([s.path for s in images_of(dataset, cfg.TEST.SPLIT)], dataset.as_displayed)
        if len(training.model.classes) < len(dataset.classes):  # and so is an unusable class
            training.model.image_scorer(dataset.classes)

    with locked(folder):
        staged = _choose_folder(training, overwrite)
        with _logging_in(training.folder, host):
            if testing and has_test:
                announce(training.model, dataset, cfg.TEST.SPLIT)
            host.run_epochs(training)
            model = training.model
            if testing and not has_test and model.cross_validated is not None:
                dataset = host.test_data(cfg, model)
                has_test = bool(dataset.test) and not dataset.trained_on
            results = Results(training=model.record | {"images": training.shots})
            if testing and has_test:
                evaluation = Evaluation(model, dataset, cfg)
                _make_way(evaluation, training.folder, overwrite)
                report = _report(evaluation, training=training) if reporting else None
                results = _scored(evaluation, training.folder, host, results, report=report)
            else:
                results = read_results(training.folder) or write_results(training.folder, results)
        if staged:
            replace_run(folder)
    return training.model, Results(results, folder=os.fspath(folder))


def test(
    model: Scoring,
    cfg: Config,
    host: Host = OUR_RUNNER,
    *,
    protocol: dict[str, Any] | None = None,
    in_subfolder: bool = False,
    reporting: bool = False,
    curve: LearningCurve | None = None,
) -> Results:
    """Scores a model on the images that `cfg` names, or finds that done.

    `reporting` writes a report too, which shows the `curve` from the model's training.
    """
    if not protocol:  # in a sweep, the training has just said it
        _name_the_device(cfg)
    require_apart(cfg)
    dataset = host.test_data(cfg, model)
    require_apart(cfg, dataset)
    evaluation, folder = Evaluation(model, dataset, cfg), Path(cfg.OUTPUT_DIR)
    if in_subfolder:
        folder /= f"{dataset.name}-{digest(evaluation.identity)[:8]}"
    _require_ours(folder, SCORE_FILES, host, reporting)
    with locked(folder):
        evaluation.stored_in(folder)  # another evaluation's log is not added to
        untested = read_results(folder)  # a run's own record also lists its training images
        more = {"training": untested.training} if untested else {}
        with _logging_in(folder, host):
            announce(model, evaluation.dataset, cfg.TEST.SPLIT)
            _warn(evaluation.dataset.notes)
            report = _report(evaluation, curve=curve) if reporting else None
            results = _scored(evaluation, folder, host, more, protocol, report)
    return Results(results, folder=os.fspath(folder))


def _choose_folder(training: Training, overwrite: bool) -> bool:
    """Whether the run is to be made in STAGING, because it will replace the folder's own."""
    folder = training.folder
    other = other_run_in(folder, training.model)
    if other and not overwrite:
        raise IdaplError(f"{other} {_OR_OVERWRITE}")
    staging = folder / STAGING
    if overwrite and staging.exists() and (not other or other_run_in(staging, training.model)):
        shutil.rmtree(staging)  # what is left of an earlier attempt
    if other:
        staging.mkdir(exist_ok=True)
        training.folder = staging
    return bool(other)


def _make_way(evaluation: Evaluation, folder: Path, overwrite: bool) -> None:
    """The folder holds this training, but it may have been tested on other images."""
    try:
        evaluation.stored_in(folder)
    except IdaplError as error:
        if not overwrite:
            raise IdaplError(f"{error} {_OR_OVERWRITE}") from None
        remove_results(folder)


def _report(evaluation: Evaluation, **origin: Any) -> "Report":
    from idapl.engine.report.writing import Report  # predicting and sweeps do without it

    return Report(evaluation, **origin)


def _scored(
    evaluation: Evaluation,
    folder: Path,
    host: Host,
    more: dict[str, Any],
    protocol: dict[str, Any] | None = None,
    report: "Report | None" = None,
) -> Results:
    results = stored = evaluation.stored_in(folder)
    if not results:
        scores = host.score(evaluation) | more | (report.more_results() if report else {})
        results = write_results(folder, Results(scores), protocol)
    logger.info(results.summary())
    if report and not (stored and has_report(folder, report.heading)):
        report.write(folder, results)
    return results


def _require_ours(folder: Path, names: Sequence[str], host: Host, reporting: bool) -> None:
    require_ours(folder, [name for name in names if name != LOG_FILE or not host.keeps_log])
    if reporting:
        require_ours(folder, REPORT_FILES)


@contextlib.contextmanager
def _logging_in(folder: Path, host: Host) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings_shown())
        stack.enter_context(one_bar())
        if not host.keeps_log:
            stack.enter_context(logging_to(LogFile(folder / LOG_FILE, LOG_HEADING), logging.DEBUG))
        yield


def _name_the_device(cfg: Config) -> None:
    line, in_order = device_line(cfg)
    with warnings_shown():
        logger.log(logging.INFO if in_order else logging.WARNING, line)


def _warn(notes: Sequence[str]) -> None:
    with warnings_shown():
        for note in notes:
            logger.warning(note)
