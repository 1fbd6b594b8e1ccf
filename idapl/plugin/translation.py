"""A checkout's configuration, in our terms."""

from typing import Any

from dassl.config import get_cfg_default

from idapl.config.tree import flatten, read_yaml
from idapl.engine.settings.coop_flags import check_flags, request_of
from idapl.engine.settings.merging import parsed
from idapl.engine.settings.resolving import Request
from idapl.errors import IdaplError
from idapl.methods.registry import all_settings
from idapl.plugin.command_line import flags, typed_settings
from idapl.support.arguments import as_path

_OF_TRAINING = ("INPUT.", "DATALOADER.", "OPTIM.", "MODEL.")


def translate_config(theirs: Any) -> Request:
    """A setting that only Dassl or the checkout's own trainers implement is refused."""
    flat, untouched, known = flatten(theirs), flatten(get_cfg_default()), all_settings()
    options, typed = flags(), typed_settings(theirs)
    check_flags(options)
    for key in flat.keys() - known.keys():
        changed = key in untouched and flat[key] != untouched[key]
        of_a_trainer = key in typed and key.startswith("TRAINER.")
        if of_a_trainer or (changed and key.startswith(_OF_TRAINING)):
            raise IdaplError(f"{theirs.TRAINER.NAME} does not support {key} {flat[key]}.")
    files, given = written_settings(theirs), {key: typed[key] for key in typed.keys() & known}
    if not options.trainer:  # a program has built this configuration, so it is complete
        return Request({}, files, given, own_data=False)
    return request_of(options, files, given, own_data=False)


def written_settings(theirs: Any) -> dict[str, Any]:
    """Of the keys that we know and that were not typed, those that are more than a default."""
    flat, known, options = flatten(theirs), all_settings(), flags()
    named: set[str] = set()
    for file in filter(None, (options.dataset_config_file, options.config_file)):
        named |= read_yaml(as_path(file, "A file of settings")).keys()
    untyped = flat.keys() & known.keys() - typed_settings(theirs).keys()
    return parsed(
        {
            key: flat[key]
            for key in untyped
            if key in named or known[key].parse(key, flat[key]) != known[key].default
        }
    )
