"""IDAPLPlus: CoOpIDAPL's prompts, a Gaussian head for seen classes, and anchors for unseen ones.

An anchor is a class's zero-shot feature, corrected for the domain. A gate, in which seen classes
have little advantage, decides how likely an image is to be of a seen class at all. The prompts and
the head share that likelihood out among the seen classes, and the anchors share out the rest. The
head follows GDA (Wang et al., 2024).
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from idapl.backbone.clip import Clip
from idapl.categories import BARE, DEFAULT_TEMPLATE, Category
from idapl.config.tree import Config, Setting
from idapl.methods.idapl import CoOpIDAPL, mean_descriptions
from idapl.methods.method import Batch
from idapl.methods.scorers import LinearScorer

SCORING = {
    "TRAINER.PLUS.HEAD_WEIGHT": Setting(0.15, least=0),
    "TRAINER.PLUS.PROMPT_SHARE": Setting(0.5, least=0, most=1),
    "TRAINER.PLUS.ANCHOR_SHARE": Setting(0.25, least=0, most=1),
    "TRAINER.PLUS.CENTRING": Setting(True),
    "TRAINER.PLUS.SCALING": Setting(True),
    "TRAINER.PLUS.UNSEEN_DESCRIPTIONS": Setting(True),
}
SETTINGS = SCORING | {"TRAINER.PLUS.PLAIN_SHARE": Setting(0.5, least=0, most=1)}
BROAD = 0.7  # a domain whose class means are no more alike than this gets no correction


class IDAPLPlus(CoOpIDAPL):
    recipes = {"images": "vit_b16_ep25"}
    settings = CoOpIDAPL.settings | SETTINGS
    scoring_keys = tuple(SCORING)
    reference_keys = {}
    shots: Tensor  # images a class: their geometric mean
    means: Tensor  # (classes, features), of the training images
    covariance: Tensor  # (features, features), within classes
    anchors: Tensor  # (2, classes, features), from names alone and with descriptions

    def __init__(self, clip: Clip, cfg: Config, classes: Sequence[Category]) -> None:
        super().__init__(clip, cfg, classes)
        self.plus, width = cfg.TRAINER.PLUS, clip.feature_width
        self.register_buffer("shots", torch.ones(()))
        self.register_buffer("means", torch.zeros(len(classes), width))
        self.register_buffer("covariance", torch.zeros(width, width))
        self.register_buffer("anchors", torch.zeros(2, len(classes), width))

    @classmethod
    def reads_descriptions(cls, cfg: Config, training: bool) -> bool:
        return cfg.TRAINER.IDAPL.DESCRIPTIONS and (training or cfg.TRAINER.PLUS.UNSEEN_DESCRIPTIONS)

    @torch.no_grad()
    def calibrate(self, plain: Iterable[Batch], augmented: Iterable[Batch]) -> None:
        """Partly from the plain view, as test images come, and partly from crops, which vary."""
        counts, plain_means, plain_squares = self._moments(plain)
        _, means, squares = self._moments(augmented)
        share = self.plus.PLAIN_SHARE
        means, squares = means.lerp(plain_means, share), squares.lerp(plain_squares, share)
        self.shots.fill_(counts.log().mean().exp())
        self.means[:] = means
        self.covariance[:] = squares - means.T @ (means * counts / counts.sum())
        self.anchors[:] = self._frozen_anchors

    def extra_resources(self, classes: Sequence[Category]) -> list[str]:
        scored, described = self._as_scored(classes)
        if not described or set(scored) <= set(self.classes):
            return []
        unseen = any(category.identity not in self.label_of for category in scored)
        return ["descriptions of unseen classes" if unseen else "class descriptions"]

    def scorer(self, classes: Sequence[Category]) -> nn.Module:
        labels = [self.label_of.get(category.identity) for category in classes]
        seen = [label for label in labels if label is not None]
        unseen = [c for c, label in zip(classes, labels, strict=True) if label is None]
        is_seen = torch.tensor([label is not None for label in labels], device=self.clip.device)

        trained_texts = self.class_features(self.classes)
        texts = trained_texts.new_empty(len(classes), self.clip.feature_width)
        texts[is_seen] = trained_texts[seen]
        if unseen:
            texts[~is_seen] = self.class_features(unseen)
        anchors, trained = self._anchors(classes)
        at_home = all(c.namespace in (BARE, self.classes[0].namespace) for c in unseen)
        anchored = self._corrected(anchors, trained, at_home)
        blends = (
            F.normalize(frozen.lerp(prompted, self.plus.PROMPT_SHARE), dim=-1)
            for frozen, prompted in ((anchors, texts), (trained, trained_texts))
        )
        gate = self._corrected(next(blends), next(blends), at_home)

        share, (head_weight, head_bias) = self.plus.ANCHOR_SHARE, self._head()
        weight, bias = anchored.weight.clone(), anchored.bias.clone()
        prompted = self.clip.logit_scale * texts[is_seen]
        weight[is_seen] = prompted.lerp(weight[is_seen], share) + head_weight[seen]
        bias[is_seen] = share * bias[is_seen] + head_bias[seen]
        return GatedScorer(gate, LinearScorer(weight, bias), is_seen)

    def _as_scored(self, classes: Sequence[Category]) -> tuple[list[Category], bool]:
        """Seen classes as they were trained, and whether the anchors come from descriptions.

        Described and bare anchors score on different levels, so a list takes one kind.
        """
        trained = {category.identity: category for category in self.classes}
        own = [trained.get(category.identity, category) for category in classes]
        filled = [
            dataclasses.replace(category, descriptions=category.descriptions or given.descriptions)
            for category, given in zip(own, classes, strict=True)
        ]
        described = self.plus.UNSEEN_DESCRIPTIONS and all(c.descriptions for c in filled)
        return filled if described else own, described

    def _anchors(self, classes: Sequence[Category]) -> tuple[Tensor, Tensor]:
        """Those of `classes`, and those of the same kind of all trained classes."""
        scored, described = self._as_scored(classes)
        trained = self.anchors[int(described)]
        known = dict(zip(self.classes, trained, strict=True))
        if new := [category for category in scored if category not in known]:
            known |= zip(new, self._frozen(new, described), strict=True)
        return torch.stack([known[category] for category in scored]), trained

    def _moments(self, batches: Iterable[Batch]) -> tuple[Tensor, Tensor, Tensor]:
        """Counts (classes, 1), class means, and the mean outer product of a feature with itself."""
        sums = torch.zeros_like(self.means, dtype=torch.float64)
        counts, squares = sums.new_zeros(len(sums), 1), sums.new_zeros(self.covariance.shape)
        for features, labels in batches:
            members, features = F.one_hot(labels, len(sums)).T.double(), features.double()
            counts += members.sum(1, keepdim=True)
            sums += members @ features
            squares += features.T @ features
        return counts, sums / counts, squares / counts.sum()

    def _head(self) -> tuple[Tensor, Tensor]:
        """Linear discriminants of Gaussians that share one covariance."""
        centre, variance = self.means.mean(0), self.covariance.diag().mean().clamp(min=1e-6)
        sphere = torch.eye(len(centre), device=centre.device) * variance
        # Few images give noisy means. From 128 at one shot to 1/2 at 16, this quietens the head.
        shrinkage = 128 / self.shots.clamp(max=16) ** 2
        weight = torch.linalg.solve(self.covariance + shrinkage * sphere, (self.means - centre).T).T
        weight = self.plus.HEAD_WEIGHT * weight
        return weight, -(weight * (self.means + centre)).sum(1) / 2

    def _corrected(self, anchors: Tensor, trained: Tensor, at_home: bool) -> LinearScorer:
        """In a narrow domain, some texts match every image and some vary more: undo both."""
        centre, trained_centre = self.means.mean(0), trained.mean(0)
        likeness = centre.square().sum() / self.means.square().sum(1).mean()
        strength = at_home * ((likeness - BROAD) / (1 - BROAD)).clamp(min=0)
        spread, apart = self.means - centre, trained - trained_centre

        # Class means ≈ offset + slope × anchor. The offset belongs to the domain, not to a class.
        slope = (spread * apart).sum() / apart.square().sum().clamp(min=1e-12)
        offset = self.plus.CENTRING * strength * (centre - slope * trained_centre)

        total = self.covariance + spread.T @ spread / len(spread)
        weight = anchors - trained_centre
        usual, own = (((w @ total) * w).sum(1).clamp(min=1e-12).sqrt() for w in (apart, weight))
        weight = weight * (usual.mean() / own)[:, None] ** (self.plus.SCALING * strength / 2)
        return LinearScorer(
            self.clip.logit_scale * weight, -self.clip.logit_scale * weight @ offset
        )

    def _frozen(self, classes: Sequence[Category], described: bool) -> Tensor:
        """Zero-shot features of each class's template, filled with its descriptions or its name."""

        def filled(category: Category) -> Category:
            texts = category.descriptions if described else ()
            if texts and category.template == DEFAULT_TEMPLATE:
                return category  # this template names no domain, so would only garble a sentence
            texts = texts or (category.text,)
            sentences = (category.template.replace("{}", text.rstrip(".")) for text in texts)
            return dataclasses.replace(category, descriptions=tuple(sentences))

        return F.normalize(mean_descriptions(self.clip, [*map(filled, classes)]), dim=-1)

    @functools.cached_property
    def _frozen_anchors(self) -> Tensor:
        return torch.stack([self._frozen(self.classes, described) for described in (False, True)])


class GatedScorer(nn.Module):
    """The gate gives the seen and the unseen classes their totals; `within` divides each."""

    is_seen: Tensor

    def __init__(self, gate: LinearScorer, within: LinearScorer, is_seen: Tensor) -> None:
        super().__init__()
        self.gate, self.within = gate, within
        self.register_buffer("is_seen", is_seen)

    def forward(self, features: Tensor) -> Tensor:
        scores = self.within(features)
        return scores - self._totals(scores) + self._totals(self.gate(features))

    def _totals(self, scores: Tensor) -> Tensor:
        """For each class, the log-sum-exp over its own group."""
        seen, unseen = (
            scores.masked_fill(others, torch.finfo(scores.dtype).min).logsumexp(1, keepdim=True)
            for others in (~self.is_seen, self.is_seen)
        )
        return torch.where(self.is_seen, seen, unseen)
