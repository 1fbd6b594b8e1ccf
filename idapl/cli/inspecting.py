"""`idapl inspect`: what a saved model is."""

import json
from argparse import Namespace

from tabulate import tabulate

from idapl import api
from idapl.classifier import Classifier
from idapl.support.escaping import printable
from idapl.support.wording import counted, listed

_CLASSES_SHOWN = 30


def inspect(options: Namespace) -> None:
    """A few lines. `--all` adds every setting, and what the learned prompts are near to."""
    classifier = api.load(options.run, backbone=options.backbone, settings=options.settings)
    wanted = (options.json or options.all) and len(classifier.model.members) == 1
    words = classifier.nearest_words() if wanted else {}
    if options.json:
        facts = {"settings": classifier.settings, "classes": classifier.classes}
        print(json.dumps(facts | {"nearest_words": words}))
        return
    for title, text in _facts(classifier, options.all).items():
        print(f"{title + ':':12}{printable(text)}")
    if "evaluation" in classifier.results:
        print(f"\n{classifier.results.summary()}")
    if not options.all:
        print("\n--all adds every setting, and the words nearest to any learned prompts.")
        return
    settings = [(key, printable(str(value))) for key, value in classifier.settings.items()]
    print(f"\n{tabulate(settings, ['Setting', 'Value'])}")
    rows = [
        (printable(name), number, printable(", ".join(nearest)))
        for name, vectors in words.items()
        for number, nearest in enumerate(vectors, start=1)
    ]
    if rows:
        print(f"\n{tabulate(rows, ['Vector', '#', 'Nearest words'], disable_numparse=True)}")


def _facts(classifier: Classifier, every_class: bool) -> dict[str, str]:
    record, classes = classifier.model.record, classifier.classes
    kind = "caption" if "captions" in record["extra_resources"] else "image"
    changes = (f"{k} {v}" for k, v in record["changes"].items() if k != "MODEL.BACKBONE.NAME")
    facts = {
        "Method": record["method"],
        "Backbone": record["backbone"],
        "Trained on": f"{counted(record['examples'], kind)} of {record['dataset']}",
        "Gives": "any number of classes" if classifier.model.multi_label else "one class",
        "Classes": listed(classes, len(classes) if every_class else _CLASSES_SHOWN),
        "Settings": ", ".join(changes) or "the defaults",
    }
    return facts | {"Gives": f"{facts['Gives']} of {len(classes):,} for each image"}
