"""`ImageClassifier`: training and predicting as a scikit-learn estimator."""

import json
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, column_or_1d

from idapl import api
from idapl.categories import normalised
from idapl.data.own.staging import as_files, staging_folder
from idapl.engine.models.readout import Readout
from idapl.errors import IdaplError
from idapl.support.arguments import PathLike


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """`X` has one image a row, in any form that `Classifier.predict` takes but a folder.

    `y` has one label an image, or a column of 0 and 1 for each class. The model reads the classes'
    names, so give `class_names` where the labels are numbers: a dictionary, or a list in the order
    of `classes_`. The other parameters are those of `idapl.train`.
    """

    def __init__(
        self,
        method: str | None = None,
        backbone: PathLike | None = None,
        *,
        class_names: Mapping[Any, str] | Sequence[str] | None = None,
        descriptions: PathLike | None = None,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.backbone, self.class_names = method, backbone, class_names
        self.descriptions, self.seed, self.settings = descriptions, seed, settings

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on all of the images. `classifier_` is then the `idapl.Classifier`."""
        check_classification_targets(y)
        self.multi_label_ = is_multilabel(y)
        if self.multi_label_:
            self.classes_ = np.arange(np.shape(y)[1])
            names = self._names(getattr(y, "columns", self.classes_))
            ticks = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
            labels: list[Any] = [[names[n] for n in np.flatnonzero(row)] for row in ticks]
        else:
            self.classes_, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            names = self._names(self.classes_)
            labels = [names[number] for number in numbers]
        with tempfile.TemporaryDirectory(prefix="idapl-") as folder:
            listed = Path(folder, "classes.json")  # fixes their order, and settles any doubt
            listed.write_text(json.dumps(names))
            self.classifier_ = api.train(
                (_rows(X), labels),
                Path(folder, "run"),
                method=self.method,
                backbone=self.backbone,
                descriptions=self.descriptions,
                classes=listed,
                seed=self.seed,
                settings={"TEST.NO_TEST": True, **(self.settings or {})},
                verbose=False,
            )
        self.classifier_.folder = None
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(images, classes), in the order of `classes_`."""
        return self._scores(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """A label for each image or, after a fit to several an image, a row of 0 and 1."""
        scores, thresholds = self._scores(X)
        if not self.multi_label_:
            return self.classes_[scores.argmax(1)]
        if thresholds is None:  # every row of y had one 1
            return (scores.argmax(1)[:, None] == self.classes_).astype(int)
        return (scores > thresholds).astype(int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.classifier_tags.multi_label = True
        return tags

    def _names(self, labels: Any) -> list[str]:
        """One for each of `labels`. Those that differ in case alone are still two classes."""
        given = self.class_names
        if isinstance(given, Mapping):
            names = [str(given.get(label, label)) for label in labels]
        else:
            names = [*map(str, labels if given is None else given)]
        if len(names) != len(labels):
            raise IdaplError(
                f"class_names has {len(names)} names, but y has {len(labels)} classes. "
                "A dictionary from label to name may hold more."
            )
        counts = Counter(map(normalised, names))
        return [
            name if counts[normalised(name)] == 1 and normalised(name) else f"{name} ({number})"
            for number, name in enumerate(names)
        ]

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Reads features that another fold's fit has stored, and stores none."""
        check_is_fitted(self)
        [model] = self.classifier_.model.members
        with staging_folder() as folder:
            files = as_files(_rows(X), folder)
            batches = model.score_files(files, model.classes, as_displayed=True, storing=False)
            rows = torch.cat([torch.empty(0, len(model.classes)), *batches])
        scores, thresholds = Readout(model, model.classes)(rows.double())
        return scores.numpy(), None if thresholds is None else thresholds.numpy()


def _rows(X: Any) -> Any:
    """A table with one column, as a ColumnTransformer gives it, stands for that column."""
    if getattr(X, "ndim", 1) != 2:
        return X
    if X.shape[1] != 1:
        raise IdaplError(
            f"X has {X.shape[1]} columns. Give one image a row: a column of paths, or an array of "
            "shape (images, height, width, channels)."
        )
    return np.asarray(X)[:, 0]
