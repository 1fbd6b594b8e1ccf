"""The Python that runs an exported model. It reads a file as `decoding.displayed` does."""

from idapl.data.images import Preprocessing

_WITH_PROFILES = """\
    with contextlib.suppress(KeyError, ImageCms.PyCMSError):  # no colour profile, or a broken one
        own, srgb = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        source = image if image.mode in ("L", "CMYK") else colours
        colours = ImageCms.profileToProfile(source, own, srgb, outputMode="RGB")
"""
_SHRINKING = "    image.draft(None, ({0}, {0}))  # shrinks a large JPEG as it is decoded\n"
_ONE_LABEL = "print(classes[scores[0].argmax()], scores[0].max(){more})"
_MANY_LABELS = "print([name for name, tag in zip(classes, labels[0]) if tag]{more})"


def usage(file: str, preprocessing: Preprocessing, outputs: list[str]) -> str:
    """A program that prints what the model in `file` makes of photo.jpg."""
    profiles, depth = preprocessing.colour_profiles, preprocessing.bit_depth
    in_bytes = "(np.asarray(image) / 257).round()"
    if depth < 16:
        in_bytes = f"(np.asarray(image) >> {depth - 8}).clip(0, 255)"
    more = ", unfamiliar[0]" if "unfamiliar" in outputs else ""
    shown = (_MANY_LABELS if "labels" in outputs else _ONE_LABEL).format(more=more)
    return f"""\
import {"contextlib, io, " if profiles else ""}json, numpy as np, onnxruntime
from PIL import Image, {"ImageCms, " if profiles else ""}ImageOps

def read(path):  # upright, in RGB, on white
    image = Image.open(path)
{_SHRINKING.format(preprocessing.least_side) if preprocessing.fast_jpeg else ""}\
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # {depth}-bit grey
        image = Image.fromarray({in_bytes}.astype("uint8"))
    colours, page = image.convert("RGB"), Image.new("RGB", image.size, "white")
{_WITH_PROFILES if profiles else ""}\
    page.paste(colours, mask=image.convert("RGBA") if image.has_transparency_data else None)
    return np.asarray(page)

model = onnxruntime.InferenceSession({file!r})
classes = json.loads(model.get_modelmeta().custom_metadata_map["classes"])
[{", ".join(outputs)}] = model.run(None, {{"images": read("photo.jpg")[None]}})
{shown}
"""
