"""The backbone and the preprocessing that a configuration stands for."""

from idapl.backbone.clip import Clip, load_clip
from idapl.config.tree import Config
from idapl.data.images import Preprocessing
from idapl.engine.device import device_of, precision_of
from idapl.errors import IdaplError
from idapl.methods.registry import method_named


def backbone(cfg: Config) -> Clip:
    """The frozen CLIP, on the device and in the precision of this run."""
    return load_clip(cfg.MODEL.BACKBONE.NAME, device_of(cfg), precision_of(cfg))


def preprocessing(cfg: Config, clip: Clip, training: bool = False) -> Preprocessing:
    """How this run turns an image into pixels, for training or else for scoring."""
    node, size = cfg.INPUT, cfg.INPUT.SIZE[0]
    # Dense methods may ask for a finer grid; towers of our own can resize their positions for it.
    resizable = method_named(cfg.TRAINER.NAME).multi_label is not False and size % 32 == 0
    own = clip.description.image_size
    fits = size == own or (resizable and clip.description.resizable)
    if (size, size) != node.SIZE or not fits:
        raise IdaplError(f'{clip.name} needs INPUT.SIZE "({own}, {own})".')
    normalize = "normalize" in node.TRANSFORMS
    cropped = training and "random_resized_crop" in node.TRANSFORMS
    return Preprocessing(
        size=size,
        interpolation=node.INTERPOLATION,
        mean=node.PIXEL_MEAN if normalize else (0.0,) * 3,
        std=node.PIXEL_STD if normalize else (1.0,) * 3,
        stretch=not cropped if training else node.STRETCH,  # as Dassl does without a crop
        pad=node.PAD,
        crop_area=node.RRCROP_SCALE if cropped else None,
        margins=training and "random_margins" in node.TRANSFORMS,
        flip=training and "random_flip" in node.TRANSFORMS,
        bit_depth=node.BIT_DEPTH or 16,
        colour_profiles=node.COLOUR_PROFILES,
        fast_jpeg=node.FAST_JPEG,
    )
