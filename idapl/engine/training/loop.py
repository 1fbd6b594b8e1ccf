"""The one training loop. A host calls `start`, `run_epoch` until it is done, and `finish`."""

import io
import itertools
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.amp import GradScaler

from idapl.config.tree import Config, flatten, nest
from idapl.data.dataset import Dataset
from idapl.data.descriptions import renamed
from idapl.data.sources import with_descriptions
from idapl.engine.evaluation.scoring import evaluate, headline, images_of
from idapl.engine.models.foreign import find_checkpoint
from idapl.engine.models.model import Model, build_method, load_learned
from idapl.engine.models.opening import open_model
from idapl.engine.models.saving import (
    MODEL_FILE,
    load_model,
    portable_settings,
    read_header,
    save_model,
)
from idapl.engine.models.thresholds import fit_relative_thresholds, fit_thresholds
from idapl.engine.run_folder import RESULTS_FILE, require_same
from idapl.engine.training.feed import CaptionFeed, ImageFeed
from idapl.engine.training.optimisation import build_optimizer, learning_rate
from idapl.engine.training.provenance import peak_memory_mib, run_identity, training_record
from idapl.engine.training.replay import Replayed
from idapl.errors import IdaplError
from idapl.methods.method import Losses, Method
from idapl.methods.registry import method_named
from idapl.support.files import read_json, write_atomically
from idapl.support.progress import progress

logger = logging.getLogger(__name__)
CHECKPOINT_FILE, CONFIG_FILE = "checkpoint.pt", "config.yaml"
_SIGNATURE = "# The settings of this idapl run.\n"


class Training:
    def __init__(self, cfg: Config, dataset: Dataset) -> None:
        """Checks the settings and the data; writes nothing."""
        self.cfg, self.folder = cfg, Path(cfg.OUTPUT_DIR)
        self.dataset = dataset = _as_trained(dataset, cfg)
        self.method = method = build_method(cfg, dataset.classes)
        if source := cfg.MODEL.INIT_WEIGHTS:
            initial = open_model(cfg, dataset, Path(source), strict=False)
            if [c.identity for c in initial.classes] != [c.identity for c in method.classes]:
                raise IdaplError(f"MODEL.INIT_WEIGHTS: {source} was trained on other classes.")
            load_learned(method, initial.method.learned(), Path(source))
        self.feed = (CaptionFeed if dataset.captions else ImageFeed)(cfg, method, dataset)
        parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self.epochs = cfg.OPTIM.MAX_EPOCH if parameters else 0
        if parameters:
            _check_trainable(dataset, cfg)
            self.optimizer = build_optimizer(parameters, cfg.OPTIM)
        half = method.clip.precision == "fp16"
        # From the usual 65,536 the scale would take several skipped steps to fall, of very few.
        self.scaler = GradScaler(method.clip.device.type, 256.0, enabled=half)
        self.differentiate: Callable[[Any, Tensor], Losses] = partial(
            _differentiate, method, self.scaler
        )
        if method.clip.device.type == "cuda" and method.fixed_shapes:
            self.differentiate = Replayed(self.differentiate)
        self.record = training_record(method, dataset, self.feed)
        self.record["identity"] = run_identity(method, dataset, self.feed)
        self.model = Model(method, self.record)
        self.epoch = 0  # epochs done
        self.best: dict[str, Any] = {}  # under best_val: the epoch, its score and its tensors
        self.finished = False
        self.began = time.monotonic()

    def start(self) -> None:
        """Starts afresh, resumes, or finds the run finished."""
        if (self.folder / MODEL_FILE).exists():
            self._require_same(read_header(self.folder / MODEL_FILE)["record"])
            saved = load_model(self.folder, flatten(self.cfg))
            assert isinstance(saved, Model)
            self.model = saved
            self.epoch, self.finished = self.epochs, True
            logger.info(f"{self.folder} is trained already.")
            return
        if (self.folder / RESULTS_FILE).exists():
            self._require_same(read_json(self.folder / RESULTS_FILE).get("training", {}))
        config = self.folder / CONFIG_FILE
        foreign = config.exists() and not config.read_bytes().startswith(_SIGNATURE.encode())
        if theirs := config if foreign else find_checkpoint(self.folder, None):
            raise IdaplError(f"{theirs} is another program's. Choose another output folder.")
        checkpoint = Path(self.cfg.RESUME or self.folder) / CHECKPOINT_FILE
        if checkpoint.exists():
            self._resume(checkpoint)
        elif self.cfg.RESUME:
            raise IdaplError(f"Nothing to resume: {checkpoint} does not exist.")
        else:
            self._begin()
        if self.epoch < self.epochs:
            self.feed.prepare()
        self.bar = progress("Training", self.epochs * self.feed.steps, "step")
        self.bar.update(self.epoch * self.feed.steps)

    def step(self, inputs: Any, targets: Tensor) -> Losses:
        losses = self.differentiate(inputs, targets)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses

    def run_epoch(self) -> None:
        rate = learning_rate(self.cfg.OPTIM, self.epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        recent = []  # stays on the device until it is printed
        for number, batch in enumerate(self.feed.epoch(self.epoch), start=1):
            losses = self.step(*batch)
            recent.append(torch.stack(list(losses.values())))
            self.bar.update()
            if number % self.cfg.TRAIN.PRINT_FREQ == 0 or number == self.feed.steps:
                means = torch.stack(recent).mean(0).tolist()
                self._report(number, dict(zip(losses, means, strict=True)), rate)
                recent.clear()
        self.epoch += 1
        self._end_epoch()

    def finish(self) -> Model:
        if self.finished:
            return self.model
        self.bar.close()
        del self.differentiate  # a recorded step holds on to its activations' memory
        if self.best:
            logger.info(f"Keeping epoch {self.best['epoch']}, the best on the validation images")
            self.method.load_state_dict(self.best["state"])
        logger.debug("Finish training\nFinished training")  # CoOp's and MaPLe's parsers differ
        self._save(MODEL_FILE, self.best.get("epoch", self.epoch))
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        self.finished = True
        return self.model

    def _begin(self) -> None:
        settings = nest(portable_settings(self.model)).dump()
        write_atomically(self.folder / CONFIG_FILE, _SIGNATURE + settings)
        logger.debug(settings)
        record, views = self.record, self.record["views"]
        seen = {None: "", 0: ", a fresh view every epoch"}.get(views, f", {views} stored views")
        logger.info(
            f"{record['method']} on {record['dataset']}: {len(self.method.classes)} classes, "
            f"{record['examples']:,} examples{seen}, {record['parameters']:,} parameters, seed "
            f"{record['seed']}; {record['backbone']} in {self.method.clip.precision}"
        )
        for note in self.dataset.notes:
            logger.warning(note)
        if "normalize" not in self.cfg.INPUT.TRANSFORMS:
            logger.warning('INPUT.TRANSFORMS lacks "normalize", without which CLIP works poorly.')
        self.method.before_training()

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
        validating, every = self.cfg.TEST.FINAL_MODEL == "best_val", self.cfg.TRAIN.CHECKPOINT_FREQ
        keeping = every and self.epoch % every == 0
        if validating or keeping or self.epoch == self.epochs:
            views = map(self.feed.in_order, range(min(self.feed.views or 4, self.epochs)))
            # Nothing is encoded unless the method reads it.
            self.method.calibrate(self.feed.in_order(), itertools.chain.from_iterable(views))
        if validating:
            name, score = headline(evaluate(self.model, self.dataset, "val"))
            logger.debug(f"epoch {self.epoch}: validation {name} {score:.2f}")
            if score > self.best.get("score", -1):
                state = {key: tensor.clone() for key, tensor in self.method.state_dict().items()}
                self.best = {"epoch": self.epoch, "score": score, "state": state}
        if keeping:
            self._save(f"model-epoch{self.epoch}.safetensors", self.epoch)
        self._checkpoint()

    @torch.no_grad()
    def _save(self, name: str, epoch: int) -> None:
        if self.dataset.multi_label and len(self.feed.targets):
            scorer = self.method.scorer([*self.method.classes, *self.model.yardstick])
            stride = math.ceil(len(self.feed.targets) / 100_000)  # bounds the memory
            pairs = [
                (scorer(x)[::stride].cpu(), y[::stride].cpu()) for x, y in self.feed.in_order()
            ]
            fit = fit_relative_thresholds if self.model.yardstick else fit_thresholds
            self.model.thresholds = fit(*map(torch.cat, zip(*pairs, strict=True)))
        self.record["epoch"], self.record["seconds"] = epoch, time.monotonic() - self.began
        self.record["peak_memory_mib"] = peak_memory_mib(self.method.clip.device)
        save_model(self.model, self.folder / name)

    def _checkpoint(self) -> None:
        state = {
            "identity": self.record["identity"],
            "epoch": self.epoch,
            "best": self.best,
            "seconds": time.monotonic() - self.began,
        }
        state |= {name: getattr(self, name).state_dict() for name in _STATEFUL}
        torch.save(state, content := io.BytesIO())
        write_atomically(self.folder / CHECKPOINT_FILE, content.getvalue())

    def _resume(self, path: Path) -> None:
        try:
            state = torch.load(path, map_location=self.method.clip.device, weights_only=True)
        except Exception:  # a damaged file can fail in any way
            raise IdaplError(f"{path} is damaged. Delete it to train from the start.") from None
        self._require_same(state)
        for name in _STATEFUL:
            getattr(self, name).load_state_dict(state[name])
        self.epoch, self.best = state["epoch"], state["best"]
        self.began -= state["seconds"]
        logger.info(f"Resuming after epoch {self.epoch}")

    def _require_same(self, stored: dict[str, Any]) -> None:
        require_same(self.folder, stored.get("identity", {"origin": ""}), self.record["identity"])


_STATEFUL = ("method", "optimizer", "scaler")
_ADVICE = "Lower OPTIM.LR, or set MODEL.PRECISION fp32."


def _differentiate(method: Method, scaler: GradScaler, inputs: Any, targets: Tensor) -> Losses:
    losses = method.losses(inputs, targets)
    method.zero_grad()
    scaler.scale(torch.stack(list(losses.values())).sum()).backward()
    return {name: loss.detach() for name, loss in losses.items()}


def _as_trained(dataset: Dataset, cfg: Config) -> Dataset:
    """The classes that have training images, with their descriptions and training names."""
    present = sorted({label for sample in dataset.train for label in sample.labels})
    if not dataset.multi_label and 0 < len(present) < len(dataset.classes):
        dataset = dataset.only(present)
    if method_named(cfg.TRAINER.NAME).reads_descriptions(cfg, training=True):
        dataset = with_descriptions(dataset, cfg)
        if not any(category.descriptions for category in dataset.classes):
            dataset = dataset.noting("No descriptions were given: training without that loss.")
    elif cfg.DATASET.DESCRIPTIONS:
        dataset = dataset.noting(f"With these settings, {cfg.TRAINER.NAME} reads no descriptions.")
    return renamed(dataset, cfg.DATASET.NAMES) if cfg.DATASET.NAMES else dataset


def _check_trainable(dataset: Dataset, cfg: Config) -> None:
    if not (dataset.train or dataset.captions):
        raise IdaplError(f"{dataset.name} has no training images; it serves evaluation only.")
    if len(dataset.classes) < 2:
        raise IdaplError(f"Training needs two classes or more; {dataset.name} has one.")
    if cfg.TEST.FINAL_MODEL == "best_val" and set(images_of(dataset, "val")) & set(dataset.test):
        raise IdaplError(f"best_val would choose on the test images of {dataset.name}.")
