"""A wrong type in the Python interface is an IdaplError, as any other mistake is."""

import numpy as np
import pytest

import idapl
from idapl import IdaplError
from tests.support import picture, quick, train

WRONG = [object(), 2.5, b"bytes", [3], {"a": 1}, True]


@pytest.fixture(scope="module")
def run(photos, vit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDAPL_CACHE", str(folder / "cache"))
        return train(photos, folder / "run", vit)


def calls(run, photos, out):
    """Each function, with good values for the arguments that it needs, and its other arguments."""
    yield (
        idapl.train,
        {"data": photos, "out": out},
        "method shots seed backbone descriptions classes synonyms config root settings",
    )
    yield idapl.load, {"run": run.folder}, "backbone settings"
    yield (
        idapl.ensemble,
        {"first": run.folder, "second": run.folder, "data": photos, "out": out},
        "weight root",
    )
    yield run.predict, {"images": picture(0)}, "classes top_k descriptions"
    yield run.evaluate, {"data": photos}, "out descriptions root settings"
    yield run.module, {}, "classes descriptions"
    yield run.class_features, {}, "classes"
    yield run.preprocess, {"image": picture(0)}, ""
    yield run.nearest_words, {}, "count"


@pytest.mark.parametrize("wrong", WRONG, ids=lambda value: type(value).__name__)
def test_every_argument_is_checked(run, photos, tmp_path, wrong):
    accepted = []
    for function, needed, others in calls(run, photos, tmp_path / "out"):
        for name in [*needed, *others.split()]:
            try:
                result = function(**needed | {name: wrong})
            except IdaplError:
                continue
            if not (name == "images" and all(prediction.error for prediction in result)):
                accepted.append(name)
    # A dictionary iterates over its keys, which are names; True counts as 1.
    fine = {dict: {"classes"}, bool: {"top_k", "count"}}.get(type(wrong), set())
    assert set(accepted) == fine


def test_numpys_numbers_and_lists_are_taken(run, photos, tmp_path, vit):
    settings = quick(vit, OPTIM__LR=np.float32(0.5))
    model = idapl.train(photos, tmp_path, method="CoOp", shots=np.int64(2), settings=settings)
    assert (model.settings["OPTIM.LR"], model.results.training["examples"]) == (0.5, 6)
    assert len(run.predict(picture(0), np.array(["yak", "gnu"]), top_k=np.int64(1))[0].top) == 1


def test_results_are_typed_and_still_a_dictionary(run, photos):
    results = run.evaluate(photos)
    assert isinstance(results, idapl.Results) and isinstance(results, dict)
    assert (results.accuracy, results.zero_shot) == (
        results["accuracy"],
        results["zero_shot"]["accuracy"],
    )
    assert (results.folder / "results.json").is_file()
