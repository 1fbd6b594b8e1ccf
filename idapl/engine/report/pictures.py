"""Small copies of images, to stand inside a page."""

import base64
import io
from pathlib import Path

from idapl.data.decoding import open_image
from idapl.data.images import Preprocessing

SIDE = 192  # pixels. Even pure noise then takes under 40 kB of the page


def thumbnail(path: Path, preprocessing: Preprocessing, as_displayed: bool) -> str:
    """A JPEG's data address, in the colours that the model saw."""
    depth, profiles = preprocessing.bit_depth, preprocessing.colour_profiles
    image = open_image(path, as_displayed, depth, profiles, least_side=SIDE)
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # Pillow would copy the photograph's comment
    image.save(content := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
