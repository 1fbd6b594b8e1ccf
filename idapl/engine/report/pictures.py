"""Small copies of images, to stand inside a page."""

import base64
import io
from pathlib import Path

from PIL import Image

from idapl.data.images import Preprocessing
from idapl.errors import IdaplError

SIDE = 192  # pixels. Even pure noise then takes under 40 kB of the page


def thumbnail(path: Path, preprocessing: Preprocessing, as_displayed: bool) -> str:
    """A JPEG's data address, in the colours that the model saw."""
    try:
        with Image.open(path) as original:
            original.draft(None, (SIDE, SIDE))  # a large JPEG decodes many times faster
            image = preprocessing.opened(original, as_displayed)
    except IdaplError:  # a JPEG without its end marker can be read only whole
        image = preprocessing.opened(path, as_displayed)
    image.thumbnail((SIDE, SIDE))
    image.info.clear()  # Pillow would copy the photograph's comment
    image.save(content := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
