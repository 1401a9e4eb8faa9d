"""The usual metrics as sums over rows, which lets a bootstrap weigh them thousands of times at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from bakeoff.arrays import Array, Matrix
from bakeoff.metrics.predictions import Predictions
from bakeoff.metrics.thresholds import ratio

_EPSILON = np.finfo(float).eps
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Draws:
    """Resamples of some rows. Each row of `counts` says how often each unit of rows is drawn."""

    unit: Array
    counts: Array
    weights: Array

    def total(self, values: Matrix, weights: Array) -> Array:
        """For each draw, the weighted sum of each column."""
        rows, units = len(self.unit), self.counts.shape[1]
        gather = sparse.csc_array((weights, self.unit, np.arange(rows + 1)), (units, rows))
        return np.asarray(self.counts @ (gather @ values))

    def mean(self, values: Matrix) -> Array:
        ones = np.ones((len(self.unit), 1))
        return np.asarray(self.total(values, self.weights) / self.total(ones, self.weights))

    def count(self, values: Matrix) -> Array:
        return self.total(values, np.ones(len(self.unit)))


def _right_cells(predictions: Predictions) -> Array:
    return np.asarray(predictions.predicted == predictions.truth).reshape(
        len(predictions.truth), -1
    )


def _accuracy(predictions: Predictions, draws: Draws) -> Array:
    return draws.mean(_right_cells(predictions).all(axis=1, keepdims=True))[:, 0]


def _cell_accuracy(predictions: Predictions, draws: Draws) -> Array:
    return np.asarray(draws.mean(_right_cells(predictions)).mean(axis=1))


def _surprise(probabilities: Array) -> Array:
    return np.asarray(-np.log(probabilities.clip(_EPSILON, 1 - _EPSILON)))


def _log_loss(predictions: Predictions, draws: Draws) -> Array:
    """Of several labels, scikit-learn counts only those that a row has."""
    if predictions.task == "multilabel":
        losses = predictions.truth * _surprise(predictions.outputs)
    else:
        losses = _surprise(
            np.take_along_axis(predictions.outputs, predictions.truth[:, None], axis=1)
        )
    return np.asarray(draws.mean(losses).sum(axis=1))


def _cell_log_loss(predictions: Predictions, draws: Draws) -> Array:
    """The mean of each label's binary log loss, which is a proper loss for independent labels."""
    if predictions.task != "multilabel":
        return _log_loss(predictions, draws)
    right = np.where(predictions.truth, predictions.outputs, 1 - predictions.outputs)
    return np.asarray(draws.mean(_surprise(right)).mean(axis=1))


def _class_tallies(predictions: Predictions) -> Matrix:
    """For each class, side by side: whether a row is a hit, is of the class, and is predicted so."""
    truth, predicted = predictions.truth, predictions.predicted
    if predictions.task == "multilabel":
        return np.hstack([truth & predicted, truth, predicted]).astype(float)
    rows, classes = predictions.outputs.shape
    columns = np.column_stack([truth, classes + truth, 2 * classes + predicted])
    values = np.column_stack([truth == predicted, np.ones((rows, 2))])
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), 3 * np.arange(rows + 1)), (rows, 3 * classes)
    )


def _class_f1(predictions: Predictions, draws: Draws, beta: float = 1) -> Array:
    hits, actual, predicted = np.split(draws.mean(_class_tallies(predictions)), 3, axis=1)
    return ratio((1 + beta**2) * hits, beta**2 * actual + predicted)


def _matthews(predictions: Predictions, draws: Draws) -> Array:
    hits, actual, predicted = np.split(draws.mean(_class_tallies(predictions)), 3, axis=1)
    spreads = [
        np.sum(shares * (shares.sum(axis=1, keepdims=True) - shares), axis=1)
        for shares in (actual, predicted)
    ]
    return ratio(np.sum(hits - actual * predicted, axis=1), np.sqrt(spreads[0] * spreads[1]))


def mean_cost(costs: tuple[float, float], predictions: Predictions, draws: Draws) -> Array:
    """`costs` are those of a false positive and of a false negative."""
    is_wrong = predictions.predicted != predictions.truth
    return draws.mean((is_wrong * np.array(costs)[predictions.truth])[:, None])[:, 0]


def _f1_macro(predictions: Predictions, draws: Draws) -> Array:
    """Over every label; of classes, over those that a row has or is given, whatever its weight."""
    scores = _class_f1(predictions, draws)
    if predictions.task == "multilabel":
        return np.asarray(scores.mean(axis=1))
    _, actual, predicted = np.split(draws.count(_class_tallies(predictions)), 3, axis=1)
    return np.asarray(scores.mean(axis=1, where=actual + predicted > 0))


def _balanced_accuracy(predictions: Predictions, draws: Draws) -> Array:
    hits, actual, _ = np.split(draws.mean(_class_tallies(predictions)), 3, axis=1)
    return np.asarray(np.nanmean(hits / actual, axis=1))


def _mean_of(
    loss: Callable[[Array, Array], Array], power: float = 1
) -> Callable[[Predictions, Draws], Array]:
    """A regression metric, from its loss of the truth and a prediction."""
    return lambda predictions, draws: np.mean(
        draws.mean(loss(predictions.truth, predictions.outputs)) ** power, axis=1
    )


def _squared(truth: Array, predicted: Array) -> Array:
    return np.asarray((predicted - truth) ** 2)


def _squared_log(truth: Array, predicted: Array) -> Array:
    return _squared(np.log1p(truth), np.log1p(predicted))


def _r2(predictions: Predictions, draws: Draws) -> Array:
    """A constant target scores 1 if it is predicted exactly, and otherwise 0."""
    # Measured from a value that occurs, a constant target is exactly 0.
    centred = predictions.truth - np.quantile(predictions.truth, 0.5, axis=0, method="lower")
    error, square = (
        draws.mean(_squared(predictions.truth, predictions.outputs)),
        draws.mean(centred**2),
    )
    variance = square - draws.mean(centred) ** 2
    scores = np.where(variance <= 64 * _EPSILON * square, error == 0, 1 - error / variance)
    rows = draws.count(np.ones((len(centred), 1)))[:, 0]
    return np.where(rows < 2, np.nan, scores.mean(axis=1))


def _class_areas(predictions: Predictions, weights: Array) -> Array:
    """The AUC of each class or label against the rest, for each row of `weights`."""
    areas = []
    for column in [1] if predictions.task == "binary" else range(predictions.outputs.shape[1]):
        positive = (
            predictions.truth[:, column] == 1
            if predictions.task == "multilabel"
            else predictions.truth == column
        )
        order = np.argsort(predictions.outputs[:, column])
        ties = np.unique(predictions.outputs[order, column], return_index=True)[1]
        ordered = weights[:, order]
        yes = np.add.reduceat(ordered * positive[order], ties, axis=1)
        no = np.add.reduceat(ordered * ~positive[order], ties, axis=1)
        areas.append(
            (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1) / (yes.sum(axis=1) * no.sum(axis=1))
        )
    return np.column_stack(areas)


def _roc_auc(predictions: Predictions, draws: Draws) -> Array:
    """scikit-learn's `roc_auc` refuses many classes. Here it is the mean over those that occur."""
    if predictions.task == "multiclass":
        return np.asarray(np.nanmean(_drawn_areas(predictions, draws), axis=1))
    return _roc_auc_ovr(predictions, draws)


def _roc_auc_ovr(predictions: Predictions, draws: Draws) -> Array:
    """Undefined if the rows lack a class or label. A draw that happens to miss one leaves it out."""
    areas = _drawn_areas(predictions, draws)
    return np.where(np.isnan(areas).all(axis=0).any(), np.nan, np.nanmean(areas, axis=1))


def _drawn_areas(predictions: Predictions, draws: Draws) -> Array:
    counts, unit = draws.counts, draws.unit
    pieces = min(len(counts), 1 + len(counts) * len(unit) // _CELLS_AT_ONCE)
    return np.concatenate(
        [
            _class_areas(predictions, piece[:, unit] * draws.weights)
            for piece in np.array_split(counts, pieces)
        ]
    )


# For each metric, its score in each draw.
SUMS: dict[str, Callable[[Predictions, Draws], Array]] = {
    "accuracy": _accuracy,
    "cell_accuracy": _cell_accuracy,
    "log_loss": _log_loss,
    "cell_log_loss": _cell_log_loss,
    "balanced_accuracy": _balanced_accuracy,
    "f1": lambda predictions, draws: _class_f1(predictions, draws)[:, 1],
    "f1_macro": _f1_macro,
    "f2": lambda predictions, draws: _class_f1(predictions, draws, beta=2)[:, 1],
    "matthews_corrcoef": _matthews,
    "mean_squared_error": _mean_of(_squared),
    "root_mean_squared_error": _mean_of(_squared, 0.5),
    "mean_absolute_error": _mean_of(lambda y, predicted: abs(predicted - y)),
    "mean_squared_log_error": _mean_of(_squared_log),
    "root_mean_squared_log_error": _mean_of(_squared_log, 0.5),
    "mean_absolute_percentage_error": _mean_of(
        lambda y, predicted: abs(predicted - y) / np.maximum(abs(y), _EPSILON)
    ),
    "mean_poisson_deviance": _mean_of(lambda y, mean: 2 * (xlogy(y, y / mean) - y + mean)),
    "mean_gamma_deviance": _mean_of(lambda y, mean: 2 * (np.log(mean / y) + y / mean - 1)),
    "r2": _r2,
    "roc_auc": _roc_auc,
    "roc_auc_ovr": _roc_auc_ovr,
}
