"""For methods that are fitted to each image as it would be tested."""

from idapl.methods.method import Ruling


def without_augmentation(method: str) -> dict[str, Ruling]:
    """What such a method overrules."""
    reason = f"{method} reads each image once, without augmentation"
    return {
        "INPUT.TRANSFORMS": Ruling(("normalize",), reason),
        "DATALOADER.VIEWS": Ruling(0, reason),
    }
