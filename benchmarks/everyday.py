"""The suites of what users do with their own images: predict, encode, and every other command."""

import itertools
import sys

from benchmarks import workloads
from benchmarks.timing import Timing
from idapl.engine.settings.recipes import recipe

IDAPL = sys.executable, "-m", "idapl"
DEFAULT_BACKBONE = recipe("IDAPLHead")["MODEL.BACKBONE.NAME"]


def predict(bench):
    """`idapl predict` against a plain open_clip script on the same backbone, as whole processes."""
    photos, classes = bench.photos(5, 2), workloads.class_names(5, "short")
    runs = {"IDAPLHead": (DEFAULT_BACKBONE,), "CoOpIDAPL": ("ViT-B/16", "OPTIM.MAX_EPOCH", 1)}
    for method, (backbone, *settings) in runs.items():
        run, cache = bench.fresh(), bench.fresh()
        train = "train", photos, "--method", method, "--backbone", backbone, "--out", run
        bench.command(*IDAPL, *train, *settings, cache=cache)
        local = workloads.as_local(backbone, bench.fresh())
        for count in (1, 200):
            folder, repeats = bench.photos(1, count), 3 if count == 1 else 1
            script = sys.executable, "benchmarks/plain_predict.py", local, folder
            theirs, their_memory = bench.median(repeats, *script, *classes)
            commands = {method: (run, folder)}
            if count == 1:
                commands[f"zero-shot {backbone}"] = backbone, folder, "--classes", *classes
            for title, words in commands.items():
                ours, memory = bench.median(repeats, *IDAPL, "predict", *words, cache=cache)
                yield Timing(f"{title}, {count}", ours, theirs, "open_clip", memory, their_memory)


def runtime(bench):
    """Seconds to encode 100 images as the default for own images does, against ONNX Runtime."""
    figures = bench.probe("runtimes", "IDAPLHead", {"MODEL.BACKBONE.NAME": DEFAULT_BACKBONE})
    for name in ("fp32", "int8"):
        kind = f"ONNX Runtime in {name}, features at cosine {figures[name]['cosine']:.3f}"
        yield Timing(figures["precision"], 100 * figures["ours"], 100 * figures[name]["each"], kind)


def photos(bench):
    """Twelve-megapixel JPEGs against 256 px ones, in a process that has loaded the backbone."""
    large, small = (
        bench.probe(
            "train_and_predict",
            "IDAPLHead",
            {"MODEL.BACKBONE.NAME": DEFAULT_BACKBONE},
            folder=str(bench.photos(4, 12, size)),
            out=str(bench.fresh()),
        )
        for size in ((4032, 3024), (256, 256))
    )
    for work in ("train", "train again", "predict"):
        sides = large[work], small[work], "256 px", large["memory"], small["memory"]
        yield Timing(f"{work}, 48 images", *sides)


def commands(bench):
    """Each command on few real features, and on many of a miniature backbone: that is overhead."""
    yield Timing("idapl --help", bench.command(*IDAPL, "--help")[1])
    miniature = workloads.miniature_backbone(bench.fresh() / "clip")
    tasks = {
        "60 images": (DEFAULT_BACKBONE, bench.photos(5, 12), bench.photos(5, 12, (300, 260))),
        "20,000 images, miniature": (
            miniature,
            *(bench.photos(100, 200, (n, 48)) for n in (64, 48)),
        ),
    }
    for (size, (backbone, data, others)), python in itertools.product(tasks.items(), (False, True)):
        if not python:
            cache = bench.fresh()
        out = bench.fresh()
        for work, (words, call) in _uses(backbone, data, others, out).items():
            if python and call is None:
                continue
            program = (sys.executable, "-c", f"import idapl; {call}") if python else IDAPL + words
            seconds = bench.command(*program, cache=cache)[1]
            yield Timing(f"{size}: {work}{', Python' * python}", seconds)
        if not python:
            files = [file for file in cache.rglob("*") if file.is_file()]
            print(f"\nThe store has {len(files)} files.\n", file=sys.stderr)


def _uses(backbone, data, others, out):
    """By name: a command's words, and the same in Python, which is run on a filled store."""
    data, others, run, onnx = str(data), str(others), str(out / "run"), str(out / "model.onnx")
    train, model = ("train", data, "--backbone", backbone, "--out"), f"idapl.load({run!r})"
    return {
        "train, empty store": ((*train, out / "first"), None),
        "train, stored": ((*train, run), f"idapl.train({data!r}, {run!r}, backbone={backbone!r})"),
        "predict": (("predict", run, others), f"{model}.predict({others!r})"),
        "eval, empty store": (("eval", run, others, "--out", out / "scores"), None),
        "eval, stored": (("eval", run, others), f"{model}.evaluate({others!r})"),
        "suggest, stored": (("suggest", run, others), f"{model}.suggest({others!r})"),
        "export": (("export", run, "--out", onnx), f"{model}.export({onnx!r})"),
        "cache": (("cache",), None),
    }


def sweeps(bench):
    """`idapl run` and `idapl report` with a miniature backbone, so that all is overhead."""
    settings = "MODEL.BACKBONE.NAME", workloads.miniature_backbone(bench.fresh() / "clip")
    root = bench.data(10, shots=16, tests=20)
    for seeds in (1, 20):
        out, cache = bench.fresh(), bench.fresh()
        sweep = "run", "base2new", "--data", "dtd", "--out", out, "--seed", *range(1, seeds + 1)
        sweep += "--method", "CoOp", "CoOpIDAPL", "--max-epochs", 2, *settings
        for work, words in (("run", sweep), ("run, finished", sweep), ("report", ("report", out))):
            seconds = bench.command(*IDAPL, *words, cache=cache, DATA=root)[1]
            yield Timing(f"{work}, {2 * seeds} trainings", seconds)
