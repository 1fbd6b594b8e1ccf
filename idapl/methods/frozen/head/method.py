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
from idapl.methods.frozen.head.mixing import MixedScorer, Strangeness, sketched, spacing
from idapl.methods.frozen.head.tagging import TagScorer, fit_tagger
from idapl.methods.method import Batch, Examples, Method, Ruling
from idapl.methods.parts.anchors import anchors
from idapl.methods.parts.domain import corrected
from idapl.methods.parts.evidence import SLOPE, background, evidence, usual_offset
from idapl.methods.parts.familiarity import exemplars_and_distances, radius
from idapl.methods.parts.gaussian import class_statistics
from idapl.methods.parts.scorers import LinearScorer
from idapl.methods.parts.unaugmented import without_augmentation


class IDAPLHead(Method):
    """Class names as a prior, and a residual from inner layers that is fitted in closed form."""

    recipe = {"MODEL.BACKBONE.NAME": "ViT-B-16-SigLIP2:webli", "MODEL.PRECISION": "fast"}
    node = "HEAD"
    FALSE_ALARMS = Setting(0.02, least=0, most=1, scoring=True)
    DESCRIPTIONS = Setting(True)
    multi_label = None
    cross_validates = True
    tags: Tensor  # 1 if its data is multi-label
    centre: Tensor  # this and the next four are those of `Fit`
    factor: Tensor
    weight: Tensor
    bias: Tensor
    naming: Tensor
    texts: Tensor  # the classes' anchors and, if it tags, the background's after them
    exemplars: Tensor  # (exemplars, features): the pooled features of some training images
    distances: Tensor  # sorted, from training images to the exemplars
    kinds: Tensor  # unless it tags: the exemplars' classes, their sketches, and how close those lie
    sketches: Tensor
    spacing: Tensor

    def __init__(self, clip: Clip, settings: Settings, classes: Sequence[Category]) -> None:
        super().__init__(clip, settings, classes)
        self.register_buffer("tags", torch.zeros(()))
        fitted = "centre", "factor", "weight", "bias", "naming", "texts"
        for name in (*fitted, "exemplars", "distances", "kinds", "sketches", "spacing"):
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | without_augmentation(cls.__name__)

    @classmethod
    def reads_descriptions(cls, settings: Settings, training: bool) -> bool:
        return cls.DESCRIPTIONS.within(settings)

    def expect(self, multi_label: bool) -> None:
        self.tags.fill_(multi_label)

    def encoder(self, training: bool) -> Encoder:
        return Layered(self.clip, windows=bool(self.tags))

    def fit(self, examples: Examples) -> None:
        if len(examples.groups.unique()) < 2:
            raise IdaplError("IDAPLHead needs two training images that are not near-copies.")
        self.texts = self.class_features(self.classes)
        if self.tags:
            self.texts = torch.cat([self.texts, background(self.clip, self.classes)])
        rows, by_name, targets = self._read(examples.plain(), len(examples.groups))
        pooled = rows[:, 0, : self.clip.feature_width].clone()
        fit = (fit_tagger if self.tags else fit_classifier)(rows, by_name, targets, examples.groups)
        self.centre, self.factor, self.weight, self.bias, self.naming = fit[:5]
        self.cross_validated, self.left_out_together = fit.held_out, fit.groups
        kinds = torch.zeros_like(fit.groups) if self.tags else targets
        kept, self.distances = exemplars_and_distances(pooled, kinds, fit.groups)
        self.exemplars = pooled[kept]
        if not self.tags:
            self.kinds, self.sketches = kinds[kept].float(), sketched(rows[kept])
            self.spacing = spacing(self.sketches, kinds[kept], fit.groups[kept])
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
            batch = inputs[:, : Layered.WINDOWS.start] if self.tags else inputs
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
            F.pad(self.bias, (0, room), value=usual_offset(len(self.classes)))[places],
            self.exemplars,
            radius(self.distances, self.FALSE_ALARMS),
            self.clip.logit_scale * texts,
            len(self.texts),
            F.pad(self.naming, (0, room), value=SLOPE)[places],
            places,
        )

    def _classifier(self, classes: Sequence[Category]) -> nn.Module:
        texts, places = self._texts_and_places(classes)
        scale, count = self.clip.logit_scale, len(self.classes)
        trained = ClassScorer(
            self.centre,
            self.weight,
            self.bias,
            self.exemplars,
            radius(self.distances, self.FALSE_ALARMS),
            scale * self.texts,
            self.naming,
            [at if at < count else 0 for at in places],  # a new class's column is not read
        )
        if max(places) < count:
            return trained
        weight, bias = texts[places], texts.new_zeros(len(places))
        if all(c.namespace in (BARE, self.classes[0].namespace) for c in classes):
            images = [(self.exemplars, self.kinds.long())]
            statistics = class_statistics(images, images, len(self.classes))
            weight, bias = corrected(weight, self.texts, statistics)
        is_seen = torch.tensor(places, device=self.clip.device) < count
        strangeness = Strangeness(self.centre, self.factor, self.sketches, self.spacing)
        return MixedScorer(
            trained, LinearScorer(scale * weight, scale * bias), strangeness, is_seen
        )
