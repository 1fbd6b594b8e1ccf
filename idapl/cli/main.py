"""The `idapl` command. Commands are imported when run, so that `--help` loads no torch."""

import argparse
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence

import idapl
from idapl.errors import IdaplError
from idapl.experiments.protocols import PROTOCOLS
from idapl.support.arguments import system_errors_explained

_SETTINGS = "Any setting may follow as KEY VALUE, for example OPTIM.MAX_EPOCH 20."
_DATA = "a folder per class, a table of paths and labels, or a benchmark's name"
_SCORING = "Settings that leave training alone may follow, for example USE_CUDA False."
_ANY_KEY = re.compile(r"[A-Z_]+(\.\w+)+|SEED|USE_CUDA|RESUME|VERBOSE")
# Narrower, since a class may well be called SEED or U.S.
_MODEL_KEY = re.compile(r"(TRAINER|MODEL|INPUT|DATALOADER)(\.\w+)+|USE_CUDA")
_KEYS = dict.fromkeys(("train", "eval", "run"), _ANY_KEY)
_KEYS |= dict.fromkeys(("predict", "suggest", "export", "inspect"), _MODEL_KEY)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code of `idapl ARGUMENTS`."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    settings = _take_settings(words, _KEYS[words[0]]) if words and words[0] in _KEYS else {}
    options = _parser().parse_args(words)
    options.settings = settings
    module, function = options.handler.split(":")
    return guarded(
        lambda: getattr(importlib.import_module(f"idapl.cli.{module}"), function)(options)
    )


def guarded(command: Callable[[], int | None]) -> int:
    """The command's exit code. A user's mistake is one message, without a traceback."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console cannot show is no crash
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with system_errors_explained():
            return command() or 0
    except BrokenPipeError:  # as in `idapl predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except IdaplError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the command to go on from here.", file=sys.stderr)
        return 130


def _take_settings(words: list[str], keys: re.Pattern[str]) -> dict[str, str]:
    """Removes the KEY VALUE pairs, which argparse would hand to a list-valued option."""
    settings, at = {}, 1
    while at < len(words) - 1:
        is_value = re.fullmatch(r"--[^=]+", words[at - 1]) and words[at - 1] not in _FLAGS
        if keys.fullmatch(words[at]) and not is_value and not os.path.lexists(words[at]):
            settings[words[at]] = words[at + 1]
            del words[at : at + 2]
        else:
            at += 1
    return settings


_FLAGS = ("--json", "--csv", "--dry-run", "--ray", "--skip-unreadable", "--overwrite", "--all")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("idapl", description="Adapt CLIP by prompt learning.")
    parser.add_argument("--version", action="version", version=idapl.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, about: str, more: str = "") -> Callable[..., object]:
        sub = commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=more,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        sub.set_defaults(handler=handler)
        return sub.add_argument

    def root(add: Callable[..., object]) -> None:
        add("--root", help="folder of the benchmarks (default: $DATA, else ./data)")

    def own_data(add: Callable[..., object]) -> None:
        add("--images", metavar="DIR", help="where the images of a table are")
        add("--columns", nargs=2, metavar=("PATH", "LABEL"), help="the headings of a table")
        add("--skip-unreadable", action="store_true", help="go on without unreadable images")

    def saved_run(
        add: Callable[..., object], as_json: bool = True, or_backbone: bool = False
    ) -> None:
        more = "; or, with --classes, a backbone such as ViT-B/16" if or_backbone else ""
        add("run", metavar="RUN", help=f"a run's folder, or its model.safetensors{more}")
        add("--backbone", help="where the run's CLIP weights are, if they have moved")
        if as_json:
            add("--json", action="store_true", help="print JSON")

    add = command("train", "models:train", "train on images or captions, and test", _SETTINGS)
    add("data", metavar="DATA", help=f"{_DATA}; or a file of captions or class names")
    add("--out", metavar="RUN", required=True, help="folder for the model and its results")
    add("--method", metavar="NAME", help="default: IDAPLHead; for captions, TaIDPT")
    add("--shots", metavar="N", type=int, help="images a class (default: all; benchmarks: 16)")
    add("--seed", metavar="N", type=int, help="default: 1")
    add("--backbone", metavar="NAME", help="such as ViT-B/16, ARCHITECTURE:TAG, hf-hub:ORG/NAME")
    add("--descriptions", metavar="FILE", help="JSON: sentences that describe each class")
    add("--classes", metavar="FILE", help="one class name a line; needed with captions")
    add("--synonyms", metavar="FILE", help="one line of terms for each class")
    add("--config", metavar="RECIPE", help="another of its recipes, or a YAML file of changes")
    add(
        "--overwrite",
        action="store_true",
        help="replace the run in --out, once the new one is done",
    )
    own_data(add)
    root(add)

    add = command("eval", "models:evaluate", "score a run on labelled images", _SETTINGS)
    saved_run(add)
    add("data", metavar="DATA", help=_DATA)
    add("--out", metavar="DIR", help="folder for the results (default: under RUN/eval)")
    add("--descriptions", metavar="FILE", help="JSON, for methods that read them of new classes")
    own_data(add)
    root(add)

    add = command("predict", "predict:predict", "label images", _SCORING)
    saved_run(add, or_backbone=True)
    add("images", metavar="IMAGE", nargs="+", help="files or folders")
    add("--classes", metavar="NAME", nargs="+", help="trained, new or mixed; or one file of names")
    add("--descriptions", metavar="FILE", help="JSON, for methods that read them of new classes")
    add("--top-k", "--top", metavar="K", type=int, help="classes to show (default: 3)")
    add("--csv", action="store_true", help="print CSV")
    add("--sort-into", metavar="DIR", help="copy each image into a folder for its class")

    add = command("suggest", "predict:suggest", "choose the images most worth labelling", _SCORING)
    saved_run(add)
    add("images", metavar="FOLDER", nargs="+", help="of unlabelled images")
    add("--count", metavar="N", type=int, default=20, help="default: 20")
    add("--top-k", metavar="K", type=int, help="classes to show (default: 3)")
    add("--csv", action="store_true", help="print CSV")
    add("--sort-into", metavar="DIR", help="copy them into class folders, as predict does")

    add = command("rename", "models:rename", "give classes new names, without training again")
    saved_run(add, as_json=False)
    add("names", metavar="OLD NEW", nargs="+")

    add = command("export", "export:export", "write a run as one ONNX file", _SCORING)
    saved_run(add, as_json=False, or_backbone=True)
    add("--out", metavar="FILE", required=True, help="such as model.onnx")
    add("--classes", metavar="NAME", nargs="+", help="trained, new or mixed; or one file of names")
    add("--check", metavar="IMAGE", nargs="+", help="files or folders to compare predictions on")
    add("--overwrite", action="store_true", help="replace an earlier export")

    add = command("inspect", "inspecting:inspect", "show what a run is", _SCORING)
    saved_run(add)
    add("--all", action="store_true", help="every setting, and the words nearest to its prompts")

    add = command("ensemble", "models:ensemble", "join two multi-label runs")
    add("runs", metavar="RUN", nargs=2, help="trained on images; trained on captions")
    add("data", metavar="DATA", help="its training images give score ranges and thresholds")
    add("--out", metavar="RUN", required=True)
    add("--weight", type=float, default=0.6, help="of the first run (default: 0.6)")
    root(add)

    listing = "\n".join(f"  {name:15}{protocol.about}" for name, protocol in PROTOCOLS.items())
    add = command("run", "experiments:run", "run a paper's experiment", f"{listing}\n\n{_SETTINGS}")
    add("protocol", metavar="PROTOCOL")
    add("--data", metavar="NAME", nargs="+", default=(), help="default: the paper's data sets")
    add("--method", metavar="NAME", nargs="+", default=(), help="default: CoOpIDAPL")
    add("--seed", metavar="N", nargs="+", type=int, default=(1, 2, 3), help="default: 1 2 3")
    add("--out", metavar="DIR", required=True)
    add(
        "--sweep",
        metavar="KEY=A,B",
        action="append",
        default=[],
        help="a row for each value of a setting; repeat it for a grid",
    )
    add("--max-epochs", metavar="N", type=int, help="shorten the schedules that are longer")
    add("--dry-run", action="store_true", help="list the runs and any missing data")
    add("--ray", metavar="ADDRESS", nargs="?", const="", help="spread the runs over a Ray cluster")
    root(add)

    add = command("report", "experiments:report", "tables and plots of the results in a folder")
    add("folder", metavar="DIR")
    add("--format", choices=("terminal", "markdown", "csv", "latex"), default="terminal")
    add("--paper", action="store_true", help="one table of methods by data sets")
    add("--columns", metavar="NAME", nargs="+", default=(), help="such as base novel H published")
    add("--baseline", metavar="ROW", help="each row's difference from this one, with an interval")
    add("--plots", metavar="DIR", help="folder for the plots (default: DIR/plots)")

    add = command("data", "data:data", "list, download or check the benchmarks")
    add("action", choices=("list", "get", "check"))
    add("names", metavar="NAME", nargs="*")
    root(add)

    add = command("cache", "cache:cache", "show, prune or clear the stored features")
    add("action", nargs="?", choices=("prune", "clear"), help="shrink to the limit; or remove all")

    add = command("coop", "coop:launch", "run a CoOp checkout's train.py with our trainers")
    add("checkout", metavar="CHECKOUT", help="a CoOp, MaPLe or PromptSRC folder")
    add("arguments", nargs=argparse.REMAINDER, help="for its train.py")
    return parser
