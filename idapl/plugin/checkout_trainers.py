"""A checkout's own trainer, scored on the images that ours are, with its results on record."""

import inspect
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from dassl.config import get_cfg_default
from dassl.engine import TRAINER_REGISTRY
from torch import Tensor

from idapl.backbone.names import without_directories
from idapl.config.defaults import INCIDENTAL, SHARED, USUAL_RECIPE
from idapl.config.tree import Config, flatten
from idapl.engine.device import PeakMemory, device_line, device_of
from idapl.engine.evaluation import metrics
from idapl.engine.evaluation.baseline import zero_shot_score
from idapl.engine.evaluation.evaluation import (
    described_test,
    test_identity,
    write_results,
)
from idapl.engine.evaluation.results import Results
from idapl.engine.run_folder import RESULTS_FILE, read_results, require_ours, require_same
from idapl.engine.settings.effects import why_ignored
from idapl.engine.settings.inputs import backbone
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import without_folders
from idapl.engine.training.provenance import environment
from idapl.errors import IdaplError
from idapl.methods.frozen.zeroshot import ZeroshotCLIP
from idapl.methods.registry import all_settings, methods
from idapl.plugin.adjustments import our_log_shown, stay_in_fp32_on_the_cpu
from idapl.plugin.checkout_weights import lend_weights
from idapl.plugin.command_line import flags, typed_settings
from idapl.plugin.data import load_dataset
from idapl.support.files import digest
from idapl.support.tensors import tensor_digests

HOST = "checkout"
# Keys that no trainer of a checkout reads. This is imported before they are added to Dassl's.
_OURS_ALONE = SHARED.keys() - flatten(get_cfg_default()).keys()
_OURS_ALONE -= {"TEST.EVERY", "DATASET.SUBSAMPLE_CLASSES"}  # we apply these to its data
_PER_RUN = {"TRAINER.NAME", "SEED", "DATASET.NUM_SHOTS", "DATASET.SUBSAMPLE_CLASSES"}


class CheckoutRun:
    """Wraps the trainer's `train` and `test`, and leaves its mathematics alone."""

    def __init__(self, theirs: Any) -> None:
        self.theirs, self.folder, self.options = theirs, Path(theirs.OUTPUT_DIR), flags()
        self.flat, self.typed = flatten(theirs), typed_settings(theirs)
        self.cfg = self._as_ours(ZeroshotCLIP.__name__)
        self._refuse_idle_settings()
        require_ours(self.folder, [RESULTS_FILE])
        self.stored = read_results(self.folder)
        if self.stored and self.stored.training.get("host") != HOST:
            raise IdaplError(f"{self.folder} holds a run of idapl's own {theirs.TRAINER.NAME}.")
        print(device_line(self.cfg)[0])
        self.device = device_of(self.cfg)
        self.memory = PeakMemory(self.device)
        self.lent = lend_weights(theirs.MODEL.BACKBONE.NAME)
        with our_log_shown():
            self.source, self.dataset = load_dataset(theirs, self.cfg.SEED)
        self.record = self._record()

    def trainer(self, build: Callable[[Any], Any]) -> Any:
        """Builds the checkout's trainer on the data that ours would get."""
        for part in ("val", "test"):
            kept = {sample.path for sample in getattr(self.dataset, part)}
            if items := getattr(self.source, part):
                setattr(self.source, f"_{part}", [i for i in items if Path(i.impath) in kept])
        if self.device == "cpu":
            stay_in_fp32_on_the_cpu()
        with mock.patch("dassl.data.data_manager.build_dataset", return_value=self.source):
            self.built = trainer = build(self.theirs)
        if self.options.eval_only and not self.options.model_dir and trainer.get_model_names():
            raise IdaplError(
                f"Evaluating {self.record['method']} needs its weights: give --model-dir."
            )
        self.their_train, self.their_test = trainer.train, trainer.test
        trainer.train, trainer.test = self._train, self._test
        return trainer

    def _train(self) -> None:
        """Dassl resumes from whatever the folder holds, so that must be this run."""
        if self.stored:
            require_same(self.folder, self.stored.training["identity"], self.record["identity"])
        if self.stored and "identity" in self.stored:  # its new scores would replace the old
            tested = test_identity(self.dataset, self.cfg, self.dataset.classes)
            require_same(self.folder, {key: self.stored["identity"][key] for key in tested}, tested)
        if self.stored and "seconds" in self.stored.training:
            self.record = self.stored.training
        else:
            write_results(self.folder, Results(training=self.record))
        self.began = time.monotonic()
        self.their_train()
        if self.theirs.TEST.NO_TEST:
            self._close_record()
            write_results(self.folder, Results(training=self.record))

    def _test(self, split: str | None = None) -> Any:
        if split:  # validation in the course of training
            return self.their_test(split)
        if not self.options.eval_only:
            self._close_record()
        identity = {"model": digest(tensor_digests(self._learned()))}
        identity |= test_identity(self.dataset, self.cfg, self.dataset.classes)
        if self.stored and self.options.eval_only:
            require_same(self.folder, self.stored.get("identity", {"origin": ""}), identity)
        batches, process = [], self.built.evaluator.process

        def watched(scores: Tensor, labels: Tensor, *more: Any) -> Any:
            batches.append((scores.argmax(1).cpu(), labels.cpu()))
            return process(scores, labels, *more)

        with mock.patch.object(self.built.evaluator, "process", watched):
            score = self.their_test()
        predicted, truth = map(torch.cat, zip(*batches, strict=True))
        names = [category.name for category in self.dataset.classes]
        about = described_test(self.dataset, self.cfg) | {"environment": self._environment()}
        results = Results(metrics.classification(predicted, truth, names), evaluation=about)
        if self.lent:
            split = self.cfg.TEST.SPLIT
            results["zero_shot"] = zero_shot_score(
                self.cfg, self.dataset, split, self.dataset.classes
            )
        results |= {"training": self.record, "identity": identity}
        print(write_results(self.folder, results).summary())
        return score

    def _as_ours(self, method: str) -> Config:
        """The settings that we can make sense of, under one of our methods."""
        keys = SHARED.keys() | methods()[method].declared_settings.keys()
        kept = (
            "TRAINER.",
            "TEST.SPLIT",
            "TEST.EVERY",
            "DATASET.",
            "SEED",
            "USE_CUDA",
            "MODEL.BACK",
        )
        settings = {key: self.flat[key] for key in keys & self.flat.keys() if key.startswith(kept)}
        return configure(settings, {"TRAINER.NAME": method})

    def _refuse_idle_settings(self) -> None:
        name = self.theirs.TRAINER.NAME
        for key in _OURS_ALONE:
            if self.flat[key] != SHARED[key].default:
                raise IdaplError(f"The checkout's own {name} does not read {key}.")
        ours = {key for method in methods().values() for key in method.declared_settings}
        trainers = Path(inspect.getfile(TRAINER_REGISTRY.get(name))).parent.glob("*.py")
        code = b"".join(path.read_bytes() for path in trainers)
        for key in self.typed.keys() & ours:
            if name in methods() and (
                why := why_ignored(self._as_ours(name), key, self.typed[key])
            ):
                raise IdaplError(why)
            if key.rpartition(".")[2].encode() not in code:
                raise IdaplError(f"The checkout's own {name} does not read {key}.")

    def _record(self) -> dict[str, Any]:
        """Under --eval-only, that of the run in --model-dir, if it has one."""
        trained = read_results(Path(self.options.model_dir)) if self.options.model_dir else None
        if trained and trained.training.get("host") == HOST:
            return trained.training
        name, node = self.theirs.TRAINER.NAME, self.theirs.DATASET
        ignored = INCIDENTAL | _OURS_ALONE
        settings = {key: value for key, value in self.flat.items() if key not in ignored}
        changes = {k: v for k, v in self.typed.items() if k in settings and k not in _PER_RUN}
        recipe = Path(self.options.config_file or "").stem
        if name not in methods() or recipe != methods()[name].recipe_files.get("images"):
            changes["recipe"] = recipe
        if (weights := self.theirs.MODEL.BACKBONE.NAME) != USUAL_RECIPE["MODEL.BACKBONE.NAME"]:
            changes["MODEL.BACKBONE.NAME"] = weights
        # Which of our methods are installed must not matter.
        ours = all_settings()
        identity = {
            k: v
            for k, v in settings.items()
            if k in SHARED or k not in ours or k.startswith(f"TRAINER.{name.upper()}.")
        }
        identity["weights"] = backbone(self.cfg).fingerprint if self.lent else weights
        record = {
            "method": name,
            "host": HOST,
            "backbone": without_directories(weights),
            "dataset": self.dataset.name,
            "official_split": self.dataset.official,
            "seed": self.cfg.SEED,
            "shots": node.NUM_SHOTS,
            "changes": without_folders(changes),
            "identity": identity,
        }
        if not self.options.eval_only:
            record |= {"classes": self.cfg.DATASET.SUBSAMPLE_CLASSES, "views": 0}
            record |= {"examples": len(self.dataset.train)}
        return json.loads(json.dumps(record))

    def _close_record(self) -> None:
        """Its loaders decode and encode within each step, so all of its time is training."""
        if "seconds" not in self.record:
            self.record |= {
                "parameters": sum(tensor.numel() for tensor in self._learned().values()),
                "seconds": time.monotonic() - self.began,
                "encoding_seconds": 0.0,
                "peak_memory_mib": self.memory.mib(),
                "environment": self._environment(),
            }

    def _learned(self) -> dict[str, Tensor]:
        return {
            f"{name}.{key}": parameter
            for name in self.built.get_model_names()
            for key, parameter in self.built._models[name].named_parameters()
            if parameter.requires_grad
        }

    def _environment(self) -> dict[str, Any]:
        node = f"TRAINER.{self.theirs.TRAINER.NAME.upper()}"
        full = self.device == "cpu" or self.flat.get(f"{node}.PREC") == "fp32"
        return environment(self.device, "fp32" if full else "fp16")
