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
from idapl.engine.configuration import recipe_ending, recipe_files
from idapl.engine.models.foreign import find_checkpoint
from idapl.engine.models.saving import MODEL_FILE
from idapl.engine.run_folder import RESULTS_FILE
from idapl.errors import IdaplError, unknown
from idapl.methods.registry import METHODS, method_named
from idapl.support.files import data_root, read_json, read_text, shipped


class Script:
    def __init__(self, name: str, data: str, seed: str, settings: list[str]) -> None:
        self.data, self.seed, self.settings = data, seed, settings
        self.checkout = os.environ.get("COOP_DIR")
        self.output = Path(os.environ.get("OUTPUT") or "output")
        self.trainer = os.environ.get("TRAINER") or "CoOpIDAPL"
        self.shots = os.environ.get("SHOTS") or "16"
        self.config = self._config("_cross_datasets" if name.startswith("xd") else "")

    def base2new_train(self) -> None:
        self._train(self._base2new("train_base"), "base")

    def base2new_test(self) -> None:
        trained, novel = self._base2new("train_base"), self._base2new("test_new")
        self._test(trained, novel, "new")
        base = trained
        if _accuracy(base) is None or _test_images(base) != _test_images(novel):
            self._test(trained, base := self._base2new("test_base"), "base")
        scores = _accuracy(base) or 0.0, _accuracy(novel) or 0.0
        print("base {:.1f}  novel {:.1f}  H {:.1f}".format(*scores, harmonic_mean(scores)))

    def xd_train(self) -> None:
        self._train(self._source(self.data), "all")

    def xd_test(self) -> None:
        source = os.environ.get("SOURCE") or "imagenet"
        name = f"{self.config.stem}_{self.shots}shots" + f"_{source}" * (source != "imagenet")
        folder = self.output / "evaluation" / self.trainer / name / self.data / f"seed{self.seed}"
        self._test(self._source(source), folder, "all")

    def _base2new(self, part: str) -> Path:
        names = part, self.data, f"shots_{self.shots}", self.trainer, self.config.stem
        return self.output.joinpath("base2new", *names, f"seed{self.seed}")

    def _source(self, data: str) -> Path:
        name = f"{self.config.stem}_{self.shots}shots"
        return self.output / data / self.trainer / name / f"seed{self.seed}"

    def _train(self, folder: Path, classes: str) -> None:
        self._run(folder, classes, "--config-file", str(self.config))

    def _test(self, trained: Path, folder: Path, classes: str) -> None:
        flags = ["--eval-only", "--model-dir", str(trained)]
        if not (trained / MODEL_FILE).exists():
            if not (checkpoint := find_checkpoint(trained, None)):
                raise IdaplError(f"No finished model in {trained}. Run the training script first.")
            if epoch := re.search(r"tar-(\d+)$", checkpoint.name):  # CoOp looks for a best one
                flags += ["--load-epoch", epoch[1]]
        if self.checkout or not (trained / MODEL_FILE).exists():  # else the model has its settings
            flags += ["--config-file", str(self.config)]
        self._run(folder, classes, *flags)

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
            [sys.executable, "-m", "idapl", "coop", self.checkout, *arguments]
        ):
            raise SystemExit(code)

    def _data_config(self) -> Path:
        if self.checkout and not find_card(self.data):  # a data set of the user's own
            return Path(self.checkout) / "configs" / "datasets" / f"{self.data}.yaml"
        return shipped("configs") / "datasets" / f"{card_of(self.data).id}.yaml"

    def _config(self, preferred_suffix: str) -> Path:
        """CFG is a file, or a recipe's name here or in the checkout."""
        files = recipe_files(self.trainer)
        name = os.environ.get("CFG") or recipe_ending(self.trainer, preferred_suffix)
        name = name or method_named(self.trainer).recipes["images"]
        if self.checkout:
            theirs = Path(self.checkout, "configs", "trainers", self.trainer).glob("*.yaml")
            files |= {path.stem: path for path in theirs}
        elif self.trainer not in METHODS:
            raise unknown("trainer", self.trainer, METHODS)
        if name not in files and not Path(name).is_file():
            raise unknown(f"file or recipe of {self.trainer}", name, files)
        return files.get(name, Path(name))


def _accuracy(folder: Path) -> float | None:
    """A checkout's own trainers write a log and nothing else."""
    if (folder / RESULTS_FILE).exists():
        return read_json(folder / RESULTS_FILE).get("accuracy")
    found = re.findall(r"\* accuracy: ([\d.]+)%", read_text(folder / "log.txt"))
    return float(found[-1]) if found else None


def _test_images(folder: Path) -> list[object]:
    about = (
        read_json(folder / RESULTS_FILE)["evaluation"] if (folder / RESULTS_FILE).exists() else {}
    )
    return [about.get("split"), about.get("every")]


def main(name: str, *arguments: str) -> None:
    if len(arguments) < 2 or not arguments[1].isdigit():
        raise IdaplError(f"usage: bash scripts/{name}.sh DATASET SEED [KEY VALUE ...]")
    getattr(Script(name, arguments[0], arguments[1], list(arguments[2:])), name)()


if __name__ == "__main__":
    sys.exit(guarded(lambda: main(*sys.argv[1:])))
