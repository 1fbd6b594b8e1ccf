"""What the scripts in `scripts/` do: CoOp's folder layout around one `train.py` command."""

import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import harmonic_mean

from idapl.cli import train_py
from idapl.cli.main import guarded
from idapl.data.benchmarks.cards import card_of, find_card
from idapl.engine.evaluation.results import Results
from idapl.engine.models.foreign import find_checkpoint
from idapl.engine.models.saving import MODEL_FILE
from idapl.engine.run_folder import read_results
from idapl.engine.settings.recipes import recipe_ending, recipe_files
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import method_named, methods
from idapl.support.arguments import as_path
from idapl.support.files import data_root, shipped


class Script:
    """One call of a script, with what its environment variables say."""

    def __init__(self, name: str, data: str, seed: str, settings: list[str]) -> None:
        self.data, self.seed, self.settings = data, seed, settings
        checkout = os.environ.get("COOP_DIR")
        self.checkout = as_path(checkout, "COOP_DIR") if checkout else None
        self.output = as_path(os.environ.get("OUTPUT") or "output", "OUTPUT")
        self.trainer = os.environ.get("TRAINER") or "CoOpIDAPL"
        self.shots = os.environ.get("SHOTS") or "16"
        self.config = self._config("_cross_datasets" if name.startswith("xd") else "")
        self.recipe = self.config.stem if self.config else "default"

    def base2new_train(self) -> None:
        """Trains on the base classes, and tests on them."""
        self._train(self._base2new("train_base"), "base")

    def base2new_test(self) -> None:
        """Tests on the novel classes, and prints base, novel and H."""
        trained, novel = self._base2new("train_base"), self._base2new("test_new")
        self._test(trained, novel, "new")
        base = trained
        if _test_images(base) != _test_images(novel):
            self._test(trained, base := self._base2new("test_base"), "base")
        scores = [_results(folder)["accuracy"] for folder in (base, novel)]
        print("base {:.1f}  novel {:.1f}  H {:.1f}".format(*scores, harmonic_mean(scores)))

    def xd_train(self) -> None:
        """Trains on all classes of a source data set."""
        self._train(self._source(self.data), "all")

    def xd_test(self) -> None:
        """Tests the model of SOURCE on this data set."""
        source = os.environ.get("SOURCE") or "imagenet"
        name = f"{self.recipe}_{self.shots}shots"
        if source != "imagenet":
            name += f"_{source}"
        folder = self.output / "evaluation" / self.trainer / name / self.data / f"seed{self.seed}"
        self._test(self._source(source), folder, "all")

    def _base2new(self, part: str) -> Path:
        names = part, self.data, f"shots_{self.shots}", self.trainer, self.recipe
        return self.output.joinpath("base2new", *names, f"seed{self.seed}")

    def _source(self, data: str) -> Path:
        name = f"{self.recipe}_{self.shots}shots"
        return self.output / data / self.trainer / name / f"seed{self.seed}"

    def _train(self, folder: Path, classes: str) -> None:
        self._run(folder, classes, *self._config_flags())

    def _test(self, trained: Path, folder: Path, classes: str) -> None:
        flags = ["--eval-only", "--model-dir", str(trained)]
        if not (trained / MODEL_FILE).exists():  # only our own models hold their settings
            flags += self._config_flags()
            checkpoint = find_checkpoint(trained, None) or max(
                trained.glob("*/model.pth.tar-*"), key=_epoch, default=None
            )
            if not checkpoint:
                raise IdaplError(f"No finished model in {trained}. Run the training script first.")
            if epoch := _epoch(checkpoint):  # without it, CoOp looks for a best one
                flags += ["--load-epoch", str(epoch)]
        self._run(folder, classes, *flags)

    def _config_flags(self) -> list[str]:
        return ["--config-file", str(self.config)] if self.config else []

    def _run(self, folder: Path, classes: str, *flags: str) -> None:
        arguments = [
            *("--root", str(data_root()), "--seed", self.seed, "--trainer", self.trainer),
            *("--dataset-config-file", str(self._data_config()), "--output-dir", str(folder)),
            *flags,
            *("DATASET.NUM_SHOTS", self.shots, "DATASET.SUBSAMPLE_CLASSES", classes),
            *self.settings,
        ]
        if not self.checkout:
            train_py.run(arguments)
        elif code := subprocess.call(
            [sys.executable, "-m", "idapl", "coop", str(self.checkout), *arguments]
        ):
            raise SystemExit(code)

    def _data_config(self) -> Path:
        if self.checkout and not find_card(self.data):  # a data set of the user's own
            return self.checkout / "configs" / "datasets" / f"{self.data}.yaml"
        return shipped("configs") / "datasets" / f"{card_of(self.data).id}.yaml"

    def _config(self, preferred_suffix: str) -> Path | None:
        """CFG is a file, or a recipe's name here or in the checkout.

        None is for a method whose recipe stands in its class.
        """
        files = recipe_files(self.trainer)
        name = os.environ.get("CFG") or recipe_ending(self.trainer, preferred_suffix)
        if self.checkout:
            theirs = (self.checkout / "configs" / "trainers" / self.trainer).glob("*.yaml")
            files |= {path.stem: path for path in theirs}
        if self.checkout and files and not name and self.trainer not in methods():
            raise IdaplError(f"Set CFG to one of {self.trainer}'s recipes: {', '.join(files)}.")
        if not name:
            name = method_named(self.trainer).recipe_files["images"]
            return files.get(name)
        if name not in files and not as_path(name, "CFG").is_file():
            raise unknown(f"file or recipe of {self.trainer}", name, files)
        return files.get(name) or as_path(name, "CFG")


def _epoch(checkpoint: Path) -> int:
    found = re.search(r"tar-(\d+)$", checkpoint.name)
    return int(found[1]) if found else 0


def _results(folder: Path) -> Results:
    results = read_results(folder)
    if not results or "accuracy" not in results:
        raise IdaplError(f"{folder} holds no accuracy.")
    return results


def _test_images(folder: Path) -> tuple[object, object]:
    about = (read_results(folder) or Results()).get("evaluation", {})
    return about.get("split"), about.get("every")


def main(name: str, *arguments: str) -> None:
    """Runs `scripts/NAME.sh ARGUMENTS`."""
    if len(arguments) < 2 or not arguments[1].isdigit():
        raise IdaplError(f"usage: bash scripts/{name}.sh DATASET SEED [KEY VALUE ...]")
    getattr(Script(name, arguments[0], arguments[1], list(arguments[2:])), name)()


if __name__ == "__main__":
    sys.exit(guarded(lambda: main(*sys.argv[1:])))
