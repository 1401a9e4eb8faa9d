"""Where to cut the probability of the positive class. Give it validation rows only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bakeoff.arrays import Array
from bakeoff.metrics.predictions import Predictions

_COARSE_CUTS, _FINE_CUTS = 16, 12


class Confusion(NamedTuple):
    """The weighted shares of the rows, at each of several thresholds."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @classmethod
    def at(cls, predictions: Predictions, thresholds: Array) -> Self:
        order = np.argsort(predictions.outputs[:, 1])
        below = np.searchsorted(predictions.outputs[order, 1], thresholds, side="right")
        weights, truth = predictions.weights[order], predictions.truth[order]
        yes, no = (np.append(0, np.cumsum(weights * (truth == label))) for label in (1, 0))
        parts = yes[-1] - yes[below], no[-1] - no[below], yes[below], no[below]
        return cls(*(part / weights.sum() for part in parts))

    @property
    def precision(self) -> Array:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Array:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def swapped(self) -> "Confusion":
        """With the other class as the positive one."""
        return Confusion(*reversed(self))

    def f_score(self, beta: float = 1) -> Array:
        return ratio((1 + beta**2) * self.tp, (1 + beta**2) * self.tp + beta**2 * self.fn + self.fp)


def ratio(top: Array, bottom: Array) -> Array:
    """0 where there is nothing to divide by, as in scikit-learn."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def _matthews(at: Confusion) -> Array:
    spread = (at.tp + at.fp) * (at.tp + at.fn) * (at.tn + at.fp) * (at.tn + at.fn)
    return ratio(at.tp * at.tn - at.fp * at.fn, np.sqrt(spread))


# These are tuned over every possible cut at once.
_CURVES: dict[str, Callable[[Confusion], Array]] = {
    "f1": Confusion.f_score,
    "f2": lambda at: at.f_score(2),
    "f1_macro": lambda at: at.f_score() + at.swapped.f_score(),
    "f1_weighted": lambda at: (
        at.f_score() * (at.tp + at.fn) + at.swapped.f_score() * (at.tn + at.fp)
    ),
    "jaccard": Confusion.f_score,
    "balanced_accuracy": lambda at: at.recall + at.swapped.recall,
    "recall_macro": lambda at: at.recall + at.swapped.recall,
    "matthews_corrcoef": _matthews,
}
_SEARCHED = ("jaccard_macro", "jaccard_weighted")


@dataclass(frozen=True)
class ThresholdRule:
    """What a study says of the threshold."""

    fixed: float | None = None
    costs: tuple[float, float] | None = None
    """Of a false positive and of a false negative."""
    min_precision: float | None = None
    min_recall: float | None = None

    @property
    def untuned(self) -> float:
        """For a model without validation rows. Under costs, it is the best for true probabilities."""
        return self.fixed or (self.costs[0] / sum(self.costs) if self.costs else 0.5)

    def _shortfall(self, at: Confusion) -> Array:
        precision = np.maximum((self.min_precision or 0) - at.precision, 0)
        return np.asarray(precision + np.maximum((self.min_recall or 0) - at.recall, 0))

    def is_met(self, predictions: Predictions) -> bool:
        if not (self.min_precision or self.min_recall):
            return True
        at = Confusion.at(predictions, np.array([predictions.threshold]))
        return bool(self._shortfall(at)[0] <= 1e-12)

    def choose(
        self, predictions: Predictions, metric: str, merit: Callable[[Predictions], float] | None
    ) -> float:
        """`merit` scores a user's own metric of labels, and `metric` names any other."""
        is_bounded = bool(self.min_precision or self.min_recall)
        if self.fixed or not (self.costs or is_bounded or merit or metric in _CURVES):
            return self.fixed or 0.5
        cuts = _cuts(predictions.outputs[:, 1])
        at = Confusion.at(predictions, cuts)
        # Where no cut meets the bound, those that come nearest stand in.
        lacking = self._shortfall(at)
        allowed = lacking <= lacking.min() + 1e-12
        if self.costs:
            merits = -(self.costs[0] * at.fp + self.costs[1] * at.fn)
        elif metric in _CURVES:
            merits = _CURVES[metric](at)
        elif merit:
            merits = _search(predictions, cuts, np.flatnonzero(allowed), merit)
        else:
            # The bound on one of the two leaves the other to raise.
            merits = at.recall + 1e-6 * at.precision if self.min_precision else at.precision
        best = cuts[
            allowed & (merits >= merits[allowed].max() - 1e-12 * abs(merits[allowed].max()))
        ]
        return float(best[abs(best - 0.5).argmin()])


def needs_search(metric: str) -> bool:
    return metric in _SEARCHED


def _cuts(probabilities: Array) -> Array:
    """One between each two neighbours, one below all, one above all, and 0.5."""
    levels = np.unique(np.concatenate([[0.0], probabilities, [1.0]]))
    return np.union1d((levels[1:] + levels[:-1]) / 2, [0.5])


def _search(
    predictions: Predictions, cuts: Array, allowed: Array, merit: Callable[[Predictions], float]
) -> Array:
    """For a metric that is slow to call: a coarse grid, then a fine one around its best cut."""
    merits = np.full(len(cuts), -np.inf)

    def try_cuts(places: Array) -> None:
        for place in places[np.isinf(merits[places])]:
            score = merit(replace(predictions, threshold=float(cuts[place])))
            merits[place] = score if np.isfinite(score) else -np.inf

    # Evenly over the rows and over the probabilities, since a rare class lies among the last rows.
    by_rank = allowed[np.linspace(0, len(allowed) - 1, _COARSE_CUTS // 2).astype(int)]
    by_value = np.searchsorted(cuts[allowed], np.linspace(0, 1, _COARSE_CUTS + 1))
    coarse = np.union1d(by_rank, allowed[by_value.clip(max=len(allowed) - 1)])
    try_cuts(coarse)
    best = merits[coarse].argmax()
    around = np.linspace(
        coarse[max(best - 1, 0)], coarse[min(best + 1, len(coarse) - 1)], _FINE_CUTS
    )
    try_cuts(np.intersect1d(around.astype(int), allowed))
    return merits
