"""What was typed to a checkout's train.py. Its configuration alone does not tell."""

import argparse
import sys
from typing import Any

from idapl.config.tree import flatten
from idapl.engine.settings.coop_flags import FLAGS, check_flags, flag_settings
from idapl.support.arguments import as_path

_PATH_FLAGS = ("--config-file", "--dataset-config-file", "--model-dir")


def flags() -> argparse.Namespace:
    """Those that every checkout has. Any others are passed over."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for name in FLAGS.keys() - {"seed", "transforms"}:
        parser.add_argument(f"--{name.replace('_', '-')}")
    for name in _PATH_FLAGS:
        parser.add_argument(name)
    for name in ("--seed", "--load-epoch"):
        parser.add_argument(name, type=int)
    parser.add_argument("--transforms", nargs="+")
    parser.add_argument("--eval-only", action="store_true")
    try:
        return parser.parse_known_args()[0]
    except argparse.ArgumentError:  # another program's flags
        return parser.parse_args([])


def typed_settings(theirs: Any) -> dict[str, Any]:
    """The settings that the command line gave, with the values that the checkout made of them."""
    flat, options = flatten(theirs), flags()
    typed = {key: flat[key] for key in [*flag_settings(options), *sys.argv[1:]] if key in flat}
    if options.seed == 0 and "SEED" not in sys.argv:  # the checkouts test `if args.seed`
        typed["SEED"] = 0
    return typed


def mend() -> None:
    """Before train.py reads them: refuses what it would pass over, and makes seed 0 count."""
    options = flags()
    check_flags(options)
    for at, word in enumerate(sys.argv):
        if word.startswith("~/"):
            sys.argv[at] = str(as_path(word, "An argument"))
    if options.seed == 0 and "SEED" not in sys.argv:
        sys.argv += ["SEED", "0"]
