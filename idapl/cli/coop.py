"""`idapl coop CHECKOUT ...`: its own train.py, unedited, with our trainers registered."""

import os
import runpy
import sys
from argparse import Namespace
from importlib.util import find_spec

from idapl.errors import IdaplError
from idapl.support.arguments import as_path


def launch(options: Namespace) -> None:
    """Runs the checkout's train.py in this process."""
    script = as_path(options.checkout, "CHECKOUT").resolve() / "train.py"
    if not script.is_file():
        raise IdaplError(f"{script} does not exist: expected a CoOp, MaPLe or PromptSRC checkout.")
    if folder := os.environ.get("DASSL_DIR"):
        sys.path.insert(0, str(as_path(folder, "DASSL_DIR")))
    sys.path.insert(0, str(script.parent))
    if not find_spec("dassl"):
        raise IdaplError("Dassl cannot be imported. Set DASSL_DIR to a checkout of Dassl.pytorch.")
    try:
        from idapl.plugin import adjustments, command_line, registration
    except ModuleNotFoundError as error:
        raise IdaplError(
            f'Dassl needs {error.name}. In our checkout: pip install ".[dassl]"'
        ) from None
    sys.argv = [str(script), *options.arguments]
    command_line.mend()
    adjustments.apply()
    registration.register_when_building()
    runpy.run_path(str(script), run_name="__main__")
