"""The one training loop. A host calls `start`, `run_epoch` until it is done, and `finish`."""

import contextlib
import logging
import math
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idapl.config.tree import Config, flatten, nest
from idapl.data.dataset import Dataset
from idapl.engine.device import PeakMemory, device_of
from idapl.engine.evaluation.fairness import for_choosing
from idapl.engine.evaluation.scoring import evaluate
from idapl.engine.models.cross_validated import CrossValidated
from idapl.engine.models.model import Model
from idapl.engine.models.opening import find_model, open_model
from idapl.engine.models.saving import (
    MODEL_FILE,
    load_model,
    portable_settings,
    save_model,
)
from idapl.engine.models.state import load_learned, make_room, seeded
from idapl.engine.run_folder import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    CONFIG_HEADING,
)
from idapl.engine.settings.inputs import backbone
from idapl.engine.settings.testing import OF_THE_MACHINE, file_keys
from idapl.engine.training.checkpoint import read_checkpoint, write_checkpoint
from idapl.engine.training.curves import Curves, extend, for_the_record
from idapl.engine.training.decisions import fitted_thresholds
from idapl.engine.training.feed import CaptionFeed, Feed, ImageFeed, derived_seed
from idapl.engine.training.forecast import forecast
from idapl.engine.training.identity import require_same_run
from idapl.engine.training.optimisation import Schedule, planned
from idapl.engine.training.preparation import as_trained
from idapl.engine.training.provenance import shot_list, training_record
from idapl.engine.training.stepping import Stepper
from idapl.errors import IdaplError
from idapl.methods.method import Losses, Method
from idapl.support.files import write_atomically
from idapl.support.progress import Progress, plan

logger = logging.getLogger(__name__)
_ADVICE = "Lower OPTIM.LR, or set MODEL.PRECISION fp32."


class Training:
    """Building it checks the settings and the data, and writes nothing."""

    def __init__(self, cfg: Config, dataset: Dataset) -> None:
        self.cfg, self.folder = cfg, Path(cfg.OUTPUT_DIR)
        self.memory = PeakMemory(device_of(cfg))
        whole, dataset = dataset, as_trained(dataset, cfg, backbone(cfg))
        self.dataset = dataset
        self.model = model = Model(cfg, list(dataset.classes))
        self.method = method = model.method
        if source := cfg.MODEL.INIT_WEIGHTS:
            self._take_initial_weights(Path(source))
        self.feed: Feed = (CaptionFeed if dataset.captions else ImageFeed)(cfg, method, dataset)
        self.shots = shot_list(dataset, self.feed)
        model.record = self.record = training_record(model, dataset, self.feed)
        if method.learns(method.settings) or dataset.test:  # else all images remain a fair test
            model.trained_on = {start: place for place, start in enumerate(self.shots)}
        self.schedule = Schedule(cfg.OPTIM, 0, self.feed.steps)
        if method.takes_steps(method.settings):
            sizes = len(self.feed.targets), len(method.classes)
            self.schedule = planned(cfg, self.feed.steps, *sizes)
            # A method that weighs its epochs must know how many a count of steps comes to.
            method.settings = {**method.settings, "OPTIM.MAX_EPOCH": self.schedule.epochs}
        self.epochs = self.schedule.epochs
        self.epoch = 0  # epochs done
        self.curves: Curves = {}
        self.choosing = cfg.TEST.FINAL_MODEL == "best_val"
        # Images that only draw a curve are kept from the method, and so out of the run's identity.
        self.validation = dataset
        if cfg.TRAIN.VAL_FREQ and self.epochs and not self.choosing:
            self.validation = for_choosing(whole)
            if not self.validation.val:
                raise IdaplError(
                    f"TRAIN.VAL_FREQ needs val images, and {dataset.name} has none other than its "
                    "training and test images."
                )
        self.best: dict[str, Any] = {}  # under best_val: the epoch, its score and its tensors
        self.finished = False
        self.earlier = {"seconds": 0.0, "encoding_seconds": 0.0}  # before it was interrupted

    def start(self) -> None:
        """Starts afresh, resumes, or finds the run finished. The folder must hold no other."""
        if (self.folder / MODEL_FILE).exists():
            self._find_finished()
            return
        self.began = time.monotonic()
        checkpoint = Path(self.cfg.RESUME or self.folder) / CHECKPOINT_FILE
        if checkpoint.exists():
            self._resume(checkpoint)
        elif self.cfg.RESUME:
            raise IdaplError(f"Nothing to resume: {checkpoint} does not exist.")
        else:
            self._begin()
        steps = self.schedule.steps - self.schedule.steps_before(self.epoch)
        plan(steps, "step")
        self.feed.announce(stepping=steps > 0, fitting=type(self.method).fit is not Method.fit)
        if self.epoch < self.epochs:
            self._announce_duration(steps)
            self.feed.prepare()
        self.bar = Progress("Training", steps, "step")

    def step(self, inputs: Any, targets: Tensor) -> Losses:
        """One update."""
        return self.stepper.step(inputs, targets)

    def run_epoch(self) -> None:
        """Trains for one epoch, validates if asked to, and writes the checkpoint."""
        rates = self.schedule.rates(self.epoch)
        taken, printed = [], 0  # each step's losses stay on the device until they are printed
        self.method.train()
        with self._seeded(self.epoch):
            steps = zip(self.feed.epoch(self.epoch), rates, strict=False)  # rates may end sooner
            for number, (batch, rate) in enumerate(steps, start=1):
                self.stepper.set_rate(rate)
                losses = self.step(*batch)
                taken.append(torch.stack(list(losses.values())))
                self.bar.update()
                if number % self.cfg.TRAIN.PRINT_FREQ == 0 or number == len(rates):
                    means = torch.stack(taken[printed:]).mean(0).tolist()
                    self._report(number, dict(zip(losses, means, strict=True)), rate)
                    printed = number
            self.method.eval()
            self.epoch += 1
            means = torch.stack(taken).mean(0).tolist()
            extend(self.curves, "losses", self.epoch, dict(zip(losses, means, strict=True)))
            self._end_epoch()

    def finish(self) -> Model:
        """Saves the model, and returns it."""
        if self.finished:
            return self.model
        self.bar.close()
        if self.epochs:
            del self.stepper  # a recorded step holds on to its activations' memory
        else:
            self._fit()
        if self.best:
            logger.info(f"Keeping epoch {self.best['epoch']}, the best on the validation images")
            self.method.load_state_dict(self.best["state"])
        logger.debug("Finish training\nFinished training")  # CoOp's and MaPLe's parsers differ
        self._save(MODEL_FILE, self.best.get("epoch", self.epoch))
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        self.finished = True
        return self.model

    def _take_initial_weights(self, source: Path) -> None:
        initial = open_model(find_model(source), self.cfg, self.dataset)
        if [c.identity for c in initial.classes] != [c.identity for c in self.model.classes]:
            raise IdaplError(f"MODEL.INIT_WEIGHTS: {source} was trained on other classes.")
        load_learned(self.method, initial.method.learned(), source)

    def _find_finished(self) -> None:
        free = OF_THE_MACHINE | file_keys(self.cfg.TRAINER.NAME)
        saved = load_model(self.folder, {k: v for k, v in flatten(self.cfg).items() if k in free})
        assert isinstance(saved, Model)
        self.model, self.epoch, self.finished = saved, self.epochs, True
        logger.info(f"{self.folder} is trained already.")
        validated = "validation" in saved.record.get("curves", {})
        if self.cfg.TRAIN.VAL_FREQ and self.epochs and not validated:
            logger.warning("It has no validation curve. For one, train in another folder.")

    def _begin(self) -> None:
        record, views = self.record, self.record["views"]
        fresh = ", a fresh view every epoch" if self.epochs else ""
        seen = {None: "", 0: fresh}.get(views, f", {views} stored views")
        logger.debug(self._write_settings())
        logger.info(
            f"{record['method']} on {record['dataset']}: {len(self.method.classes)} classes, "
            f"{record['examples']:,} examples{seen}, seed {record['seed']}; "
            f"{record['backbone']} in {self.model.clip.precision}"
        )
        if "normalize" not in self.cfg.INPUT.TRANSFORMS:
            logger.warning('INPUT.TRANSFORMS lacks "normalize", without which CLIP works poorly.')
        with self._seeded("before training"):
            self.method.before_training(self.feed)
        if self.epochs:
            self.stepper = Stepper(self.method, self.cfg.OPTIM)

    def _write_settings(self) -> str:
        settings = nest(portable_settings(self.model)).dump()
        write_atomically(self.folder / CONFIG_FILE, CONFIG_HEADING + settings)
        return settings

    def _resume(self, path: Path) -> None:
        state = read_checkpoint(path, self.model.clip.device)
        require_same_run(path.parent, state, self.record["identity"])
        self._write_settings()  # RESUME may name another folder
        make_room(self.method, state["method"])
        self.method.load_state_dict(state["method"])
        self.stepper = Stepper(self.method, self.cfg.OPTIM)
        self.stepper.load_state_dict(state)
        self.epoch, self.best = state["epoch"], state["best"]
        self.curves = state.get("curves", {})
        self.earlier = {key: state.get(key, 0.0) for key in self.earlier}
        logger.info(f"Resuming after epoch {self.epoch}")

    def _announce_duration(self, steps: int) -> None:
        if self.model.clip.device.type != "cpu" or not isinstance(self.feed, ImageFeed):
            return
        epochs = range(self.epoch, self.epochs)
        before = self._snapshot()
        self.method.train()  # dropout takes time too, and a batch norm's statistics move
        with self._seeded("forecast"):
            if line := forecast(self.feed, epochs, steps, self.stepper.differentiate):
                logger.info(line)
        self.method.eval().load_state_dict(before)

    def _snapshot(self) -> dict[str, Tensor]:
        return {key: tensor.clone() for key, tensor in self.method.state_dict().items()}

    def _report(self, number: int, losses: dict[str, float], rate: float) -> None:
        terms = " ".join(f"{name} {value:.4f}" for name, value in losses.items())
        where = f"epoch [{self.epoch + 1}/{self.epochs}] batch [{number}/{self.feed.steps}]"
        logger.debug(f"{where} loss {sum(losses.values()):.4f} ({terms}) lr {rate:.4e}")
        if not math.isfinite(sum(losses.values())):
            raise IdaplError(f"The loss is not finite at {where} ({terms}). {_ADVICE}")

    def _end_epoch(self) -> None:
        if not all(tensor.isfinite().all() for tensor in self.method.parameters()):
            raise IdaplError(f"The prompts are not finite after epoch {self.epoch}. {_ADVICE}")
        self.method.after_epoch(self.epoch)
        if self.epoch == self.epochs:
            self.method.after_training()
        last, train = self.epoch == self.epochs, self.cfg.TRAIN
        keeping = train.CHECKPOINT_FREQ and self.epoch % train.CHECKPOINT_FREQ == 0
        validating = self.choosing or (
            train.VAL_FREQ and (last or self.epoch % train.VAL_FREQ == 0)
        )
        if validating or keeping or last:
            self._fit()
        if validating:
            self._validate()
        if keeping:
            self._save(f"model-epoch{self.epoch}.safetensors", self.epoch)
        state = {"identity": self.record["identity"], "epoch": self.epoch, "best": self.best}
        state |= {"method": self.method.state_dict(), **self.stepper.state_dict(), **self._times()}
        write_checkpoint(self.folder / CHECKPOINT_FILE, state | {"curves": self.curves})

    def _validate(self) -> None:
        results = evaluate(self.model, self.validation, "val")
        score = results[results.metric]
        logger.debug(f"epoch [{self.epoch}/{self.epochs}] validation {results.metric} {score:.2f}")
        extend(self.curves, "validation", self.epoch, {results.metric: score})
        if self.choosing and score > self.best.get("score", -1):
            self.best = {"epoch": self.epoch, "score": score, "state": self._snapshot()}

    def _fit(self) -> None:
        with self._seeded("fit"), torch.no_grad():
            self.method.fit(self.feed)

    @torch.no_grad()
    def _save(self, name: str, epoch: int) -> None:
        held_out = self.method.cross_validated
        if self.dataset.multi_label:
            self.model.thresholds = fitted_thresholds(self.model, self.feed)
        if held_out is not None and len(self.shots) == len(held_out):  # a place for each digest
            feed = self.feed
            self.model.cross_validated = CrossValidated.of(held_out, feed.targets, feed.groups)
        learned = self.method.learned()
        trained = (p for k, p in self.method.named_parameters() if p.requires_grad and k in learned)
        self.record["parameters"] = sum(parameter.numel() for parameter in trained)
        self.record |= {"epoch": epoch, **self._times(), "peak_memory_mib": self.memory.mib()}
        if self.curves:
            self.record["curves"] = for_the_record(self.curves)
        save_model(self.model, self.folder / name)

    def _times(self) -> dict[str, float]:
        """Apart, because whichever run comes first encodes the images for all the others."""
        spent = time.monotonic() - self.began
        return {
            "seconds": self.earlier["seconds"] + spent - self.feed.seconds,
            "encoding_seconds": self.earlier["encoding_seconds"] + self.feed.seconds,
        }

    def _seeded(self, purpose: object) -> contextlib.AbstractContextManager[None]:
        """So a method's random draws, such as dropout's, are the same after resuming."""
        return seeded(derived_seed(self.cfg.SEED, ["draws", purpose]), self.model.clip.device)
