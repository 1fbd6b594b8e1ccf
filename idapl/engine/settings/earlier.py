"""What a command takes over from the run that its output folder already holds."""

from pathlib import Path
from typing import Any

from idapl.backbone.names import name_from_format_1
from idapl.config.tree import read_yaml
from idapl.engine.run_folder import CONFIG_FILE, has_our_settings

_CHOICES = ("TRAINER.NAME", "MODEL.BACKBONE.NAME")
# Their defaults have changed since format 1.
_FORMAT_1_DEFAULTS = ("DATALOADER.VIEWS", "INPUT.TRANSFORMS", "INPUT.STRETCH")


def taken_over(folder: Path, replacing: bool) -> dict[str, Any]:
    """Its method and backbone, so that repeating a command finds the run whatever today's defaults.

    Unless it is being replaced, a run of format 1 also keeps how it saw its images.
    """
    if not has_our_settings(folder):
        return {}
    stored = read_yaml(folder / CONFIG_FILE)
    taken = {key: stored[key] for key in _CHOICES if key in stored}
    if "INPUT.PAD" in stored or replacing:
        return taken
    taken["MODEL.BACKBONE.NAME"] = name_from_format_1(stored.get("MODEL.BACKBONE.NAME", ""))
    taken |= {key: stored[key] for key in _FORMAT_1_DEFAULTS if key in stored}
    return taken | {"INPUT.COLOUR_PROFILES": False}
