"""Launches measurements and keeps their shared inputs."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import reference, workloads
from idapl.data.benchmarks.cards import card_of

REPO = Path(__file__).parents[1]


class Bench:
    def __init__(self, folder, options):
        self.folder, self.random_weights = folder, options.random_weights
        self.trainers, self.classes, self.names = options.trainers, options.classes, options.names
        self.benchmark, self.processor_time = options.data, options.processor_time
        self.backbone = functools.cache(self._backbone)
        self.data = functools.cache(self._data)
        self.photos = functools.cache(self._photos)
        self.remembered = {}

    def fresh(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _backbone(self, name="ViT-B/16"):
        return (
            workloads.random_backbone(name, self.fresh() / "clip") if self.random_weights else name
        )

    def _data(self, classes, style="short", shots=None, tests=1):
        """Just enough images to fill a batch, unless `shots` says otherwise."""
        return workloads.draw_data(self.fresh(), classes, style, shots or -(-128 // classes), tests)

    def _photos(self, classes, count, size=(320, 240)):
        return workloads.draw_photos(self.fresh(), classes, count, size)

    def synthetic(self, classes, style="short"):
        return {
            "DATASET.NAME": "DescribableTextures",
            "DATASET.ROOT": str(self.data(classes, style)),
        }

    def base_classes(self, root, name):
        """16 shots. A reference program writes into its data folder, so that is made of links."""
        linked, card = self.fresh(), card_of(name)
        for path in [root / "gpt4_data", *(root / card.layout["split"]).parent.iterdir()]:
            (linked / path.relative_to(root)).parent.mkdir(exist_ok=True)
            (linked / path.relative_to(root)).symlink_to(path)
        settings = {"DATASET.NAME": card.name, "DATASET.ROOT": str(linked)}
        return settings | {"DATASET.NUM_SHOTS": 16, "DATASET.SUBSAMPLE_CLASSES": "base"}

    def probe(self, probe, trainer, settings, **task):
        """Each measurement is made once, however many rows use it."""
        settings = {"SEED": 1, "MODEL.BACKBONE.NAME": self.backbone()} | settings
        task |= {"probe": probe, "trainer": trainer, "settings": settings}
        task["clock"] = "process_time" if self.processor_time else "perf_counter"
        if (key := json.dumps(task, sort_keys=True)) not in self.remembered:
            command = "-m", "benchmarks.probe", json.dumps(task | {"launched": time.time()})
            output, *_ = self.command(sys.executable, *command)
            self.remembered[key] = json.loads(output.splitlines()[-1])
        return self.remembered[key]

    def baseline(self, trainer, settings, loading=False):
        """The reference program's steps if its checkout is given, else the plain computation's."""
        if not reference.checkout_of(trainer):
            return self.probe("plain_steps", trainer, settings) | {"kind": "plain"}
        name = reference.backbone_of(trainer)
        file = self.folder / f"{name.replace('/', '-')}.pt"
        weights = str(reference.save_weights(self.backbone(name), file))
        figures = self.probe("reference_steps", trainer, settings, weights=weights, loading=loading)
        return figures | {"kind": "reference"}

    def training(self, *script, **variables):
        """A script's seconds, without testing, and its peak MiB: on the GPU, if it used one."""
        settings, out = ("TEST.NO_TEST", True, "MODEL.BACKBONE.NAME", self.backbone()), self.fresh()
        _, seconds, _ = self.command(*script, *settings, OUTPUT=out, **variables)
        [results] = out.rglob("results.json")
        return seconds, json.loads(results.read_text())["training"]["peak_memory_mib"]

    def median(self, repeats, *words, **options):
        """The seconds and the peak MiB of a command's middle run."""
        return sorted(self.command(*words, **options)[1:] for _ in range(repeats))[repeats // 2]

    def command(self, *words, cache=None, **variables):
        """Its output, seconds and peak MiB (at least this process's). The store starts empty."""
        environment = {k: v for k, v in os.environ.items() if k != "COOP_DIR" or "-m" in words}
        environment |= {"IDAPL_CACHE": str(cache or self.fresh())}
        environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        environment |= {name: str(value) for name, value in variables.items()}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            began = time.perf_counter()
            words = [*map(str, words)]
            process = subprocess.Popen(words, cwd=REPO, env=environment, stdout=out, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            elapsed, process.returncode = time.perf_counter() - began, status
            out.seek(0)
            errors.seek(0)
            if status:
                raise RuntimeError(f"{' '.join(words)} failed ({status}):\n{errors.read()[-2000:]}")
            return out.read(), elapsed, usage.ru_maxrss / 1024
