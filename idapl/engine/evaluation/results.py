"""What a training or an evaluation came to."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from idapl.support.wording import counted, listed

FORMAT = 2
FEW_IMAGES = 10  # with fewer, the interval of a class's recall is over 30 points wide

# Percentages. One that cannot be known, such as the recall of an untested class, is None.
ClassResult = TypedDict(
    "ClassResult",
    {
        "class": str,
        "images": int,
        "precision": float | None,
        "recall": float | None,
        "f1": float | None,
        "AP": NotRequired[float | None],
    },
)


class LearningCurve(TypedDict):
    """The main score of the same method when it is given fewer training images."""

    metric: str
    examples: list[int]  # rising; the last is the model's own number
    scores: list[float]
    scored_on: int  # images


class Results(dict[str, Any]):
    """The content of `results.json`: a dictionary, whose main entries are attributes too.

    Scores are percentages. They are None where there was nothing to test on.
    """

    @property
    def accuracy(self) -> float | None:
        """The share of images given their true class. Multi-label data has `mean_ap` instead."""
        return self.get("accuracy")

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean of the tested classes' recalls, so that a rare class counts fully."""
        return self.get("balanced_accuracy")

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where the main score on all such images lies, with 95 % confidence."""
        return tuple(self["interval"]) if "interval" in self else None

    @property
    def mean_ap(self) -> float | None:
        """The mean over classes of the average precision, under the key `mAP`."""
        return self.get("mAP")

    @property
    def metric(self) -> str:
        """The key of the main score: `mAP` for multi-label data, else `accuracy`."""
        return "mAP" if "mAP" in self else "accuracy"

    @property
    def zero_shot(self) -> float | None:
        """The main score of the untrained backbone on the same images."""
        return self.get("zero_shot", {}).get(self.metric)

    @property
    def total(self) -> int:
        """How many images were scored."""
        return self.get("total", 0)

    @property
    def per_class(self) -> list[ClassResult]:
        """A row for each class that was scored."""
        return self.get("per_class", [])

    @property
    def training(self) -> dict[str, Any]:
        """How the model was made: method, backbone, seed, shots, times and versions."""
        return self.get("training", {})

    @property
    def learning_curve(self) -> LearningCurve | None:
        """In a run's own results, if its method is fitted without gradient steps."""
        return self.get("learning_curve")

    @property
    def folder(self) -> Path | None:
        """Where these results were written."""
        return Path(self["folder"]) if "folder" in self else None

    def summary(self) -> str:
        """The main score in a sentence, and whatever a reader should know about it."""
        if "evaluation" not in self:
            return "The model has not been tested."
        about, score, baseline = self["evaluation"], self[self.metric], self.zero_shot
        half = _HALVES.get(about["classes"], "")
        beside = "" if baseline is None else f" (zero-shot CLIP {baseline:.1f}%)"
        lines = [
            f"{about['dataset']}, {self.total:,} {about['split']} images{half}: "
            f"{self.metric} {score:.1f}%{beside}"
        ]
        if self.interval:
            lines.append("95% interval {:.1f} to {:.1f}%".format(*self.interval))
            if self.balanced_accuracy is not None:
                lines[-1] += f"; balanced accuracy {self.balanced_accuracy:.1f}%"
        if score < (baseline or 0) and self.training.get("examples"):
            lines.append("This model ends below zero-shot CLIP on these images.")
        return "\n".join(lines + self.caveats())

    def log_block(self) -> str:
        """In Dassl's words, which CoOp's parse_test_res.py looks for."""
        forms = {"total": "{:,}", "correct": "{:,}"}
        forms |= dict.fromkeys(("accuracy", "error_rate", "mAP", "micro_f1", "macro_f1"), "{:.1f}%")
        lines = [
            f"* {key.removesuffix('_rate')}: {form.format(self[key])}"
            for key, form in forms.items()
            if key in self
        ]
        return "\n".join(["=> result", *lines])

    def caveats(self, naming: bool = True) -> list[str]:
        """What qualifies the main score. Without `naming`, small classes are only counted."""
        about, classes, lines = self["evaluation"], len(self.per_class), []
        if about.get("unseen_classes") and about["classes"] == "all":
            lines.append(f"{about['unseen_classes']} of the {classes} classes were not trained on.")
        tested = [row for row in self.per_class if row["images"]]
        if 0 < len(tested) < classes and self.metric == "mAP":
            mean = sum(row["AP"] or 0 for row in tested) / len(tested)
            lines.append(
                f"As in the papers, mAP counts an untested class as 0. Over the {len(tested)} "
                f"classes that have images, it is {mean:.1f}%."
            )
        elif len(tested) < classes:
            lines.append(f"{classes - len(tested)} of the {classes} classes are untested.")
        if small := [row["class"] for row in tested if row["images"] < FEW_IMAGES]:
            which = listed(small) if naming else counted(len(small), "class", "classes")
            lines.append(f"Too few images to judge (under {FEW_IMAGES}): {which}.")
        if about["split"] == "cross-validated":
            lines.append("Each training image was scored by a model that had not seen it.")
        if about["split"] == "held-out":
            lines.append("The data has no test part, so these images were held out from training.")
        if about["official_split"] is False:
            lines.append(
                "This is not the official split: do not compare it with published figures."
            )
        return lines


_HALVES = {"base": " of the base classes", "new": " of the novel classes"}
