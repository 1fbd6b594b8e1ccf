"""Windows and inner layers, against open_clip's own models, and IDAPLHead on every family."""

import pytest
import torch
from torch.nn import functional as F

from idapl.backbone.clip import load_clip
from idapl.backbone.survey import Watcher, window_masks
from idapl.categories import Category
from tests.backbone.families import FAMILIES, oracle
from tests.backbone.test_methods import built
from tests.support import examples


def pixels_for(clip, count=2):
    side = clip.description.image_size
    return torch.randn(count, 3, side, side, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("side", [2, 7, 14, 16, 24])
def test_windows_are_squares_that_cover_the_grid(side):
    masks = window_masks(torch.zeros(1, side**2, 1)).view(49, side, side)
    assert masks.any(0).all()
    assert (masks.any(1).sum(1) ** 2).equal(masks.sum((1, 2)))
    assert side != 14 or masks[9].nonzero().tolist() == [[2, 4], [2, 5], [3, 4], [3, 5]]


@pytest.mark.parametrize("family", ["clip", "resnet", "siglip", "clipa", "convnext", "eva"])
def test_summaries_are_of_open_clips_own_layers(saved, family):
    clip, visual = load_clip(saved(family)), oracle(saved(family))[0].visual
    pixels = pixels_for(clip)
    maps = visual.forward_intermediates(pixels)["image_intermediates"]
    maps = maps[1:] if family == "resnet" else maps  # its stem comes first
    summaries = clip.image.survey(pixels, windows=False).summaries
    assert len(summaries) >= 2
    for depth, spread, centre in zip(
        Watcher(len(maps)).depths, summaries[::2], summaries[1::2], strict=False
    ):
        layer = maps[depth - 1].movedim(1, -1)
        layer, margin = F.layer_norm(layer, layer.shape[-1:]), layer.shape[1] // 4
        torch.testing.assert_close(spread, layer.std((1, 2), correction=0), atol=1e-3, rtol=0)
        middle = layer[:, margin : -margin or None, margin : -margin or None]
        torch.testing.assert_close(centre, middle.mean((1, 2)), atol=1e-3, rtol=0)


def test_a_siglip_window_is_its_pool_on_those_patches_alone(saved):
    clip, trunk = load_clip(saved("siglip")), oracle(saved("siglip"))[0].visual.trunk
    tokens = trunk.forward_features(pixels_for(clip))
    expected = [trunk.forward_head(tokens[:, mask]) for mask in window_masks(tokens)]
    windows = clip.image.survey(pixels_for(clip), windows=True).windows
    torch.testing.assert_close(windows, torch.stack(expected, dim=1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_the_head_learns_on_every_family(saved, family):
    head = built("IDAPLHead", saved(family))
    pixels = pixels_for(head.clip, 6)
    pooled, labels = F.normalize(head.clip.image(pixels)), torch.arange(6) % 3
    for targets in (labels, F.one_hot(labels)):
        head.expect(multi_label=targets.ndim == 2)
        inputs = head.encoder(training=True)(pixels)
        torch.testing.assert_close(inputs[:, 0, : pooled.shape[1]], pooled, atol=1e-5, rtol=0)
        assert inputs.shape[1] >= 3
        head.fit(examples((inputs, targets)))
        scores = head.scorer([*head.classes, Category.named("gnu")])(inputs)
        assert scores.shape == (6, 4)
        assert scores.isfinite().all()
        assert targets.ndim == 2 or scores[:, :3].argmax(1).equal(labels)
