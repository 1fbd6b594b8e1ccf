"""Runs a protocol's jobs: in turn, or on Ray with one device each."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from idapl.config.tree import Config, flatten
from idapl.data.benchmarks.cards import find_card
from idapl.data.benchmarks.downloads import missing, missing_file
from idapl.engine import runs
from idapl.engine.device import settled_precision
from idapl.engine.models.ensemble import fit_ensemble
from idapl.engine.models.saving import Scoring, load_model
from idapl.engine.settings.merging import configure
from idapl.engine.settings.testing import OF_THE_MACHINE, file_keys
from idapl.errors import IdaplError
from idapl.experiments.planning import Cell, Job
from idapl.methods import outside
from idapl.methods.registry import method_named
from idapl.support.files import cache_folder
from idapl.support.store.upkeep import LIMIT_VARIABLE

logger = logging.getLogger(__name__)


class _OnOwnSource(runs.Host):
    keeps_test_part = True  # so a row that learned from captions meets the others' test images


def run_job(job: Job) -> list[str]:
    """Returns what failed. One cell's failure stops no other."""
    trained: set[str] = set()
    failures = []
    for cell in job:
        try:
            _run_cell(cell, trained)
        except Exception as error:
            cause = str(error) if isinstance(error, IdaplError) else repr(error)
            failures.append(f"{cell.test['OUTPUT_DIR']}: {cause}")
            logger.error(f"Failed: {failures[-1]}", exc_info=not isinstance(error, IdaplError))
    return failures


def _run_cell(cell: Cell, trained: set[str]) -> None:
    members: list[Any] = []
    for stage in cell.stages:
        cfg = configure(stage.settings)
        if stage.folder not in trained:
            runs.train(cfg, testing=False)
            trained.add(stage.folder)
        machine = {k: stage.settings[k] for k in OF_THE_MACHINE | file_keys(cfg.TRAINER.NAME)}
        machine["MODEL.PRECISION"] = settled_precision(cfg)
        members.append(load_model(Path(stage.folder), {**machine, **stage.scoring}))
    model: Scoring = members[-1]
    if cell.weight is not None:
        dataset = runs.OUR_RUNNER.training_data(cfg)
        model = fit_ensemble(members[-1], members[0], cell.weight, dataset)
    host = _OnOwnSource() if cell.test["DATASET.NAME"] == cfg.DATASET.NAME else runs.OUR_RUNNER
    runs.test(model, configure(stage.settings, cell.test), host, protocol=cell.label)


def run_in_turn(jobs: Sequence[Job]) -> list[str]:
    """Runs the jobs in this process, and returns what failed."""
    failures = []
    for number, job in enumerate(jobs, start=1):
        logger.info(f"\nRun {number} of {len(jobs)}: {describe(job)}")
        failures += run_job(job)
    return failures


def run_on_ray(jobs: Sequence[Job], address: str | None) -> list[str]:
    """Ray repeats the job of a worker that dies, and the job resumes from its last epoch."""
    try:
        import ray
    except ImportError:
        raise IdaplError('Ray is not installed. In the checkout: pip install ".[ray]"') from None
    # Workers start in other folders, and need the same store and the same outside methods.
    shared = {outside.VARIABLE: ",".join(outside.listed_plugins())}
    if os.getenv("IDAPL_CACHE"):
        shared["IDAPL_CACHE"] = str(cache_folder().resolve())
    if limit := os.getenv(LIMIT_VARIABLE):
        shared[LIMIT_VARIABLE] = limit
    options: dict[str, Any] = {"address": address, "runtime_env": {"env_vars": shared}}
    if not address:  # without "local", Ray would join whichever cluster it last knew of
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        options |= {"address": "local", "include_dashboard": False}
    try:
        context = ray.init(**options)
    except ConnectionError as error:
        raise IdaplError(f"No Ray cluster answers at {address}: {error}") from None
    with context:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if any("GPU" in node for node in nodes):
            device: dict[str, Any] = {"num_gpus": 1}
        else:  # a machine's processor is one device
            device = {"num_cpus": min((int(n["CPU"]) for n in nodes if "CPU" in n), default=1)}
        remote = ray.remote(max_retries=3, **device)(run_job)
        pending = {remote.remote(job): job for job in jobs}
        failures = []
        while pending:
            [done], _ = ray.wait(list(pending))
            job = pending.pop(done)
            try:
                failures += ray.get(done)
            except ray.exceptions.RayError as error:
                failures.append(f"{describe(job)}: {error}")
            logger.info(f"Run {len(jobs) - len(pending)} of {len(jobs)} ended: {describe(job)}")
        return failures


def describe(job: Job) -> str:
    """Its data set, row and seed."""
    label, seed = job[0].label, job[0].stages[0].settings["SEED"]
    return f"{label['dataset']}, {label['row']}, seed {seed}"


def missing_data(jobs: Sequence[Job]) -> list[Path]:
    """What the jobs would have to download, or be given."""
    absent: dict[Path, None] = {}
    for cell in (cell for job in jobs for cell in job):
        for stage in cell.stages:
            absent |= dict.fromkeys(_missing(configure(stage.settings), True))
        absent |= dict.fromkeys(_missing(configure(stage.settings, cell.test), False))
    return list(absent)


def _missing(cfg: Config, training: bool) -> Iterator[Path]:
    node = cfg.DATASET
    if not (card := find_card(node.NAME)):
        yield from [] if Path(node.NAME).exists() else [Path(node.NAME)]
        return
    described = method_named(cfg.TRAINER.NAME).reads_descriptions(flatten(cfg), training)
    captioned = node.TRAIN_ON == "captions"
    for download in card.downloads(with_train=training and not captioned):
        yield from missing(download, Path(node.ROOT))
    extras = {
        "DESCRIPTIONS": card.descriptions if described else None,
        "CAPTIONS": card.captions if captioned else None,
        "SYNONYMS": card.synonyms if captioned else None,
    }
    for key, extra in extras.items():
        if extra and not node[key]:
            yield from missing_file(extra, Path(node.ROOT))
