"""The suites of training, and the list of all. Each yields its rows as it measures."""

import itertools
import os
import random
import sys

import torch

from benchmarks import reference
from benchmarks.everyday import IDAPL, commands, photos, predict, runtime, sweeps
from benchmarks.timing import Timing
from benchmarks.workloads import class_names
from idapl.data.benchmarks.cards import card_of
from idapl.data.benchmarks.downloads import missing
from idapl.engine.settings.recipes import recipe
from idapl.methods.prompts.multimodal import MultimodalMethod
from idapl.methods.registry import BUILT_IN
from idapl.support.files import data_root

FRESH, QUICK = {"DATALOADER.VIEWS": 0}, ("DATALOADER.VIEWS", 4)
BASE_CLASSES = {"eurosat": 5, "caltech101": 50}
BARE_START = "import torch; torch.cuda.is_available() and torch.ones(1, device='cuda').item()"
RIVALS = {"MaPLeIDAPL": "MaPLe", "IDAPLPlus": "CoOpIDAPL"}  # for trainers without a reference


def compared(work, ours, theirs, kind=None):
    kind = kind or theirs["kind"]
    return Timing(work, ours["step"], theirs["step"], kind, ours["memory"], theirs["memory"])


def whole(bench):
    """The paper's base training, as a whole process, on real data where DATA has it."""
    bare = bench.median(3, sys.executable, "-c", BARE_START)[0]
    yield Timing("bare start of torch, and of CUDA if there is a GPU", bare)
    sets = [(name, count) for name, count in BASE_CLASSES.items() if count in bench.classes]
    trainers = [name for name in ("CoOpIDAPL", "MaPLeIDAPL") if name in bench.trainers]
    for (name, classes), trainer in itertools.product(sets, trainers):
        root, title = data_root().resolve(), f"{trainer}, {name}, base classes"
        if any(missing(download, root) for download in card_of(name).files):
            root, name = bench.data(2 * classes, shots=16), "dtd"
            title = f"{trainer}, synthetic, {classes} classes"
        settings, schedule = bench.base_classes(root, name), recipe(trainer)
        images, batch = classes * 16, schedule["DATALOADER.TRAIN_X.BATCH_SIZE"]
        steps = schedule["OPTIM.MAX_EPOCH"] * (images // batch)
        theirs = bench.baseline(RIVALS.get(trainer, trainer), settings, loading=True)
        total, kind = theirs["start"] + steps * theirs["step"], f"{theirs['kind']}, extrapolated"
        if torch.cuda.is_available():
            rows = _run_whole(bench, trainer, name, root)
        else:
            rows = _extrapolated(bench, trainer, settings, steps, images / batch)
        for work, seconds, memory in rows:
            yield Timing(f"{title}, {work}", seconds, total, kind, memory, theirs["memory"])
            if work == "fresh views":
                yield Timing("the same, less the bare start", seconds - bare, total - bare, kind)


def _run_whole(bench, trainer, name, root):
    script = "bash", "scripts/base2new_train.sh", name, 1
    variables = {"cache": bench.fresh(), "DATA": root, "TRAINER": trainer}
    yield "fresh views", *bench.training(*script, **variables)
    if not issubclass(BUILT_IN[trainer], MultimodalMethod):
        for store in ("empty store", "features stored"):
            yield f"quick mode, {store}", *bench.training(*script, *QUICK, **variables)


def _extrapolated(bench, trainer, settings, steps, batches):
    """A CPU would take hours. What a fresh step takes beyond a stored one is its encoding."""
    fresh = bench.probe("our_steps", trainer, settings | FRESH)
    yield "fresh views, extrapolated", fresh["start"] + steps * fresh["step"], fresh["memory"]
    if not issubclass(BUILT_IN[trainer], MultimodalMethod):
        quick = bench.probe("our_steps", trainer, settings)
        stored = quick["start"] + steps * quick["step"]
        encoding = QUICK[1] * batches * (fresh["step"] - quick["step"])
        yield "quick mode, empty store, extrapolated", stored + encoding, quick["memory"]
        yield "quick mode, features stored, extrapolated", stored, quick["memory"]


def plus(bench):
    """IDAPLPlus's whole training against CoOpIDAPL's, on synthetic images, 16 shots."""
    script = "bash", "scripts/xd_train.sh", "dtd", 1, *QUICK
    for classes in bench.classes:
        root = bench.data(classes, shots=16)
        caches = {"IDAPLPlus": bench.fresh(), "CoOpIDAPL": bench.fresh()}
        for store in ("empty store", "features stored"):
            (ours, memory), (theirs, their_memory) = (
                bench.training(*script, cache=cache, DATA=root, TRAINER=trainer)
                for trainer, cache in caches.items()
            )
            work = f"{classes} classes, {store}"
            yield Timing(work, ours, theirs, "CoOpIDAPL", memory, their_memory)


def steps(bench):
    """One training step."""
    if bench.benchmark:
        tasks = {bench.benchmark: bench.base_classes(data_root().resolve(), bench.benchmark)}
    else:
        sizes = itertools.product(bench.classes, bench.names)
        tasks = {f"{count} {style} names": bench.synthetic(count, style) for count, style in sizes}
    for trainer, (title, task) in itertools.product(bench.trainers, tasks.items()):
        data = task | {"MODEL.BACKBONE.NAME": bench.backbone(reference.backbone_of(trainer))}
        work = f"{trainer}, {title}"
        theirs = bench.baseline(RIVALS.get(trainer, trainer), data)
        yield compared(work, bench.probe("our_steps", trainer, data), theirs)
        if trainer == "CoOpIDAPL":
            fresh = bench.probe("our_steps", trainer, data | FRESH)
            yield compared(f"{work}, fresh views", fresh, theirs)


def fidelity(bench):
    """The plain computation, in the column Ours, against the authors' code."""
    data = bench.synthetic(50)
    plain = bench.probe("plain_steps", "CoOpIDAPL", data)
    yield compared("CoOpIDAPL, 50 short names", plain, bench.baseline("CoOpIDAPL", data))


def text(bench):
    """The text tower, forward and backward."""
    for classes, style in ((24, "short"), (98, "long"), (500, "short")):
        ours, theirs = (
            bench.probe("text_tower", "CoOp", {}, classes=classes, style=style, side=side)
            for side in ("ours", "plain")
        )
        yield compared(f"{classes} {style} names", ours, theirs, "plain")


def images(bench):
    """Seconds for 100 images, against the time their products alone would take."""
    figures = bench.probe("image_tower", "CoOp", {})
    ours = 100 / figures["images"]
    for limit, kernel in (("best", "the fastest kernel"), ("default", "torch's default kernel")):
        kind = f"{kernel}, {figures[limit] / 1e9:.0f} GFLOP/s"
        yield Timing("encoding 100 images", ours, ours * figures["tower"] / figures[limit], kind)


def growth(bench):
    """Ten times the classes."""
    for trainer, style in (("CoOpIDAPL", "long"), ("CoCoOp", "short")):
        for classes in (100, 1000):
            ours = bench.probe("our_steps", trainer, bench.synthetic(classes, style))
            yield Timing(
                f"{trainer} step, {classes} {style} names", ours["step"], memory=ours["memory"]
            )


def interfaces(bench):
    """The same small training through each interface, with features stored."""
    root, cache = bench.data(5, shots=16, tests=4), bench.fresh()
    settings = "MODEL.BACKBONE.NAME", bench.backbone(), *QUICK
    script = "bash", "scripts/xd_train.sh", "dtd", 1, *settings
    method = "--method", "CoOpIDAPL"  # the script's
    given = dict(zip(settings[::2], settings[1::2], strict=True))
    call = f"idapl.train('dtd', sys.argv[1], method='CoOpIDAPL', settings={given!r})"
    commands = {
        "script, empty store": (script, {}),
        "script": (script, {}),
        "idapl train": ((*IDAPL, "train", "dtd", *method, "--out", bench.fresh(), *settings), {}),
        "Python": ((sys.executable, "-c", f"import idapl, sys; {call}", bench.fresh()), {}),
    }
    if checkout := reference.checkout_of("CoOp"):
        commands["plug-in"] = script, {"COOP_DIR": checkout}
    for name, (command, more) in commands.items():
        _, seconds, memory = bench.command(
            *command, cache=cache, DATA=root, OUTPUT=bench.fresh(), **more
        )
        yield Timing(f"training 5 classes and testing: {name}", seconds, memory=memory)


def captions(bench):
    """TaI-DPT's 20 epochs. CAPTIONS, CLASSES and SYNONYMS name real files; else synthetic ones."""
    files = {name: os.environ.get(name, "") for name in ("CAPTIONS", "CLASSES", "SYNONYMS")}
    if not files["CAPTIONS"]:
        names, rng, folder = class_names(80, "short"), random.Random(0), bench.fresh()
        lines = (
            "a {} stands next to a {} in the sun.".format(*rng.sample(names, 2))
            for _ in range(20_000)
        )
        for name, content in (("CAPTIONS", lines), ("CLASSES", names)):
            (folder / f"{name}.txt").write_text("\n".join(content))
            files[name] = str(folder / f"{name}.txt")
    settings = {f"DATASET.{name}": file for name, file in files.items()}
    settings |= {"DATASET.TRAIN_ON": "captions", "MODEL.BACKBONE.NAME": bench.backbone("RN50")}
    ours = bench.probe("our_steps", "TaIDPT", settings, prepare=True)
    theirs, count = bench.probe("plain_steps", "TaIDPT", settings), 20 * ours["steps"]
    yield compared("one step of 512 captions", ours, theirs, "plain")
    totals = [
        side["start"] + side.get("prepare", 0) + count * side["step"] for side in (ours, theirs)
    ]
    yield Timing("20 epochs, empty store", *totals, "plain, both extrapolated")


SUITES = {
    s.__name__: s
    for s in (
        *(whole, plus, steps, fidelity, text, images, growth, interfaces, captions),
        *(predict, runtime, photos, commands, sweeps),
    )
}
