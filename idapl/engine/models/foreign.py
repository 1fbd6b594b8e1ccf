"""Opens the checkpoints that CoOp, CoCoOp, MaPLe, PromptSRC and the authors' IDAPL write."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from idapl.backbone.clip import Clip
from idapl.backbone.description import Capability
from idapl.backbone.text import TextTower
from idapl.categories import Category
from idapl.config.tree import Config
from idapl.engine.models.model import Model
from idapl.engine.models.state import build_method, load_learned
from idapl.engine.settings.inputs import backbone
from idapl.errors import IdaplError
from idapl.methods.registry import method_named, methods
from idapl.support.files import read_text
from idapl.support.torch_archives import read_archive

# What the reference programs save of frozen CLIP, beside what they learned.
_FROZEN = re.compile(r".*token_(prefix|suffix)|logit_scale|(.*ZS_)?(image|text)_encoder\..*")


def find_checkpoint(folder: Path, epoch: int | None) -> Path | None:
    """That epoch's; else the best, if one was kept; else the last one saved."""
    for name in {method.reference_folder for method in methods().values()} - {""}:
        inner = folder / name
        if not any(inner.glob("model*.pth.tar*")):
            continue
        if epoch is not None:
            return inner / f"model.pth.tar-{epoch}"
        best = inner / "model-best.pth.tar"
        return best if best.is_file() else inner / read_text(inner / "checkpoint").strip()
    return None


def load_checkpoint(path: Path, cfg: Config, family: Sequence[Category]) -> Model:
    """`cfg` supplies the settings, and `family` the identities, that a checkpoint lacks."""
    content = read_archive(path)
    state = {k.removeprefix("state_dict."): v for k, v in content.items() if isinstance(v, Tensor)}
    state = {key: value.float() for key, value in state.items() if f"state_dict.{key}" in content}
    clip = backbone(cfg)
    clip.description.require([Capability.TEXT_PROMPTS], "A checkpoint of prompts")
    names = _class_names(state, clip, path)
    tensors = _renamed(state, method_named(cfg.TRAINER.NAME).reference_keys)
    # The names follow frozen words in some methods; a throw-away instance tells how many.
    lead: Any = getattr(build_method(cfg, family[:1]), "frozen_words", [])
    names = [name[len(lead) :] for name in names]
    record = {"method": cfg.TRAINER.NAME, "imported": path.name}
    model = Model(cfg, _identified(names, family, clip.text), record)
    load_learned(model.method, tensors, path)
    return model


def _renamed(state: dict[str, Tensor], patterns: dict[str, str]) -> dict[str, Tensor]:
    """Unknown keys keep their names, so that loading refuses them."""
    groups: dict[str, list[Tensor]] = {}
    for key, tensor in state.items():
        names = [m.expand(name) for p, name in patterns.items() if (m := re.fullmatch(p, key))]
        if names or not _FROZEN.fullmatch(key):
            groups.setdefault(names[0] if names else key, []).append(tensor)
    # Several tensors under one name are each class's (1, tokens, width), in class order.
    return {
        name: group[0] if len(group) == 1 else torch.cat([part[0] for part in group])
        for name, group in groups.items()
    }


def _class_names(state: dict[str, Tensor], clip: Clip, path: Path) -> list[list[int]]:
    """A checkpoint names no class, but holds the embedded tokens that follow each context."""
    embedded = {key.rpartition(".")[2]: tensor for key, tensor in state.items()}
    if "token_prefix" not in embedded or "token_suffix" not in embedded:
        raise IdaplError(f"{path} holds no learned prompts.")
    words, start = clip.text.words.cpu(), embedded["token_prefix"][0]
    expected, end = words[clip.text.start], clip.text.end[0]
    if start.shape != expected.shape or not start.allclose(expected, atol=1e-4):
        raise IdaplError(f"{path} was trained on another backbone than {clip.name}.")
    token_of = {row.tobytes(): token for token, row in enumerate(words.half().numpy())}
    suffixes = embedded["token_suffix"].half().numpy()
    tokens = [[token_of.get(row.tobytes(), end) for row in suffix] for suffix in suffixes]
    return [row[: row.index(end)] for row in tokens]


def _identified(
    names: list[list[int]], family: Sequence[Category], tower: TextTower
) -> list[Category]:
    """It was trained on these classes only if its list starts or ends as theirs does."""
    classes = [
        Category("checkpoint", str(label), tower.decode(name).removesuffix(".").strip())
        for label, name in enumerate(names)
    ]
    count = min(len(names), len(family))
    for part in (slice(count), slice(-count, None)):
        if names[part] == [tower.tokenize(f"{category.text}.") for category in family[part]]:
            classes[part] = family[part]
            break
    return classes
