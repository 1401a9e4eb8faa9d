"""What all models share: the study, its data, its metric, and a split for each repeat."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bakeoff.arrays import Array, weights_of
from bakeoff.data.dataset import Dataset
from bakeoff.data.leakage import leakage_notes
from bakeoff.data.splits import USUAL_FOLDS, Split, make_split
from bakeoff.errors import BadInput
from bakeoff.evaluation.objective import metric_of
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.models.pipeline import Problem
from bakeoff.search.worker import SearchData
from bakeoff.study import Study
from bakeoff.text import counted

_CHECKED_ROWS = 5_000
_FOLDS_UNDER_TIME_LIMIT = 8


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
        return Problem(
            target.task, target.outputs, self.dataset.is_text, self.metric.domain, self.metric.loss
        )

    def search_data(self, repeat: int) -> SearchData:
        parts = self.splits[repeat]
        rows = self.dataset.rows.take(parts.train)
        return SearchData(
            rows, self.problem, self.metric, parts.folds, parts.screen, parts.stopping
        )

    def predictions(self, rows: Array, outputs: Array, threshold: float = 0.5) -> Predictions:
        task, known = self.dataset.target.task, self.dataset.rows
        return Predictions(task, known.y[rows], outputs, weights_of(known.weight, rows), threshold)

    def guesses(self, train: Array, rows: Array) -> Predictions:
        """What knowing only the training targets would answer: the class shares, or the mean."""
        y, weight = self.dataset.rows.y[train], weights_of(self.dataset.rows.weight, train)
        if y.ndim == 2:
            guess = np.average(y, 0, weight)
        else:
            sizes = np.bincount(y, weight, self.dataset.target.outputs)
            guess = sizes / sizes.sum()
        return self.predictions(rows, np.tile(guess, (len(rows), 1)))

    def check_metric(self) -> None:
        """Raises now what would otherwise show only after the search."""
        self._check_domain()
        train = self.splits[0].train
        self.metric.check(self.guesses(train, train[:: 1 + len(train) // _CHECKED_ROWS]))
        searches = any(spec.search != "none" for spec in self.study.models.values())
        for parts in self.splits:
            self._check_defined("test", self.guesses(parts.train, parts.test))
            if searches and parts.folds:
                # A trial's value pools its folds, so a single fold may lack a class.
                pooled = np.concatenate([fold.valid for fold in parts.folds])
                self._check_defined("validation", self.guesses(parts.train, parts.train[pooled]))

    def _check_domain(self) -> None:
        domain, target, y = self.metric.domain, self.dataset.target, self.dataset.rows.y
        if domain is None or target.task != "regression":
            return
        for name, values in zip(target.names, y.T, strict=True):
            if len(outside := values[domain.excludes(values)]):
                raise BadInput(
                    f"the metric {self.metric.name} needs a target {domain.needs}, but {name!r} has "
                    f"{counted(len(outside), 'row')} outside that, the first with {outside[0]:g}; "
                    "choose another --metric, such as mean_absolute_error"
                )

    def _check_defined(self, part: str, guesses: Predictions) -> None:
        if np.isfinite(self.metric.score(guesses)):
            return
        cause = "are too few or too extreme" if guesses.task == "regression" else "lack a class"
        over_all_classes = guesses.task == "multiclass" and self.metric.name == "roc_auc_ovr"
        other = " (roc_auc averages over the classes that occur)" * over_all_classes
        raise BadInput(
            f"{self.metric.name} cannot be computed on the {part} rows, which {cause}; "
            f"choose another --metric{other} or --test"
        )

    @cached_property
    def notes(self) -> list[str]:
        """How the data was understood, for the user to check."""
        dataset, first = self.dataset, self.splits[0]
        task = f"Task: {dataset.target.describe()}."
        notes = [task, first.description, *dataset.notes, *leakage_notes(dataset, first.train)]
        if dataset.target.task == "multilabel" and self.metric.name == "log_loss":
            notes.append(
                "As in scikit-learn, log_loss counts only the labels that a row has, so it rewards "
                "high probabilities for all. cell_log_loss counts the absent labels too."
            )
        if self.metric.stock_name in ("recall", "precision") and not self.metric.definition:
            other = "precision" if self.metric.name == "recall" else "recall"
            notes.append(
                f"{self.metric.name} alone has no best threshold, so it stays at 0.5. "
                f"To tune it, set a bound on the {other}, such as --min-{other} 0.8."
            )
        return notes


def split(study: Study, dataset: Dataset, metric: Metric | None = None) -> Comparison:
    """Sets the test rows aside and cuts the folds, once for each repeat."""
    metric = metric or metric_of(study, dataset, Path())
    ensembles = any(spec.ensembles and spec.search != "none" for spec in study.models.values())
    bags = (_FOLDS_UNDER_TIME_LIMIT if study.time_limit else USUAL_FOLDS) * ensembles
    asked = {member.bag for spec in study.models.values() for member in spec.members} | {
        study.split.folds
    }
    if len(asked := asked - {None}) > 1:
        raise BadInput("split.folds and every member's bag must be the same number")
    spec = study.split.model_copy(update={"folds": next(iter(asked), None)})
    splits = [make_split(dataset, spec, seed, bags) for seed in study.seeds]
    comparison = Comparison(study, dataset, metric, splits)
    comparison.check_metric()
    return comparison
