"""The model that a command names, and its `--classes`: as arguments, with commas, or in a file."""

import sys
from argparse import Namespace
from collections.abc import Container, Iterator

from idapl import api
from idapl.backbone.sources import names_backbone
from idapl.categories import normalised
from idapl.classifier import Classifier
from idapl.data.captions.files import CLASS_SUFFIXES, read_classes
from idapl.errors import IdaplError
from idapl.support.arguments import as_path
from idapl.support.wording import listed


def opened(options: Namespace) -> tuple[Classifier, list[str] | None]:
    """The model and the classes that a command is to use. A backbone may stand for the run."""
    if not names_backbone(options.run):
        classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
        return classifier, class_names(options.classes, classifier)
    if not options.classes:
        raise IdaplError(
            f"{options.run} is a backbone, which has no classes of its own. Name them, as in "
            "--classes cat dog."
        )
    if options.backbone:
        raise IdaplError(f"--backbone is for a run, but {options.run} is a backbone itself.")
    return api.zero_shot(_names_in(options.classes), options.run, settings=options.settings), None


def class_names(words: list[str] | None, classifier: Classifier) -> list[str] | None:
    """The names that `words` stand for. Says which of them the model does not know."""
    if not words:
        return None
    trained = {normalised(text) for c in classifier.model.classes for text in (c.name, c.key)}
    names = _names_in(words, trained)
    if untrained := [name for name in names if normalised(name) not in trained]:
        new = listed(untrained, len(untrained))
        print(f"Not trained, and so scored as new classes: {new}.", file=sys.stderr)
        if {*map(normalised, classifier.classes)} - {*map(normalised, names)}:
            print("To give a trained class a new name, use `idapl rename`.", file=sys.stderr)
    return names


def _names_in(words: list[str], trained: Container[str] = ()) -> list[str]:
    """From one file, or from the arguments."""
    if len(words) == 1 and normalised(words[0]) not in trained:
        file = as_path(words[0], "classes")
        if file.suffix.casefold() in CLASS_SUFFIXES or file.is_file():
            return [category.name for category in read_classes(file)]
    return [name for word in words for name in _split_at_commas(word, trained)]


def _split_at_commas(word: str, trained: Container[str]) -> Iterator[str]:
    """A comma separates names, unless it stands inside a trained one."""
    pieces = word.split(",")
    while pieces:
        lengths = range(len(pieces), 1, -1)
        length = next((n for n in lengths if normalised(",".join(pieces[:n])) in trained), 1)
        name, pieces = ",".join(pieces[:length]).strip(), pieces[length:]
        if name:
            yield name
