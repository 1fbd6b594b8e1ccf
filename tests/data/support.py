"""What the tests of users' data share."""

from idapl.data.image_reader import content_digest
from idapl.data.sources import load_for_training
from idapl.engine.settings.merging import configure
from idapl.engine.settings.recipes import recipe


def content(dataset):
    """The classes, and each part's images and labels, whatever the files are called."""
    parts = dataset.train, dataset.val, dataset.test
    images = [[(content_digest(s.path, True), s.labels) for s in part] for part in parts]
    return [category.key for category in dataset.classes], images


def config(data, **settings):
    """`__` stands for a dot."""
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return configure(recipe("CoOp"), {"DATASET.NAME": str(data), "SEED": 1, **dotted})


def load(data, multi_label=None, **settings):
    return load_for_training(config(data, **settings), multi_label)


def sizes(dataset):
    return len(dataset.train), len(dataset.val), len(dataset.test)
