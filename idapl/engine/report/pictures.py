"""Small copies of images, to stand inside a page."""

import base64
import io
from pathlib import Path

from PIL import Image

from idapl.data.decoding import open_image
from idapl.data.images import Preprocessing
from idapl.support.store.facts import Version, remembered

SIDE = 192  # pixels. Even pure noise then takes under 40 kB of the page


def thumbnail(path: Path, preprocessing: Preprocessing, as_displayed: bool) -> str:
    """A JPEG's data address, in the colours that the model saw."""
    how = as_displayed, preprocessing.bit_depth, preprocessing.colour_profiles, SIDE
    version = Version.of(path, path.stat())
    return remembered("thumbnails", version, lambda: _address(open_image(path, *how)), how)


def _address(image: Image.Image) -> str:
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # Pillow would copy the photograph's comment
    image.save(content := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
