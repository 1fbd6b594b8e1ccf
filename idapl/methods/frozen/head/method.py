"""IDAPLHead: one pass over each image, no gradient step, and no validation images."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.backbone.encoders import Encoder, Layered
from idapl.categories import BARE, Category
from idapl.config.setting import Setting, Settings
from idapl.errors import IdaplError
from idapl.methods.frozen.head.classifying import ClassScorer, fit_classifier
from idapl.methods.frozen.head.features import rows_of
from idapl.methods.frozen.head.mixing import ByName, MixedScorer, corrected
from idapl.methods.frozen.head.tagging import TagScorer, fit_tagger
from idapl.methods.method import Batch, Examples, Method, Ruling
from idapl.methods.parts.anchors import anchors
from idapl.methods.parts.evidence import OFFSET, SLOPE, background, evidence
from idapl.methods.parts.familiarity import exemplars_and_distances, radius
from idapl.methods.parts.gaussian import class_statistics

_SAVED = ("centre", "weight", "bias", "naming", "texts", "exemplars", "distances", "kinds")


class IDAPLHead(Method):
    """Class names as a prior, and a residual from inner layers that is fitted in closed form."""

    recipe = {"MODEL.BACKBONE.NAME": "ViT-B-16-SigLIP2:webli"}
    node = "HEAD"
    FALSE_ALARMS = Setting(0.02, least=0, most=1, scoring=True)
    DESCRIPTIONS = Setting(True)
    multi_label = None
    cross_validates = True
    centre: Tensor  # this and the next three are those of `Fit`
    weight: Tensor
    bias: Tensor
    naming: Tensor
    texts: Tensor  # the classes' anchors and, if it tags, the background's after them
    exemplars: Tensor  # (exemplars, features), pooled
    kinds: Tensor  # (exemplars,), each one's class
    distances: Tensor  # sorted, from training images to the exemplars

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        for name in _SAVED:
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        reason = f"{cls.__name__} reads each image once, without augmentation"
        return super().overruled(settings) | {
            "INPUT.TRANSFORMS": Ruling(("normalize",), reason),
            "DATALOADER.VIEWS": Ruling(0, reason),
        }

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        return cls.DESCRIPTIONS.within(settings)

    @property
    def tags(self) -> bool:
        """Whether it was fitted to multi-label data."""
        return len(self.texts) > len(self.classes)

    def encoder(self, training: bool) -> Encoder:
        return Layered(self.clip)

    def fit(self, examples: Examples) -> None:
        if len(examples.groups.unique()) < 2:
            raise IdaplError("IDAPLHead needs two training images that are not near-copies.")
        batches = examples.plain()
        first = next(batches)
        self.texts = self.class_features(self.classes)
        if first[1].ndim == 2:
            self.texts = torch.cat([self.texts, background(self.clip, self.classes)])
        rows, by_name, targets = self._read(itertools.chain([first], batches), len(examples.groups))
        pooled = rows[:, 0, : self.clip.feature_width].clone()
        fit = (fit_tagger if self.tags else fit_classifier)(rows, by_name, targets, examples.groups)
        self.centre, self.weight, self.bias, self.naming, self.cross_validated, groups = fit
        kinds = torch.zeros_like(groups) if self.tags else targets
        kept, self.distances = exemplars_and_distances(pooled, kinds, groups)
        self.exemplars, self.kinds = pooled[kept], kinds[kept].float()
        self.to(self.clip.device)

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        if not len(self.texts):
            raise IdaplError("IDAPLHead has not been trained. ZeroshotCLIP needs no training.")
        return self._tagger(classes) if self.tags else self._classifier(classes)

    def class_features(self, classes: Sequence[Category]) -> Tensor:
        if not self.DESCRIPTIONS:
            classes = [dataclasses.replace(category, descriptions=()) for category in classes]
        return anchors(self.clip, classes)

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        described = self.DESCRIPTIONS and any(c.descriptions for c in self._new(classes))
        return ["descriptions of unseen classes"] if described else []

    def _read(self, batches: Iterable[Batch], count: int) -> tuple[Tensor, Tensor, Tensor]:
        """On the CPU: the examples' rows, what the names say of each, and the targets."""
        texts, rows, by_name, targets = self.clip.logit_scale * self.texts, None, [], []
        done = 0
        for inputs, part in batches:
            batch = rows_of(inputs)
            if rows is None:  # joining batches would hold the largest tensor twice
                rows = torch.empty(count, *batch.shape[1:])
            rows[done : done + len(batch)] = batch
            done += len(batch)
            if self.tags:
                by_name.append(evidence(inputs, texts, len(texts))[:, : len(self.classes)])
            else:
                by_name.append(inputs[:, 0, : texts.shape[1]] @ texts.T)
            targets.append(part)
        assert rows is not None
        return rows, torch.cat(by_name).cpu(), torch.cat(targets).cpu()

    def _new(self, classes: Sequence[Category]) -> list[Category]:
        return [category for category in classes if category.identity not in self.label_of]

    def _texts_and_places(self, classes: Sequence[Category]) -> tuple[Tensor, list[int]]:
        """`texts` and then the new classes' anchors, and where each of `classes` is among them."""
        new, further = self._new(classes), itertools.count(len(self.texts))
        texts = torch.cat([self.texts, self.class_features(new)]) if new else self.texts
        known = self.label_of
        return texts, [known[c.identity] if c.identity in known else next(further) for c in classes]

    def _tagger(self, classes: Sequence[Category]) -> nn.Module:
        texts, places = self._texts_and_places(classes)
        room = len(texts) - len(self.classes)  # new classes are scored as by ZeroshotTagger
        return TagScorer(
            self.centre,
            F.pad(self.weight, (0, 0, 0, room))[places],
            F.pad(self.bias, (0, room), value=OFFSET)[places],
            self.exemplars,
            radius(self.distances, self.FALSE_ALARMS),
            self.clip.logit_scale * texts,
            len(self.texts),
            F.pad(self.naming, (0, room), value=SLOPE)[places],
            places,
        )

    def _classifier(self, classes: Sequence[Category]) -> nn.Module:
        texts, places = self._texts_and_places(classes)
        scale, seen = self.clip.logit_scale, [at for at in places if at < len(self.classes)]
        trained = ClassScorer(
            self.centre,
            self.weight,
            self.bias,
            self.exemplars,
            radius(self.distances, self.FALSE_ALARMS),
            scale * self.texts,
            self.naming,
            seen or [0],
        )
        if len(seen) == len(classes):
            return trained
        weight, bias = texts[places], texts.new_zeros(len(places))
        if all(c.namespace in (BARE, self.classes[0].namespace) for c in classes):
            images = [(self.exemplars, self.kinds.long())]
            statistics = class_statistics(images, images, len(self.classes))
            weight, bias = corrected(weight, self.texts, statistics)
        is_seen = torch.tensor(places, device=self.clip.device) < len(self.classes)
        return MixedScorer(trained, ByName(scale * weight, scale * bias), is_seen)
