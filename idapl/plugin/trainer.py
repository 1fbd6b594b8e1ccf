"""A Dassl trainer whose every hook forwards to the engine."""

from typing import Any

from dassl.engine import TrainerX
from torch import Tensor

from idapl.config.tree import Config, flatten
from idapl.data.dataset import Dataset
from idapl.engine import runs
from idapl.engine.evaluation.evaluation import Evaluation
from idapl.engine.evaluation.results import Results
from idapl.engine.models.model import Model
from idapl.engine.models.opening import open_for_testing
from idapl.engine.models.saving import Scoring
from idapl.engine.settings.merging import configure
from idapl.engine.training.loop import Training
from idapl.errors import IdaplError
from idapl.plugin.adjustments import continue_first_log, our_log_shown
from idapl.plugin.data import load_dataset
from idapl.plugin.translation import translate_config
from idapl.support.arguments import as_path


class PluginTrainer(TrainerX):
    """Takes the checkout's configuration, item lists and evaluator, and nothing else."""

    def check_cfg(self, cfg: Any) -> None:
        self.request = translate_config(cfg)
        self.settings = self.request.lenient_config()  # a saved model may yet bring its own
        self.trained: Model | None = None
        self.host = _Dassl(self)
        continue_first_log()

    def build_data_loader(self) -> None:
        """Only the item lists are taken: images go through our stored features."""
        with our_log_shown():
            source, self.dataset = load_dataset(self.cfg, self.settings.SEED)
        self.num_classes, self.lab2cname = source.num_classes, source.lab2cname

    def build_model(self) -> None:
        """Waits for `train` or `load_model`, since evaluating needs no descriptions."""

    def train(self) -> None:
        cfg = self.request.config()
        with our_log_shown():
            self.trained, _ = runs.train(cfg, self.host, self.request.notes(cfg))

    def before_train(self) -> None:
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
        source = as_path(directory, "--model-dir") if directory else None
        model, self.settings = open_for_testing(self.request, source, epoch, self.host.test_data)
        if not isinstance(model, Model):
            raise IdaplError(f"{directory} is an ensemble, which Dassl's evaluator cannot score.")
        self.trained = model

    def model_inference(self, input: Tensor) -> Tensor:
        return self._model().pixel_scorer(self.dataset.classes)(input)

    def test(self, split: str | None = None) -> float:
        """The split of the settings is recorded in results.json. Any other is only scored."""
        model = self._model()
        with our_log_shown():
            if split in (None, self.settings.TEST.SPLIT):
                return runs.test(model, self.settings, self.host)["accuracy"]
            cfg = configure(flatten(self.settings), {"TEST.SPLIT": split})
            return self.host.score(Evaluation(model, self.dataset, cfg))["accuracy"]

    def _model(self) -> Model:
        if not self.trained:
            self.load_model("")
        assert self.trained
        return self.trained


class _Dassl(runs.Host):
    keeps_log = True

    def __init__(self, trainer: PluginTrainer) -> None:
        self.trainer = trainer

    def training_data(self, cfg: Config) -> Dataset:
        return self.trainer.dataset

    def test_data(self, cfg: Config, model: Scoring | None = None) -> Dataset:
        return self.trainer.dataset

    def run_epochs(self, training: Training) -> None:
        self.trainer.training = training
        TrainerX.train(self.trainer)

    def score(self, evaluation: Evaluation) -> Results:
        """The checkout's evaluator sees every batch, and prints its own block."""
        evaluator = self.trainer.evaluator
        evaluator.reset()
        results = evaluation.run(evaluator.process)
        evaluator.evaluate()
        return results
