"""Reads the evaluations under a folder, and says which of its runs cannot be reported."""

import base64
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from idapl.engine.models.migration import WARM_UP, warm_up_in
from idapl.errors import IdaplError
from idapl.support.files import read_json

EPOCHS = "epochs"  # among a run's settings, if `--max-epochs` shortened it


class Conditions(NamedTuple):
    """What runs must share, on any data set, for their scores to be averaged."""

    split: str
    every: int
    precision: str | None
    weights: str | None
    views: int | None  # stored views an image; 0 is a fresh one every epoch


class Expected(NamedTuple):
    """All that a run's protocol set out to do."""

    datasets: list[str]
    rows: list[str]
    columns: list[str]
    seeds: list[int]


class Outcomes(NamedTuple):
    """Of the test images, in their order."""

    right: np.ndarray
    independent: int  # how many there are if near-copies count once


@dataclass(frozen=True, eq=False)
class Run:
    """What a report needs of one `results.json`."""

    protocol: str
    dataset: str
    label: str
    column: str
    expected: Expected
    series: str | None  # the line that it belongs to in a plot
    places: dict[str, float | str]  # where it lies on each axis that was swept
    method: str
    in_checkout: bool  # trained by a checkout's own trainer
    backbone: str | None
    seed: int
    metric: str
    score: float
    zero_shot: float | None
    official: bool
    settings: dict[str, Any]  # in effect, and beyond what its protocol declares
    changes: dict[str, Any]  # in effect, and other than in its method's recipe
    conditions: Conditions
    inputs: tuple[str | None, str | None]  # the training's precision, and its classes' digest
    model: str | None
    test_images: str
    costs: dict[str, float]  # parameters, times and memory, as far as they were measured
    extra_resources: list[str]
    outcomes: Outcomes | None
    curves: dict[str, dict[int, float]]  # by what they show, and by epoch


def read_runs(folder: Path) -> tuple[list[Run], list[str]]:
    """The finished evaluations, and a note for each result that has to be left out."""
    runs, notes = [], []
    for path in sorted(folder.rglob("results.json")):
        try:
            content = read_json(path)
            if "evaluation" in content or "method" not in content["training"]:
                runs.append(_run(content))
        except IdaplError as error:
            notes.append(f"Left out: {error}")
        except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError):
            notes.append(f"Left out: {path} is damaged, or is another program's.")
    # Dassl adds the time to a log's name when the folder already has one.
    logged = {log.parent for log in folder.rglob("log.txt*") if _has_result(log)}
    for place in sorted(logged):
        if not (place / "results.json").exists():
            notes.append(f"Left out: {place} has a result in its log, but no results.json.")
    return runs, notes


def _has_result(log: Path) -> bool:
    try:
        return b"=> result" in log.read_bytes()
    except OSError:
        return False


def _run(content: dict[str, Any]) -> Run:
    """Checks each value's type, so that a damaged file fails here and nowhere later."""
    protocol, training, about = content["protocol"], content["training"], content["evaluation"]
    trained = training.get("identity") or {}
    metric = "mAP" if "mAP" in content else "accuracy"
    zero_shot = (content.get("zero_shot") or {}).get(metric)
    in_checkout = training.get("host") == "checkout"
    method = _checked(training["method"], str)
    label = _optional(protocol.get("row"), str) or method
    changes = _changes_in_effect(training) | (about.get("settings") or {})
    resources = (training.get("extra_resources") or []) + (about.get("extra_resources") or [])
    return Run(
        protocol=_checked(protocol["name"], str),
        dataset=_dataset(content),
        label=f"checkout's {label}" if in_checkout else label,
        column=_checked(protocol["column"], str),
        expected=_expected(protocol.get("expected", {})),
        series=_optional(protocol.get("series"), str),
        places=_places(protocol),
        method=f"checkout's {method}" if in_checkout else method,
        in_checkout=in_checkout,
        backbone=_optional(training.get("backbone"), str),
        seed=_optional(training.get("seed"), int) or 0,
        metric=metric,
        score=_amount(content[metric]),
        zero_shot=None if zero_shot is None else _amount(zero_shot),
        official=False not in (about.get("official_split"), training.get("official_split")),
        settings=_own_settings(changes, training, protocol),
        changes=changes,
        conditions=Conditions(
            split=_checked(about["split"], str),
            every=_checked(about["every"], int),
            precision=_optional((about.get("environment") or {}).get("precision"), str),
            weights=_optional(trained.get("weights"), str),
            views=_optional(training.get("views"), int),
        ),
        inputs=(trained.get("precision"), trained.get("classes or descriptions")),
        model=_optional(content["identity"].get("model"), str),
        test_images=_checked(content["identity"]["test images"], str),
        costs=_costs(training),
        extra_resources=[_checked(name, str) for name in resources],
        outcomes=_outcomes(content) if "outcomes" in content else None,
        # An ensemble's record has the curves of one member.
        curves={} if "weight" in changes else _curves(training.get("curves", {})),
    )


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(value)
    return value


def _optional(value: Any, kind: Any) -> Any:
    return None if value is None else _checked(value, kind)


def _amount(value: Any) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(value)
    return value


def _places(protocol: dict[str, Any]) -> dict[str, float | str]:
    places = dict([protocol["point"]] if protocol.get("point") else []) | protocol.get("swept", {})
    return {_checked(axis, str): _checked(at, (int, float, str)) for axis, at in places.items()}


def _outcomes(content: dict[str, Any]) -> Outcomes:
    stored, total = content["outcomes"], content["total"]
    bits = np.unpackbits(np.frombuffer(base64.b64decode(stored["right"]), np.uint8))
    right = bits[:total].astype(bool)
    if len(right) != total or not math.isclose(100 * int(right.sum()) / total, content["accuracy"]):
        raise ValueError(stored)
    return Outcomes(right, min(total, _checked(stored["independent"], int)))


def _curves(stored: dict[str, Any]) -> dict[str, dict[int, float]]:
    named = {f"{term} loss": points for term, points in stored.get("losses", {}).items()}
    named |= {f"validation {m} (%)": points for m, points in stored.get("validation", {}).items()}
    return {name: {int(e): float(v) for e, v in points.items()} for name, points in named.items()}


def _expected(lists: dict[str, Any]) -> Expected:
    def items(key: str, kind: type) -> list[Any]:
        return [_checked(item, kind) for item in lists.get(key, [])]

    return Expected(
        items("datasets", str), items("rows", str), items("columns", str), items("seeds", int)
    )


def _dataset(content: dict[str, Any]) -> str:
    if named := content["protocol"].get("dataset"):
        return _checked(named, str)
    source, target = content["training"].get("dataset"), content["evaluation"]["dataset"]
    return _checked(target, str) if source in (None, target) else f"{source} to {target}"


def _learns(training: dict[str, Any]) -> bool:
    return training.get("examples") != 0


def _changes_in_effect(training: dict[str, Any]) -> dict[str, Any]:
    changes = dict(training.get("changes") or {})
    changes.pop("DATALOADER.VIEWS", None)  # `training["views"]` has the number that was used
    # Version 0.1 recorded the length that was asked for, even where CTX_INIT's words overrode it.
    for node in ("TRAINER.COOP", "TRAINER.COCOOP"):
        if (training.get("identity") or {}).get(f"{node}.CTX_INIT"):
            changes.pop(f"{node}.N_CTX", None)
    identity = training.get("identity") or {}
    if warm_up_in(identity) and identity.get(WARM_UP):  # no change, in the eyes of version 0.1
        changes[WARM_UP] = identity[WARM_UP]
    unread = () if _learns(training) else ("OPTIM.", "DATALOADER.")
    return {key: value for key, value in changes.items() if not key.startswith(unread)}


def _own_settings(
    changes: dict[str, Any], training: dict[str, Any], protocol: dict[str, Any]
) -> dict[str, Any]:
    settings, declared = dict(changes), protocol.get("declared", {})
    shots, classes = training.get("shots"), training.get("classes")
    takes_shots = _learns(training) and "captions" not in (training.get("extra_resources") or [])
    if takes_shots and shots not in (None, declared.get("DATASET.NUM_SHOTS", 16)):
        settings["DATASET.NUM_SHOTS"] = shots
    usual_classes = "base" if protocol["name"] == "base2new" else "all"
    if not declared and classes not in (None, usual_classes):
        settings["DATASET.SUBSAMPLE_CLASSES"] = classes
    if cut := protocol.get("epochs_cut"):
        settings.pop("OPTIM.MAX_EPOCH", None)
        settings[EPOCHS] = "cut from {} to {}".format(*cut)
    return {key: value for key, value in settings.items() if declared.get(key) != value}


def _costs(training: dict[str, Any]) -> dict[str, float]:
    if not _learns(training):
        return {}
    costs = {
        key: training.get(key) for key in ("parameters", "encoding_seconds", "peak_memory_mib")
    }
    # Where encoding was not timed apart, `seconds` includes it.
    timed = "total_seconds" if costs["encoding_seconds"] is None else "training_seconds"
    costs[timed] = training.get("seconds")
    return {key: _amount(value) for key, value in costs.items() if value is not None}
