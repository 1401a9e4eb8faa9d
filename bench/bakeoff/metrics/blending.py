"""Weights and a temperature for a mean of models, from their out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np

from bakeoff.arrays import Array
from bakeoff.metrics.predictions import Predictions

_STEPS = 16
_MOST_CELLS = 20_000
_SUBSAMPLED_BELOW, _SUBSAMPLES, _SUBSAMPLE_SHARE = 6_000, 8, 0.6
_LEAST_WEIGHT = 0.03
_SMALLEST = 1e-12
_TEMPERATURE_DOUBT = 0.15


def _cells(known: Predictions, outputs: Array) -> Array:
    """All that the smooth loss needs of a model: residuals, or the probability of each true label."""
    if known.task == "regression":
        return np.asarray((outputs - known.truth) / (known.truth.std() or 1))
    if known.task == "multilabel":
        return np.asarray(np.where(known.truth, outputs, 1 - outputs))
    return np.take_along_axis(outputs, known.truth[:, None], axis=1)


def _cell_loss(known: Predictions, metric: str, cells: Array, used: Array) -> Array:
    """Of the cells that `used` marks, up to terms that are the same for every model."""
    if known.task != "regression":
        return np.asarray(-np.log(np.maximum(cells, _SMALLEST)))
    if not any(word in metric for word in ("percentage", "log_error", "deviance")):
        return np.abs(cells) if "absolute" in metric else np.square(cells)
    truth = known.truth.ravel()[used]
    values = truth + cells * (known.truth.std() or 1)
    if "percentage" in metric:
        return np.asarray(abs(values / truth - 1))
    if "log_error" in metric:
        return np.asarray(np.square(np.log(np.maximum(1 + values, _SMALLEST) / (1 + truth))))
    # Residuals in single precision can put a tiny prediction at or below 0.
    values = np.maximum(values, _SMALLEST * truth.mean())
    if "poisson" in metric:
        return np.asarray(values - truth * np.log(values))
    return np.asarray(np.log(values) + truth / values)


def blend_weights(known: Predictions, candidates: Sequence[Array], metric: str, most: int) -> Array:
    """Greedy selection (Caruana et al. 2004), of at most `most` candidates.

    On few rows the best mix is mostly noise, so the weights are then the mean over subsamples.
    """
    rng, count = np.random.default_rng(0), len(known.truth)
    rows = rng.permutation(count)[: max(1, _MOST_CELLS * count // known.truth.size)]
    known = known.take(rows)
    cells = np.array([_cells(known, outputs[rows]).ravel() for outputs in candidates], np.float32)
    weight = np.repeat(known.weights, cells.shape[1] // len(rows)).astype(np.float32)
    picks = np.zeros(len(candidates))
    is_small = cells.shape[1] < _SUBSAMPLED_BELOW
    for _ in range(_SUBSAMPLES if is_small else 1):
        used = rng.random(len(weight)) < (_SUBSAMPLE_SHARE if is_small else 1)
        sample, total = cells[:, used], np.zeros(used.sum(), np.float32)
        for size in range(1, _STEPS + 1):
            losses = _cell_loss(known, metric, (total + sample) / size, used)
            chosen = (losses @ weight[used]).argmin()
            total += sample[chosen]
            picks[chosen] += 1
    picks[np.argsort(-picks, kind="stable")[most:]] = 0
    picks[picks < min(_LEAST_WEIGHT * picks.sum(), picks.max())] = 0
    return np.asarray(picks / picks.sum())


def with_temperature(probabilities: Array, temperature: float) -> Array:
    """Below 1 it sharpens them. It changes no predicted class."""
    if temperature == 1:
        return probabilities
    powers = np.maximum(probabilities, _SMALLEST) ** (1 / temperature)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def fit_temperature(known: Predictions) -> float:
    """The one that calibrates best, drawn towards 1 where the rows say little."""
    from scipy.optimize import minimize_scalar  # slow to import

    if known.task not in ("binary", "multiclass"):
        return 1.0
    known = known.take(np.random.default_rng(0).permutation(len(known.truth))[:_MOST_CELLS])
    weight = known.weights / known.weights.mean()

    def posterior(log: float) -> float:
        chances = _cells(known, with_temperature(known.outputs, np.exp(log)))[:, 0]
        return float(
            (log / _TEMPERATURE_DOUBT) ** 2 / 2 - weight @ np.log(np.maximum(chances, _SMALLEST))
        )

    return float(np.exp(minimize_scalar(posterior, bounds=(-1, 1), options={"xatol": 5e-3}).x))
