"""`idapl cache`."""

from argparse import Namespace

from idapl.support.files import cache_folder
from idapl.support.store import upkeep
from idapl.support.wording import counted


def cache(options: Namespace) -> None:
    """Shows what is stored, after pruning or clearing it if asked to."""
    limit = upkeep.limit()
    if options.action:
        upkeep.remove_loose_entries()
        upkeep.shrink(limit if options.action == "prune" else 0)
    packs = upkeep.packs()
    size = sum(pack.size for pack in packs)
    print(f"{cache_folder()}: {size / 1e9:,.2f} GB stored, in {counted(2 * len(packs), 'file')}.")
    print(f"The limit is {limit / 1e9:g} GB; {upkeep.LIMIT_VARIABLE} sets it.")
    if loose := sum(1 for _ in upkeep.loose_entries()):
        left = counted(loose, "file")
        print(f"An earlier release left {left} that nothing reads. Run `idapl cache prune`.")
