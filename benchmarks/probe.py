"""One measurement in a process of its own, so that its peak memory is its own.

Reads its task as JSON from the command line, and prints its figures as the last line.
"""

import functools
import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path

import torch
from torch.nn import functional as F

import idapl
from benchmarks import reference
from benchmarks.plain import plain_clip
from benchmarks.workloads import class_names, draw_photos, photo
from idapl.backbone.clip import load_clip
from idapl.backbone.linear import FrozenLinear
from idapl.backbone.text import TokenStates
from idapl.categories import Category
from idapl.config.tree import flatten
from idapl.data.sources import load_for_training
from idapl.engine.device import PeakMemory
from idapl.engine.models.state import build_method
from idapl.engine.settings.inputs import backbone, preprocessing
from idapl.engine.settings.recipes import recipe
from idapl.engine.settings.resolving import Request
from idapl.engine.training.feed import ImageFeed
from idapl.engine.training.loop import Training
from idapl.engine.training.optimisation import build_optimizer
from idapl.engine.training.stepping import Stepper
from idapl.methods.registry import BUILT_IN

GPU = torch.cuda.is_available()
clock = time.perf_counter  # the task may name another


def seconds(work, budget=2.0):
    """The median of repeats, after a first call that only counts if it is too long to repeat."""
    times = []
    while not times or (times[0] < 15 and sum(times[1:]) < budget):
        began = clock()
        work()
        if GPU:
            torch.cuda.synchronize()
        times.append(clock() - began)
    return statistics.median(times[1:] or times)


def half_on_gpu():
    return torch.autocast("cuda", enabled=GPU)


def plain_method(cfg, classes):
    clip = plain_clip(backbone(cfg))
    return BUILT_IN[cfg.TRAINER.NAME](clip, flatten(cfg), classes).to(clip.device)


def our_steps(cfg, task):
    """Real steps of the training loop, with whatever reading and encoding they need."""
    training = Training(cfg, load_for_training(cfg, BUILT_IN[cfg.TRAINER.NAME].multi_label))
    training.method.before_training(training.feed)
    stepper = Stepper(training.method, cfg.OPTIM)
    getattr(training.method, "description_shares", None)  # encoding them is part of the start
    feed, figures = training.feed, {"start": time.time() - task["launched"]}
    if isinstance(feed, ImageFeed) and not feed.views:  # a new epoch each time: nothing is stored
        # On a GPU whole epochs are timed, because loading then overlaps the steps.
        epochs, feed.steps = map(feed.epoch, itertools.count()), feed.steps if GPU else 1
        figures["step"] = seconds(lambda: [stepper.step(*b) for b in next(epochs)]) / feed.steps
        return figures
    if task.get("prepare"):
        began = time.perf_counter()
        feed.prepare()
        figures["prepare"] = time.perf_counter() - began
    else:
        feed.steps = 1
        list(feed.epoch(0))
    batches = itertools.chain.from_iterable(map(feed.epoch, itertools.repeat(0)))
    stepper.step(*next(batches))  # the first step also encodes the descriptions
    figures["step"] = seconds(lambda: stepper.step(*next(batches)))
    return figures | {"steps": feed.steps}


def plain_steps(cfg, task):
    training = Training(cfg, load_for_training(cfg, BUILT_IN[cfg.TRAINER.NAME].multi_label))
    method, feed = plain_method(cfg, training.method.classes), training.feed
    optimizer = build_optimizer([p for p in method.parameters() if p.requires_grad], cfg.OPTIM)
    targets = feed.targets[: feed.batch_size].to(method.clip.device)
    pixels = torch.randn(len(targets), 3, *cfg.INPUT.SIZE, device=method.clip.device)
    if hasattr(method, "description_shares"):  # encoded once, as in the authors' code
        method.description_shares = training.method.description_shares

    def inputs():
        if isinstance(feed, ImageFeed):
            return method.encoder(True)(pixels)
        texts = [method.clip.text.sentence(text) for text in feed.contents[: len(targets)]]
        lengths = torch.tensor([len(text) for text in texts], device=targets.device)
        return TokenStates(method.clip.text.states(texts), lengths)

    def step():
        optimizer.zero_grad()
        with half_on_gpu():
            losses = method.losses(inputs(), targets)
        method.backward(losses)
        optimizer.step()

    return {"start": time.time() - task["launched"], "step": seconds(step)}


def reference_steps(cfg, task):
    name, settings = cfg.TRAINER.NAME, task["settings"]
    trainer = reference.build_trainer(name, task["weights"], cfg.DATASET.ROOT, settings)
    start = time.time() - task["launched"]
    trainer.set_model_mode("train")
    trainer.batch_idx, trainer.num_batches = 0, 2
    batch = next(iter(trainer.train_loader_x))  # its workers' loading is left out, in its favour
    figures = {"start": start, "step": seconds(lambda: trainer.forward_backward(batch))}
    if GPU and task["loading"]:  # beside a GPU's steps, loading is no longer negligible
        figures["step"] = seconds(trainer.run_epoch) / len(trainer.train_loader_x)
    return figures


def text_tower(cfg, task):
    classes = [Category.named(name) for name in class_names(task["classes"], task["style"])]
    method = (build_method if task["side"] == "ours" else plain_method)(cfg, classes)

    def both_ways():
        with torch.autocast("cuda", enabled=GPU and task["side"] != "ours"):
            features = method.text_features(method.training_prompts)
        features[:, 0].sum().backward()

    return {"step": seconds(both_ways, 2)}


def runtimes(cfg, task):
    """Seconds an image, of the method's encoder and of ONNX Runtime, on drawn photos."""
    from benchmarks.onnx_runtime import towers  # it takes the extra `onnx`

    clip = backbone(cfg)
    encoder, prepared = (
        build_method(cfg, [Category.named("any")]).encoder(False),
        preprocessing(cfg, clip),
    )
    squares = [prepared.cropped(photo(seed, (256, 256))) for seed in range(clip.batch_size)]
    pixels = prepared.normalised(torch.stack(squares))
    figures = {"precision": clip.precision}
    figures["ours"] = seconds(lambda: encoder(pixels), 10) / len(pixels)
    exact = load_clip(clip.name).image(pixels)
    for name, tower in towers(clip.name, pixels):
        each = seconds(functools.partial(tower, pixels), 10) / len(pixels)
        cosine = F.cosine_similarity(tower(pixels), exact).mean().item()
        figures[name] = {"each": each, "cosine": cosine}
    return figures


def train_and_predict(cfg, task):
    """Seconds of each, after a first training has loaded all that they need."""
    folder, out, figures = task["folder"], Path(task["out"]), {}
    first = draw_photos(out / "few", 4, 2, (64, 64))
    model = idapl.train(first, out / "first", verbose=False)
    for work in ("train", "train again", "predict"):
        began = clock()
        if work == "predict":
            model.predict(folder)
        else:
            idapl.train(folder, out / work, verbose=False)
        figures[work] = clock() - began
    return figures


def image_tower(cfg, task):
    """Operations a second: of our image tower, and of lone products of its sizes."""
    clip = backbone(cfg)
    tower, layer = clip.image, clip.image.blocks[0].mlp[0]
    tokens, width, depth = len(tower.positions), tower.width, len(tower.blocks)
    pixels = torch.randn(clip.batch_size, 3, *cfg.INPUT.SIZE, device=clip.device)
    x = torch.randn(clip.batch_size * tokens, width, device=clip.device).to(layer.weight.dtype)
    lone, work = FrozenLinear(layer.weight, layer.bias, x.dtype), 2 * len(x) * layer.weight.numel()
    # The last block's output and MLP run on one token.
    per_image = (
        tokens * width * ((24 * depth - 18) * width + 4 * depth * tokens + 6 * tower.patch**2)
    )
    images = clip.batch_size / seconds(lambda: tower(pixels))
    return {
        "images": images,
        "tower": images * per_image,
        "best": work / seconds(lambda: lone(x), 2),
        "default": work / seconds(lambda: F.linear(x, layer.weight), 2),
    }


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    clock = getattr(time, task["clock"])
    base = recipe(task["trainer"], train_on=task["settings"].get("DATASET.TRAIN_ON", "images"))
    task["settings"] = base | task["settings"]
    # Steps read stored features, unless the task asks for fresh views.
    cfg = Request({"DATALOADER.VIEWS": 4} | task["settings"], own_data=False).lenient_config()
    memory = PeakMemory("cuda" if GPU else "cpu")
    figures = globals()[task["probe"]](cfg, task)
    print(f"\n{json.dumps(figures | {'memory': memory.mib()})}", flush=True)
    os._exit(0)  # a reference program's loader processes are not waited for
