"""What all contenders share: the study, its data, its metric, and a split for each repeat."""

from dataclasses import dataclass

import numpy as np

from bakeoff.arrays import Array, weights_of
from bakeoff.data.dataset import Dataset
from bakeoff.data.giveaways import giveaway_notes
from bakeoff.data.splits import Split
from bakeoff.errors import BadInput
from bakeoff.metrics.answers import Answers
from bakeoff.metrics.metric import Metric
from bakeoff.models.member import Problem
from bakeoff.study import Study

_CHECKED_ROWS = 5_000


@dataclass(frozen=True)
class Comparison:
    study: Study
    dataset: Dataset
    metric: Metric
    splits: list[Split]

    @property
    def held_out(self) -> bool:
        return self.study.split.test != "train"

    @property
    def problem(self) -> Problem:
        target = self.dataset.target
        return Problem(target.task, target.outputs, self.dataset.is_text)

    def answers(self, rows: Array, outputs: Array, threshold: float = 0.5) -> Answers:
        task, known = self.dataset.target.task, self.dataset.rows
        return Answers(task, known.y[rows], outputs, weights_of(known.weight, rows), threshold)

    def guesses(self, train: Array, rows: Array) -> Answers:
        """What knowing only the training targets would answer: the class shares, or the mean."""
        y, weight = self.dataset.rows.y[train], weights_of(self.dataset.rows.weight, train)
        if y.ndim == 2:
            guess = np.average(y, 0, weight)
        else:
            sizes = np.bincount(y, weight, self.dataset.target.outputs)
            guess = sizes / sizes.sum()
        return self.answers(rows, np.tile(guess, (len(rows), 1)))

    def check_metric(self) -> None:
        """Raises now what would otherwise show only after the search."""
        train = self.splits[0].train
        self.metric.check(self.guesses(train, train[:_CHECKED_ROWS]))
        if any(np.isnan(self.metric.score(self.guesses(train, one.test))) for one in self.splits):
            raise BadInput(
                f"{self.metric.name} cannot be computed on the test rows, which lack a class; "
                "choose another --metric or --test"
            )

    def notes(self) -> list[str]:
        """How the data was understood, for the user to check."""
        dataset, first = self.dataset, self.splits[0]
        task = f"Task: {dataset.target.describe()}."
        return [task, first.description, *dataset.notes, *giveaway_notes(dataset, first.train)]
