"""Which trials to average: greedy selection on out-of-fold predictions (Caruana et al. 2004)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from bakeoff.arrays import Array
from bakeoff.metrics.metric import Metric, smooth_metric
from bakeoff.metrics.predictions import Predictions

_DRAWS, _BUNDLES = 30, 200
_STANDARD_ERRORS = 0.5


def _resampled_scores(predictions: Predictions, metric: Metric) -> Array:
    """A small bootstrap, with the same draws for any predictions of the same rows."""
    bundle = np.arange(len(predictions.truth)) % _BUNDLES
    return metric.resample(
        predictions, bundle, np.random.default_rng(0).poisson(size=(_DRAWS, _BUNDLES))
    )


def gap_noises(one: Predictions, others: Iterable[Predictions], metric: Metric) -> list[float]:
    """The standard error of the gap between its score and each other's, on the same rows."""
    own = _resampled_scores(one, metric)
    gaps = (own - _resampled_scores(other, metric) for other in others)
    return [float(np.std(gap[np.isfinite(gap)])) if np.isfinite(gap).any() else 0.0 for gap in gaps]


def pick_members(
    best: Predictions, candidates: Mapping[int, Array], metric: Metric
) -> Iterator[int]:
    """Without end, the candidate that most lowers the mean's smooth loss. One may come again.

    A metric such as accuracy is too coarse to choose by, so it only sets a limit: the mean may not
    fall further below the `best` trial than noise would explain.
    """
    smooth = smooth_metric(best.task, metric)
    rivals = [replace(best, outputs=outputs) for outputs in candidates.values()]
    # The best trial is among them, with a gap of 0.
    noises = sorted(gap_noises(best, rivals, metric))
    noise = noises[len(noises) // 2]
    good_enough = metric.sign * metric.score(best) - _STANDARD_ERRORS * noise
    total = np.zeros_like(best.outputs)
    for size in count(1):
        merits = {}
        for number, outputs in candidates.items():
            mean = replace(best, outputs=(total + outputs) / size)
            merits[number] = (
                min(good_enough, metric.sign * metric.score(mean)),
                smooth.sign * smooth.score(mean),
            )
        chosen = max(merits, key=merits.__getitem__)
        total = total + candidates[chosen]
        yield chosen
