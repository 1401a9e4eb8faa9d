"""A metric: our own sums for the usual ones, scikit-learn's scorer for the rest, or a user's function."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from bakeoff.arrays import Array
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.metrics.domains import DOMAINS, Domain
from bakeoff.metrics.predictions import Predictions
from bakeoff.metrics.scorers import score_by_name
from bakeoff.metrics.sums import SUMS, Draws, mean_cost
from bakeoff.metrics.thresholds import ThresholdRule, needs_search

COST = "cost"
"""The mean cost of a row's mistake."""
_SHORT_NAMES = {
    "rmse": "root_mean_squared_error",
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "rmsle": "root_mean_squared_log_error",
    "msle": "mean_squared_log_error",
    "mape": "mean_absolute_percentage_error",
    "poisson": "mean_poisson_deviance",
    "gamma": "mean_gamma_deviance",
    "auc": "roc_auc",
    "pr_auc": "average_precision",
    "mcc": "matthews_corrcoef",
}
# What a regression model should minimise. Any other metric gets the squared error.
_LOSSES = {
    "mean_absolute_error": "absolute_error",
    "median_absolute_error": "absolute_error",
    "d2_absolute_error_score": "absolute_error",
    "mean_absolute_percentage_error": "relative_error",
    "mean_squared_log_error": "squared_log_error",
    "root_mean_squared_log_error": "squared_log_error",
    "mean_poisson_deviance": "poisson",
    "mean_gamma_deviance": "gamma",
}
_REGRESSION_WORDS = ("error", "r2", "explained_variance", "deviance", "pinball")
_BINARY_ONLY = (
    COST,
    "f1",
    "f2",
    "precision",
    "recall",
    "jaccard",
    "positive_likelihood_ratio",
    "negative_likelihood_ratio",
)
# Any other score lies between 0 and 1, and any other loss is 0 or more.
_BOUNDS = {
    "adjusted_mutual_info_score": (-math.inf, 1.0),
    "adjusted_rand_score": (-0.5, 1.0),
    "d2_absolute_error_score": (-math.inf, 1.0),
    "d2_brier_score": (-math.inf, 1.0),
    "d2_log_loss_score": (-math.inf, 1.0),
    "explained_variance": (-math.inf, 1.0),
    "matthews_corrcoef": (-1.0, 1.0),
    "mutual_info_score": (0.0, math.inf),
    "positive_likelihood_ratio": (0.0, math.inf),
    "r2": (-math.inf, 1.0),
}
ALSO_SHOWN = {
    "binary": ("accuracy", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc"),
    "multiclass": ("accuracy", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc"),
    "multilabel": ("accuracy", "cell_accuracy", "f1_macro", "log_loss", "cell_log_loss", "roc_auc"),
    "regression": ("root_mean_squared_error", "mean_absolute_error", "r2"),
}


class OwnFunction(Protocol):
    @property
    def takes_probabilities(self) -> bool: ...

    def __call__(self, predictions: Predictions) -> float: ...


@dataclass(frozen=True)
class Metric:
    """A metric as people say it: `log_loss` is positive, and lower is better."""

    name: str
    higher_is_better: bool
    rule: ThresholdRule = field(default_factory=ThresholdRule)
    function: OwnFunction | None = None
    definition: str = ""
    """What tells it from another metric of the same name, for the gate."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def stock_name(self) -> str:
        """Empty for a user's function, whose name says nothing of what it does."""
        return "" if self.function else self.name

    @property
    def is_fast(self) -> bool:
        return self.stock_name in (*SUMS, COST)

    @property
    def domain(self) -> Domain | None:
        return DOMAINS.get(self.stock_name)

    @property
    def loss(self) -> str:
        return _LOSSES.get(self.stock_name, "squared_error")

    @property
    def implied_task(self) -> str:
        return (
            "regression"
            if any(word in self.name for word in _REGRESSION_WORDS)
            else "classification"
        )

    def bounds(self, predictions: Predictions) -> tuple[float, float]:
        """The lowest and highest score that predictions of this kind can have."""
        if self.function:
            return -math.inf, math.inf
        if self.name == "brier_score":
            # A sum over the columns, which scikit-learn halves if there are two.
            columns = predictions.outputs.shape[1]
            return (
                0.0,
                1.0 if columns == 2 else columns if predictions.task == "multilabel" else 2.0,
            )
        return _BOUNDS.get(self.name, (0.0, 1.0 if self.higher_is_better else math.inf))

    def score(self, predictions: Predictions) -> float:
        rows = len(predictions.truth)
        return float(self.resample(predictions, np.zeros(rows, int), np.ones((1, 1), int))[0])

    def validation_score(self, predictions: Predictions) -> float:
        """A model that cannot meet a bound must not outscore one that can, so it counts as flagging no row."""
        meets = self.rule.is_met(predictions)
        return self.score(predictions if meets else replace(predictions, threshold=1.0))

    def resample(self, predictions: Predictions, unit: Array, counts: Array) -> Array:
        """A score for each row of `counts`, which says how often each unit of rows is drawn."""
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Where a score is undefined it is NaN, and that says enough.
            warnings.simplefilter("ignore")
            if self.is_fast:
                sums = SUMS.get(self.name) or partial(mean_cost, self.rule.costs or (1, 1))
                return sums(predictions, Draws(unit, counts, predictions.weights))
            draws = (np.repeat(np.arange(len(unit)), drawn[unit]) for drawn in counts)
            return np.array([self._score_or_nan(predictions.take(rows)) for rows in draws])

    def _score_or_nan(self, predictions: Predictions) -> float:
        try:
            if self.function:
                return self.function(predictions)
            return score_by_name(self.name, self.higher_is_better, predictions)
        except (ValueError, ZeroDivisionError):
            return np.nan

    def with_best_threshold(self, predictions: Predictions) -> Predictions:
        """Give it validation rows only."""
        if predictions.task != "binary":
            return predictions
        is_searched = (
            not self.function.takes_probabilities if self.function else needs_search(self.name)
        )
        merit = (lambda cut: self.sign * self.score(cut)) if is_searched else None
        return replace(predictions, threshold=self.rule.choose(predictions, self.stock_name, merit))

    def check(self, predictions: Predictions) -> None:
        """Raises unless the metric can score predictions of this kind."""
        if self.function:
            return  # it was tried when it was read
        misfit = self.implied_task != (
            "regression" if predictions.task == "regression" else "classification"
        )
        misfit |= self.name in _BINARY_ONLY and predictions.task != "binary"
        misfit |= (
            self.name in ("balanced_accuracy", "matthews_corrcoef")
            and predictions.task == "multilabel"
        )
        misfit |= "deviance" in self.name and predictions.outputs.shape[1] > 1
        if misfit:
            usual = ", ".join(ALSO_SHOWN[predictions.task])
            raise BadInput(f"the metric {self.name} does not suit {predictions.task}; try {usual}")
        if not self.is_fast:
            try:
                # Dividing by zero says that these rows are too few, not that they are of the wrong kind.
                with warnings.catch_warnings(action="ignore"), suppress(ZeroDivisionError):
                    score_by_name(self.name, self.higher_is_better, predictions)
            except (ValueError, TypeError) as error:
                raise BadInput(
                    f"the metric {self.name} does not suit this data: {describe(error)}"
                ) from None


def get_metric(name: str) -> Metric:
    """By scikit-learn's scorer name, with or without its `neg_`."""
    plain = _SHORT_NAMES.get(name, name.removeprefix("neg_"))
    if plain in (*SUMS, COST):
        return Metric(plain, not plain.endswith(("error", "loss", "deviance", COST)))
    from sklearn.metrics import get_scorer_names  # slow to import

    names = get_scorer_names()
    if plain not in names and f"neg_{plain}" not in names:
        usual_first = [*_SHORT_NAMES, *SUMS, *(scorer.removeprefix("neg_") for scorer in names)]
        raise unknown("metric", name, dict.fromkeys(usual_first))
    return Metric(plain, plain in names)


def short_name(name: str) -> str:
    """As a table or an axis should show it."""
    shorter = {
        long: short.upper() for short, long in _SHORT_NAMES.items() if long.endswith("_error")
    }
    return shorter.get(name, name.replace("_", " "))


def smooth_metric(task: str, metric: Metric) -> Metric:
    """One that moves with every output, for choices among which `metric` would mostly tie."""
    if task != "regression":
        return get_metric("cell_log_loss" if task == "multilabel" else "log_loss")
    return metric if metric.is_fast or metric.function else get_metric("rmse")


def default_metric(task: str) -> Metric:
    return get_metric("rmse" if task == "regression" else "accuracy")
