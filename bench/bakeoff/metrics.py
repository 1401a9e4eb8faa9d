"""Scores from stored predictions, under scikit-learn's names.

The usual metrics are sums over rows, which lets a bootstrap weigh them thousands of times at once.
Every other name goes to scikit-learn's own scorer.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput, describe, unknown

_THRESHOLDED = ("f1", "f1_macro", "f1_weighted", "balanced_accuracy")
_REGRESSION_WORDS = ("error", "r2", "explained_variance", "deviance", "pinball")
ALSO_SHOWN = {
    "binary": ("accuracy", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc"),
    "multiclass": ("accuracy", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc"),
    "multilabel": ("accuracy", "cell_accuracy", "f1_macro", "log_loss", "roc_auc"),
    "regression": ("root_mean_squared_error", "mean_absolute_error", "r2"),
}


def decide(task: str, outputs: Array, threshold: float = 0.5) -> Array:
    """Class numbers, labels or values from a model's outputs."""
    if task == "binary":
        return (outputs[:, 1] > threshold).astype(np.int32)
    if task == "multilabel":
        return (outputs > 0.5).astype(np.int32)
    return np.asarray(outputs.argmax(axis=1)) if task == "multiclass" else outputs


@dataclass(frozen=True)
class Answers:
    """A model's outputs for some rows, beside the truth."""

    task: str
    truth: Array
    outputs: Array
    weight: Array | None = None
    threshold: float = 0.5

    @property
    def predicted(self) -> Array:
        return decide(self.task, self.outputs, self.threshold)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weight is None else self.weight

    def take(self, rows: Array) -> "Answers":
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, truth=self.truth[rows], outputs=self.outputs[rows], weight=weight)


def _by_row(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _log_losses(answers: Answers) -> Array:
    if answers.task == "multilabel":
        right = np.where(answers.truth, answers.outputs, 1 - answers.outputs)
    else:
        right = np.take_along_axis(answers.outputs, answers.truth[:, None], axis=1)
    return np.asarray(-np.log(right.clip(np.finfo(float).eps, 1)))


def _class_tallies(answers: Answers) -> Matrix:
    """For each class, side by side: whether a row is a hit, is of the class, and is predicted so."""
    truth, predicted = answers.truth, answers.predicted
    if answers.task == "multilabel":
        return np.hstack([truth & predicted, truth, predicted]).astype(float)
    rows, classes = answers.outputs.shape
    columns = np.column_stack([truth, classes + truth, 2 * classes + predicted])
    values = np.column_stack([truth == predicted, np.ones((rows, 2))])
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), 3 * np.arange(rows + 1)), (rows, 3 * classes)
    )


def _class_f1(means: Array) -> Array:
    hits, actual, predicted = np.split(means, 3, axis=-1)
    return np.asarray(2 * hits / (actual + predicted))


def _balanced_accuracy(means: Array) -> Array:
    hits, actual, _ = np.split(means, 3, axis=-1)
    return np.asarray(np.nanmean(hits / actual, axis=-1))


def _spreads(answers: Answers) -> Array:
    centred = answers.truth - answers.truth.mean(axis=0)
    return np.hstack([(answers.outputs - answers.truth) ** 2, centred, centred**2])


def _r2(means: Array) -> Array:
    error, mean, square = np.split(means, 3, axis=-1)
    return np.asarray(np.mean(1 - error / (square - mean**2), axis=-1))


def _mean(means: Array) -> Array:
    return np.asarray(means.mean(axis=-1))


# For each metric: some numbers a row, and the score as a function of their weighted means.
_SUMS: dict[str, tuple[Callable[[Answers], Matrix], Callable[[Array], Array]]] = {
    "accuracy": (lambda a: _by_row(a.predicted == a.truth).all(axis=1, keepdims=True) * 1.0, _mean),
    "cell_accuracy": (lambda a: _by_row(a.predicted == a.truth) * 1.0, _mean),
    "log_loss": (_log_losses, _mean),
    "balanced_accuracy": (_class_tallies, _balanced_accuracy),
    "f1": (_class_tallies, lambda means: np.nan_to_num(_class_f1(means)[..., 1])),
    "f1_macro": (_class_tallies, lambda means: np.nanmean(_class_f1(means), axis=-1)),
    "mean_squared_error": (lambda a: (a.outputs - a.truth) ** 2, _mean),
    "root_mean_squared_error": (
        lambda a: (a.outputs - a.truth) ** 2,
        lambda means: _mean(means**0.5),
    ),
    "mean_absolute_error": (lambda a: np.abs(a.outputs - a.truth), _mean),
    "r2": (_spreads, _r2),
}


def _areas_under_curve(answers: Answers, weights: Array) -> Array:
    """AUC for each row of `weights`: the mean over the classes or labels that have both outcomes."""
    areas = []
    for column in [1] if answers.task == "binary" else range(answers.outputs.shape[1]):
        positive = (
            answers.truth[:, column] == 1
            if answers.task == "multilabel"
            else answers.truth == column
        )
        order = np.argsort(answers.outputs[:, column])
        ties = np.unique(answers.outputs[order, column], return_index=True)[1]
        ordered = weights[:, order]
        yes = np.add.reduceat(ordered * positive[order], ties, axis=1)
        no = np.add.reduceat(ordered, ties, axis=1) - yes
        areas.append(
            (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1))
        )
    return np.asarray(np.nanmean(areas, axis=0))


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
        return self.name in _SUMS or self.name == "roc_auc"

    @property
    def implied_task(self) -> str:
        return (
            "regression"
            if any(word in self.name for word in _REGRESSION_WORDS)
            else "classification"
        )

    def score(self, answers: Answers) -> float:
        rows = len(answers.truth)
        return float(self.resample(answers, np.zeros(rows, int), np.ones((1, 1), int))[0])

    def resample(self, answers: Answers, unit: Array, counts: Array) -> Array:
        """A score for each row of `counts`, which says how often each unit of rows is drawn."""
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # A draw may lack a class; its score is then NaN, or leaves that class out.
            warnings.simplefilter("ignore")
            if self.name in _SUMS:
                parts, combine = _SUMS[self.name]
                rows = len(unit)
                gather = sparse.csc_array(
                    (answers.weights, unit, np.arange(rows + 1)), (counts.shape[1], rows)
                )
                return combine(
                    counts @ (gather @ parts(answers)) / (counts @ gather.sum(axis=1))[:, None]
                )
            if self.name == "roc_auc":
                pieces = np.array_split(
                    counts, min(len(counts), 1 + len(counts) * len(unit) // 4_000_000)
                )
                return np.concatenate(
                    [_areas_under_curve(answers, one[:, unit] * answers.weights) for one in pieces]
                )
            draws = (np.repeat(np.arange(len(unit)), one[unit]) for one in counts)
            return np.array([self._score_or_nan(answers.take(rows)) for rows in draws])

    def _score_or_nan(self, answers: Answers) -> float:
        try:
            return self._by_scikit_learn(answers)
        except ValueError:
            return np.nan

    def _by_scikit_learn(self, answers: Answers) -> float:
        from sklearn.metrics import get_scorer  # slow to import

        scorer = get_scorer(self.name if self.higher_is_better else f"neg_{self.name}")
        if (
            answers.task == "multiclass"
            and len(seen := np.unique(answers.truth)) < answers.outputs.shape[1]
            and _needs_scores(self.name)
        ):
            # Scorers of probabilities insist on seeing every class.
            kept = answers.outputs[:, seen] + 1e-15
            answers = replace(
                answers,
                truth=np.searchsorted(seen, answers.truth),
                outputs=kept / kept.sum(axis=1, keepdims=True),
            )
        weighted = {} if answers.weight is None else {"sample_weight": answers.weight}
        return self.sign * float(scorer(_Replay(answers), None, _flat(answers.truth), **weighted))

    def with_best_threshold(self, answers: Answers) -> Answers:
        """For metrics where cutting two classes at 0.5 is rarely best. Give it validation rows only."""
        if answers.task != "binary" or self.name not in _THRESHOLDED:
            return answers
        levels = np.unique(answers.outputs[:, 1])
        between = (levels[1:] + levels[:-1]) / 2
        cuts = {0.5, *between[np.linspace(0, len(between) - 1, min(len(between), 60)).astype(int)]}
        cuts |= set(np.linspace(0.05, 0.95, 19).round(2))
        options = [
            replace(answers, threshold=float(cut))
            for cut in sorted(cuts, key=lambda cut: (abs(cut - 0.5), cut))
        ]
        return max(options, key=self.score)

    def check(self, answers: Answers) -> None:
        """Raises unless the metric can score answers of this kind."""
        misfit = self.implied_task != (
            "regression" if answers.task == "regression" else "classification"
        )
        misfit |= self.name == "f1" and answers.task != "binary"
        misfit |= self.name == "balanced_accuracy" and answers.task == "multilabel"
        if misfit:
            raise BadInput(
                f"the metric {self.name} does not suit {answers.task}; try {', '.join(ALSO_SHOWN[answers.task])}"
            )
        if not self.is_fast:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._by_scikit_learn(answers)
            except (ValueError, TypeError) as error:
                raise BadInput(
                    f"the metric {self.name} does not suit this data: {describe(error)}"
                ) from None


def _needs_scores(name: str) -> bool:
    return any(
        word in name for word in ("roc_auc", "brier", "log_loss", "top_k", "average_precision")
    )


def _flat(values: Array) -> Array:
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


class _Replay:
    """Stands in for a fitted estimator, so that scikit-learn's scorers can read stored answers."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.classes_ = np.arange(answers.outputs.shape[1])
        if answers.task == "multilabel":
            self.classes_ = (
                np.tile([0, 1], (len(self.classes_), 1))
                if len(self.classes_) == 2
                else self.classes_
            )

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(
            "regressor" if self.answers.task == "regression" else "classifier", TargetTags(True)
        )

    def predict(self, _: None) -> Array:
        return _flat(self.answers.predicted)

    def predict_proba(self, _: None) -> Array:
        return self.answers.outputs


def get_metric(name: str) -> Metric:
    """By scikit-learn's scorer name, with or without its `neg_`."""
    short = {"rmse": "root_mean_squared_error", "mae": "mean_absolute_error", "auc": "roc_auc"}
    plain = short.get(name, name.removeprefix("neg_"))
    if plain in _SUMS or plain == "roc_auc":
        return Metric(plain, not plain.endswith(("error", "loss")))
    from sklearn.metrics import get_scorer_names  # slow to import

    names = get_scorer_names()
    if plain not in names and f"neg_{plain}" not in names:
        raise unknown("metric", name, [one.removeprefix("neg_") for one in names])
    return Metric(plain, plain in names)


def smooth_metric(task: str, metric: Metric) -> Metric:
    """One that moves with every output, for choices among which `metric` would mostly tie."""
    return (
        metric
        if task == "regression" and metric.is_fast
        else get_metric("rmse" if task == "regression" else "log_loss")
    )
