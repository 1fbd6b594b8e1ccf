"""The resizing graph alone, against Pillow."""

import functools

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from idapl.data.images import Preprocessing
from idapl.engine.export.resizing import OPSET, resizing

FITS = {"crop": {}, "stretch": {"stretch": True}, "pad": {"pad": True, "stretch": True}}
SIDES = st.integers(3, 150)


@functools.cache
def session_of(preprocessing):
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(resizing(preprocessing), opset_imports=opsets, ir_version=10)
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear", "nearest"])
@pytest.mark.parametrize("fit", FITS)
@given(height=SIDES, width=SIDES)
@example(height=1, width=1)
@example(height=32, width=32)
@example(height=32, width=33)  # a crop's corner rounds to even: down here, and up in the next
@example(height=35, width=32)
@example(height=64, width=5)  # so does a padded side
@example(height=3, width=1001)  # a strip, whose ends are cut off first
@example(height=1200, width=900)
def test_it_gives_the_pixels_that_pillow_gives(fit, interpolation, height, width):
    preprocessing = Preprocessing(32, interpolation, (0,) * 3, (1,) * 3, **FITS[fit])
    images = np.random.default_rng(height).integers(0, 256, (2, height, width, 3), dtype=np.uint8)
    [found] = session_of(preprocessing).run(None, {"images": images})
    expected = np.stack([preprocessing.cropped(Image.fromarray(image)) for image in images])
    assert found.shape == expected.shape
    difference = np.abs(found.astype(int) - expected)
    if interpolation == "nearest":
        assert not difference.any()
    else:  # onnxruntime works out the filter in fp32, so a few sums round the other way
        assert difference.max() <= 2
        assert difference.mean() < 0.05
