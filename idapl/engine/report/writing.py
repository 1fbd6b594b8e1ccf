"""Writes an evaluation's report beside its results."""

from pathlib import Path

from idapl.data.fingerprints import fingerprint
from idapl.data.own.staging import shown
from idapl.engine.evaluation.evaluation import Evaluation
from idapl.engine.evaluation.results import LearningCurve, Results
from idapl.engine.report.findings import near_copies
from idapl.engine.report.learning_curve import learning_curve
from idapl.engine.report.outcomes import Outcomes
from idapl.engine.report.page import page
from idapl.engine.report.table import predictions_table
from idapl.engine.run_folder import REPORT_HEADING, write_report
from idapl.engine.training.loop import Training
from idapl.support.files import digest


class Report:
    """Made before its evaluation is run, so that no image is scored twice.

    It draws a learning curve from the `training`, or else shows the `curve` that one drew.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        *,
        training: Training | None = None,
        curve: LearningCurve | None = None,
    ) -> None:
        self.evaluation, self.training, self.curve = evaluation, training, curve
        self.outcomes = Outcomes(evaluation)

    @property
    def heading(self) -> str:
        """Results go by the images' content alone. A report also depends on where each one is."""
        dataset = self.evaluation.dataset
        own = [*dataset.train, *dataset.val, *dataset.test] if dataset.as_displayed else []
        places = [(str(shown(s.path)), fingerprint(s.path).digest, s.labels) for s in own]
        return f"{REPORT_HEADING}<!-- Images {digest(sorted(set(places)))[:16]} -->\n"

    def more_results(self) -> dict[str, LearningCurve]:
        """What it adds to `results.json`. Call it once the tested images' features are stored."""
        curve = self.training and learning_curve(self.training, self.evaluation)
        return {"learning_curve": curve} if curve else {}

    def write(self, folder: Path, results: Results) -> None:
        """Both of its files."""
        outcomes, dataset = self.outcomes, self.evaluation.dataset
        # Of a benchmark, only a training has read the shots, and no one has compared the pixels.
        outcomes.complete(dataset.train if self.training or dataset.as_displayed else ())
        copies = near_copies(dataset, outcomes.samples) if dataset.as_displayed else None
        table = predictions_table(outcomes, results["evaluation"]["split"], copies or ())
        curve = results.learning_curve or self.curve
        write_report(folder, self.heading + page(results, outcomes, copies, curve), table)
