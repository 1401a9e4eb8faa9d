"""A metric by its name: our own sums for the usual ones, and scikit-learn's scorer for the rest."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.metrics.domains import DOMAINS, Domain
from bakeoff.metrics.predictions import Predictions
from bakeoff.metrics.scorers import score_by_name
from bakeoff.metrics.sums import SUMS, Draws

_THRESHOLDED = ("f1", "f1_macro", "f1_weighted", "balanced_accuracy")
_REGRESSION_WORDS = ("error", "r2", "explained_variance", "deviance", "pinball")
_BINARY_ONLY = (
    "f1",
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


@dataclass(frozen=True)
class Metric:
    """A metric as people say it: `log_loss` is positive, and lower is better."""

    name: str
    higher_is_better: bool

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def is_fast(self) -> bool:
        return self.name in SUMS

    @property
    def domain(self) -> Domain | None:
        return DOMAINS.get(self.name)

    @property
    def implied_task(self) -> str:
        return (
            "regression"
            if any(word in self.name for word in _REGRESSION_WORDS)
            else "classification"
        )

    def bounds(self, predictions: Predictions) -> tuple[float, float]:
        """The lowest and highest score that predictions of this kind can have."""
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

    def resample(self, predictions: Predictions, unit: Array, counts: Array) -> Array:
        """A score for each row of `counts`, which says how often each unit of rows is drawn."""
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Where a score is undefined it is NaN, and that says enough.
            warnings.simplefilter("ignore")
            if self.is_fast:
                return SUMS[self.name](predictions, Draws(unit, counts, predictions.weights))
            draws = (np.repeat(np.arange(len(unit)), drawn[unit]) for drawn in counts)
            return np.array([self._score_or_nan(predictions.take(rows)) for rows in draws])

    def _score_or_nan(self, predictions: Predictions) -> float:
        try:
            return score_by_name(self.name, self.higher_is_better, predictions)
        except (ValueError, ZeroDivisionError):
            return np.nan

    def with_best_threshold(self, predictions: Predictions) -> Predictions:
        """For metrics where cutting two classes at 0.5 is rarely best. Give it validation rows only."""
        if predictions.task != "binary" or self.name not in _THRESHOLDED:
            return predictions
        levels = np.unique(predictions.outputs[:, 1])
        between = (levels[1:] + levels[:-1]) / 2
        cuts = {0.5, *between[np.linspace(0, len(between) - 1, min(len(between), 60)).astype(int)]}
        cuts |= set(np.linspace(0.05, 0.95, 19).round(2))
        options = [
            replace(predictions, threshold=float(cut))
            for cut in sorted(cuts, key=lambda cut: (abs(cut - 0.5), cut))
        ]
        return max(options, key=self.score)

    def check(self, predictions: Predictions) -> None:
        """Raises unless the metric can score predictions of this kind."""
        misfit = self.implied_task != (
            "regression" if predictions.task == "regression" else "classification"
        )
        misfit |= self.name in _BINARY_ONLY and predictions.task != "binary"
        misfit |= self.name == "balanced_accuracy" and predictions.task == "multilabel"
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
    short = {"rmse": "root_mean_squared_error", "mae": "mean_absolute_error", "auc": "roc_auc"}
    plain = short.get(name, name.removeprefix("neg_"))
    if plain in SUMS:
        return Metric(plain, not plain.endswith(("error", "loss")))
    from sklearn.metrics import get_scorer_names  # slow to import

    names = get_scorer_names()
    if plain not in names and f"neg_{plain}" not in names:
        usual_first = [*short, *SUMS, *(scorer.removeprefix("neg_") for scorer in names)]
        raise unknown("metric", name, dict.fromkeys(usual_first))
    return Metric(plain, plain in names)


def smooth_metric(task: str, metric: Metric) -> Metric:
    """One that moves with every output, for choices among which `metric` would mostly tie."""
    if task != "regression":
        return get_metric("cell_log_loss" if task == "multilabel" else "log_loss")
    return metric if metric.is_fast else get_metric("rmse")


def default_metric(task: str) -> Metric:
    return get_metric("rmse" if task == "regression" else "accuracy")
