"""Intervals for scores and for the gaps between models. docs/method.md gives the reasoning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from bakeoff.arrays import Array
from bakeoff.metrics.metric import Metric
from bakeoff.metrics.predictions import Predictions

LEVEL = 0.95
_DRAWS, _SLOW_DRAWS = 4_000, 600
_MOST_UNITS = 4_000
_ROUND_OFF = 1e-12
"""Of a sum over rows, as a share of the score."""


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def within(self, low: float, high: float) -> "Interval":
        return Interval(*np.clip([self.value, self.low, self.high], low, high).tolist())


class PairedBootstrap:
    """The test predictions of every model in every repeat, resampled together so that gaps are paired.

    `overlap` is the ratio of test to training rows if each repeat had its own split, else None.
    """

    def __init__(
        self,
        metric: Metric,
        predictions: Mapping[str, Sequence[Predictions]],
        groups: Array | None,
        overlap: float | None,
    ) -> None:
        self.metric, self.predictions, self.overlap = metric, predictions, overlap
        self.scores = {
            name: np.array([metric.score(repeat) for repeat in repeats])
            for name, repeats in predictions.items()
        }
        first = next(iter(predictions.values()))
        self.repeats, self.grouped = len(first), groups is not None
        self.bounds = metric.bounds(first[0])
        if self.repeats > 1 and overlap is not None:
            return
        rng = np.random.default_rng(0)
        unit = (
            np.arange(len(first[0].truth))
            if groups is None
            else np.unique(groups, return_inverse=True)[1]
        )
        if unit.max() >= _MOST_UNITS:
            # Random bundles of independent units are independent too, and far quicker to draw.
            unit = (rng.permutation(unit.max() + 1) % _MOST_UNITS)[unit]
        self.units = int(unit.max()) + 1
        draws = rng.integers(
            self.units, size=(_DRAWS if metric.is_fast else _SLOW_DRAWS, self.units), dtype=np.int16
        )
        counts = np.array(
            [np.bincount(draw, minlength=self.units) for draw in draws],
            float if metric.is_fast else np.int16,
        )
        self.draws = {
            name: np.mean([metric.resample(repeat, unit, counts) for repeat in repeats], axis=0)
            for name, repeats in predictions.items()
        }

    def score(self, name: str) -> Interval:
        return self.uncut_score(name, self.repeats).within(*self.bounds)

    def uncut_score(self, name: str, repeats: int) -> Interval:
        """As it would be after `repeats` repeats that vary as these did. It may leave the range."""
        first = self.predictions[name][0]
        if (
            self.metric.name == "accuracy"
            and self.repeats == 1
            and first.weight is None
            and not self.grouped
        ):
            return _wilson(float(self.scores[name][0]), len(first.truth))
        return self._interval({name: 1}, 1 - LEVEL, repeats)

    def gap(self, a: str, b: str, pairs: int = 1) -> Interval:
        lowest, highest = self.bounds
        return self.uncut_gap(a, b, pairs, self.repeats).within(lowest - highest, highest - lowest)

    def uncut_gap(self, a: str, b: str, pairs: int, repeats: int) -> Interval:
        """Widened so that so many `pairs` hold together (Bonferroni). Round-off is no gap."""
        if all(map(Predictions.agrees_with, self.predictions[a], self.predictions[b])):
            return Interval(0.0, 0.0, 0.0)
        risk = (1 - LEVEL) / pairs
        gap = self._interval({a: 1, b: -1}, risk, repeats)
        noise = _ROUND_OFF * np.abs([self.scores[a], self.scores[b]]).max()
        return Interval(*(0.0 if abs(end) < noise else end for end in astuple(gap)))

    def _interval(self, signs: dict[str, int], risk: float, repeats: int) -> Interval:
        scores = np.sum([sign * self.scores[name] for name, sign in signs.items()], axis=0)
        value, spread = float(scores.mean()), 0.0
        if self.repeats > 1:
            # Splits share training rows, so their scores vary less than new data's would (Nadeau and Bengio).
            share = 1 / repeats + (self.overlap or 0)
            # Unlike a variance, hypot neither overflows nor vanishes in extreme units.
            deviation = math.hypot(*(scores - value)) / math.sqrt(self.repeats - 1)
            spread = float(stdtrit(repeats - 1, 1 - risk / 2) * deviation * math.sqrt(share))
            if self.overlap is not None:
                return Interval(value, value - spread, value + spread)
        draws = np.sum([sign * self.draws[name] for name, sign in signs.items()], axis=0)
        draws = draws[np.isfinite(draws)]
        if self.units < 2 or len(draws) < 100:
            return Interval(value, math.nan, math.nan)
        # Plain percentiles are too narrow for few rows or groups (Hesterberg's expanded interval).
        tail = ndtr(stdtrit(self.units - 1, risk / 2) * math.sqrt(self.units / (self.units - 1)))
        low, high = np.quantile(draws, [tail, 1 - tail])
        return Interval(
            value, value - math.hypot(value - low, spread), value + math.hypot(high - value, spread)
        )


def _wilson(share: float, rows: int) -> Interval:
    """Unlike a bootstrap, it does not claim certainty when every row is right."""
    z = float(ndtri((1 + LEVEL) / 2))
    centre = (share + z**2 / (2 * rows)) / (1 + z**2 / rows)
    half = z * math.sqrt(share * (1 - share) / rows + z**2 / (4 * rows**2)) / (1 + z**2 / rows)
    return Interval(share, max(0.0, centre - half), min(1.0, centre + half))
