"""`idapl coop CHECKOUT ...`: its own train.py, unedited, with our trainers registered."""

import os
import runpy
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from idapl.errors import IdaplError


def launch(options: Namespace) -> None:
    script = Path(options.checkout).resolve() / "train.py"
    if not script.is_file():
        raise IdaplError(f"{script} does not exist: expected a CoOp, MaPLe or PromptSRC checkout.")
    dassl = [folder] if (folder := os.environ.get("DASSL_DIR")) else []
    sys.path[:0] = [str(script.parent), *dassl]
    if not find_spec("dassl"):
        raise IdaplError("Dassl cannot be imported. Set DASSL_DIR to a checkout of Dassl.pytorch.")
    try:
        from idapl.plugin import adjustments, registration
    except ModuleNotFoundError as error:
        raise IdaplError(
            f'Dassl needs {error.name}. In our checkout: pip install ".[dassl]"'
        ) from None
    adjustments.apply()
    registration.register_when_building()
    sys.argv = [str(script), *options.arguments]
    runpy.run_path(str(script), run_name="__main__")
