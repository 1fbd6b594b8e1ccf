"""The images that are worth a look: confusions, doubtful labels and near-copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from idapl.data.dataset import Dataset, Sample
from idapl.data.fingerprints import fingerprint
from idapl.data.own.near_copies import near_copy_groups
from idapl.engine.report.outcomes import Outcome


class Confusion(NamedTuple):
    """One kind of mistake. A tag that was missed has no `predicted`; a wrong one, no `label`."""

    label: int | None
    predicted: int | None
    outcomes: list[Outcome]


class Copies(NamedTuple):
    """Images that show one picture."""

    members: list[tuple[Sample, bool]]  # each with whether it was tested and not trained on
    conflicting: bool  # their labels differ
    leaking: bool  # some were trained on, and others tested


def confusions(ranked: Iterable[Outcome], multi_label: bool) -> list[Confusion]:
    """Among the tested images, the commonest first. Each keeps the order of `ranked`."""
    found = defaultdict(list)
    for outcome in ranked:
        if outcome.tested and not outcome.correct:
            for pair in _mistakes(outcome, multi_label):
                found[pair].append(outcome)
    kinds = [Confusion(*pair, outcomes) for pair, outcomes in found.items()]
    return sorted(kinds, key=lambda kind: -len(kind.outcomes))


def near_copies(dataset: Dataset, tested: Sequence[Sample]) -> list[Copies]:
    """Among a user's training and tested images, the most harmful first."""
    samples = list(dict.fromkeys([*dataset.train, *tested]))
    # Cross-validation and a held-out part keep near-copies together. A user's own parts may not.
    apart = set() if dataset.cross_validated or dataset.trained_on else set(tested)
    found = []
    for group in near_copy_groups([fingerprint(sample.path) for sample in samples]):
        members = [(samples[n], samples[n] in apart) for n in group]
        found.append(
            Copies(
                _varied_first(members),
                conflicting=len({sample.labels for sample, _ in members}) > 1,
                leaking=len({is_test for _, is_test in members}) > 1,
            )
        )
    return sorted(found, key=lambda c: (-c.conflicting, -c.leaking, -len(c.members)))


def _mistakes(outcome: Outcome, multi_label: bool) -> Iterator[tuple[int | None, int | None]]:
    labels, predicted = outcome.sample.labels, outcome.predicted
    if multi_label:
        yield from ((label, None) for label in labels if label not in predicted)
        yield from ((None, label) for label in predicted if label not in labels)
    else:
        yield labels[0], predicted[0]


def _varied_first(members: list[tuple[Sample, bool]]) -> list[tuple[Sample, bool]]:
    """So that the few that are shown include each label and each part."""
    firsts = {(sample.labels, is_test): (sample, is_test) for sample, is_test in members[::-1]}
    return list(dict.fromkeys([*firsts.values(), *members]))
