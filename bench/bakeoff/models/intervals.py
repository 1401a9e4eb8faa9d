"""Conformal prediction intervals for a regression model: its out-of-fold errors, scaled row by row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.errors import BadInput
from bakeoff.models.pipeline import Pipeline

REPORTED_LEVEL = 0.9


def with_predictions(features: Features, outputs: Array) -> Features:
    """What the size of an error is learned from. Words are left out, being many and slow."""
    return replace(
        features, numbers=np.hstack([features.numbers, outputs]), counts=(), frame=None, array=None
    )


@dataclass(frozen=True)
class Intervals:
    spreads: list[Pipeline]
    """Their mean is the size of error to expect of a row."""
    scores: Array
    """The out-of-fold errors over that size, sorted, with a column for each target."""
    lowest: list[float]
    """0 for a target that was never negative."""

    def bounds(self, features: Features, outputs: Array, level: float) -> tuple[Array, Array]:
        rank = math.ceil((len(self.scores) + 1) * level)
        if rank > len(self.scores):
            raise BadInput(
                f"an interval of {level:g} needs more than this run's {len(self.scores):,} validation rows"
            )
        rows = with_predictions(features, outputs)
        half = self.scores[rank - 1] * np.mean(
            [spread.predict(rows) for spread in self.spreads], axis=0
        )
        return np.maximum(outputs - half, np.minimum(self.lowest, outputs)), outputs + half
