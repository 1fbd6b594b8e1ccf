"""Gives a saved model's classes new names. Its scores stay as they are."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from idapl.categories import with_new_names
from idapl.engine.models.ensemble import Ensemble
from idapl.engine.models.saving import MODEL_FILE, Scoring, load_model, save_model
from idapl.engine.run_folder import RESULTS_FILE, locked, read_results, remove_report
from idapl.support.files import write_json


def rename_classes(run: Path, names: Mapping[str, str], backbone: object = None) -> None:
    """In the model's file, and in the results of the run's own test, whose report is removed."""
    file = run / MODEL_FILE if run.is_dir() else run
    before = load_model(file, {"MODEL.BACKBONE.NAME": backbone} if backbone else {})
    members = [
        dataclasses.replace(member, classes=with_new_names(member.classes, names))
        for member in before.members
    ]
    after: Scoring = members[0]
    if isinstance(before, Ensemble):
        after = dataclasses.replace(before, members=members)
    with locked(file.parent):
        save_model(after, file)
        results = read_results(file.parent)
        if results and results.get("identity", {}).get("model") == before.fingerprint():
            new = {a.name: b.name for a, b in zip(before.classes, after.classes, strict=True)}
            for row in results.per_class:
                row["class"] = new.get(row["class"], row["class"])
            images = results["identity"]["test images"]
            results["identity"] = {"model": after.fingerprint(), "test images": images}
            remove_report(file.parent)
            write_json(file.parent / RESULTS_FILE, results)
