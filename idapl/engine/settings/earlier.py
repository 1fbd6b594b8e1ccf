"""What a command takes over from the run that its output folder already holds."""

from pathlib import Path
from typing import Any

from idapl.backbone.names import name_from_format_1
from idapl.config.setting import Settings
from idapl.config.tree import read_yaml
from idapl.engine.models.migration import FORMAT_1_HAD, WARM_UP, is_format_1
from idapl.engine.run_folder import CONFIG_FILE, has_our_settings
from idapl.errors import IdaplError

_CHOICES = ("TRAINER.NAME", "MODEL.BACKBONE.NAME")
# Their defaults have changed since format 1.
_FORMAT_1_DEFAULTS = ("DATALOADER.VIEWS", "INPUT.TRANSFORMS", "INPUT.STRETCH", WARM_UP)


def taken_over(folder: Path, asked: Settings, replacing: bool) -> dict[str, Any]:
    """Its method and backbone, so that repeating a command finds the run whatever today's defaults.

    Unless it is being replaced, it also keeps its precision or, in format 1, how it saw its images.
    """
    try:
        stored = read_yaml(folder / CONFIG_FILE) if has_our_settings(folder) else {}
    except IdaplError:  # damaged; the model itself will tell which run this is
        stored = {}
    if not stored.keys() >= {*_CHOICES} or _learns_from(stored) != _learns_from(asked):
        return {}
    taken = {key: stored[key] for key in _CHOICES}
    if not is_format_1(stored):
        precision = {key: stored[key] for key in stored.keys() & {"MODEL.PRECISION"}}
        return taken if replacing else taken | precision
    taken["MODEL.BACKBONE.NAME"] = name_from_format_1(stored["MODEL.BACKBONE.NAME"])
    if replacing:
        return taken
    return taken | {key: stored[key] for key in _FORMAT_1_DEFAULTS if key in stored} | FORMAT_1_HAD


def _learns_from(settings: Settings) -> str:
    if settings.get("DATASET.NAME"):
        return "images"
    return "captions" if settings.get("DATASET.CAPTIONS") else "names"
