"""A Dassl trainer whose every hook forwards to our training object."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dassl.engine import TrainerX
from torch import Tensor

from idapl.config.tree import flatten
from idapl.engine.configuration import configure
from idapl.engine.evaluation.evaluation import Evaluation, summary, write_results
from idapl.engine.models.model import Model
from idapl.engine.models.opening import open_for_testing
from idapl.engine.run_folder import locked
from idapl.engine.training.loop import Training
from idapl.plugin.adjustments import continue_first_log
from idapl.plugin.translation import load_dataset, translate_config
from idapl.support.logs import Console, logging_to


class PluginTrainer(TrainerX):
    def check_cfg(self, cfg: Any) -> None:
        self.settings = translate_config(cfg)
        self.trained: Model | None = None
        continue_first_log()

    def build_data_loader(self) -> None:
        """Only the item lists are taken: images go through our stored features."""
        with logging_to(Console(), logging.DEBUG):
            source, self.dataset = load_dataset(self.cfg, self.settings.SEED)
        self.num_classes, self.lab2cname = source.num_classes, source.lab2cname

    def build_model(self) -> None:
        """Waits for `train` or `load_model`, since evaluating needs no descriptions."""

    def train(self) -> None:
        with self._working():
            super().train()
        if not self.cfg.TEST.NO_TEST:
            self.test()

    def before_train(self) -> None:
        self.training = Training(self.settings, self.dataset)
        self.training.start()
        self.start_epoch, self.max_epoch = self.training.epoch, self.training.epochs
        self.register_model("prompt_learner", self.training.model.method)

    def run_epoch(self) -> None:
        self.training.run_epoch()

    def after_epoch(self) -> None:
        """`run_epoch` has validated and saved already."""

    def after_train(self) -> None:
        self.trained = self.training.finish()

    def load_model(self, directory: str, epoch: int | None = None) -> None:
        self.trained = open_for_testing(self.settings, self.dataset, directory, epoch)

    def model_inference(self, input: Tensor) -> Tensor:
        return self._model().pixel_scorer(self.dataset.classes)(input)

    def test(self, split: str | None = None) -> float:
        """The checkout's evaluator sees every batch and prints its own block."""
        cfg = configure(flatten(self.settings), {"TEST.SPLIT": split or self.cfg.TEST.SPLIT})
        with self._working() as folder:
            evaluation = Evaluation(self._model(), self.dataset, cfg)
            main = cfg.TEST.SPLIT == self.cfg.TEST.SPLIT
            if not (main and (results := evaluation.stored_in(folder))):
                self.evaluator.reset()
                results = evaluation.run(self.evaluator.process)
                self.evaluator.evaluate()
                if main:
                    write_results(folder, results)
        print(summary(results))
        return results["accuracy"]

    def _model(self) -> Model:
        return self.trained or open_for_testing(self.settings, self.dataset, "", None)

    @contextlib.contextmanager
    def _working(self) -> Iterator[Path]:
        """Dassl copies standard output to log.txt by itself."""
        with locked(folder := Path(self.output_dir)), logging_to(Console(), logging.DEBUG):
            yield folder
