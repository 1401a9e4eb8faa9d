"""The effects of changed parameters, with intervals that cover both rows and seeds."""

import math

import numpy as np
from scipy.special import stdtrit

from bakeoff.evaluation.intervals import LEVEL, Interval, PairedBootstrap
from bakeoff.metrics.predictions import Predictions

_DOUBT = 5
"""How much larger than measured the seeds' variance may be, when the degrees of freedom are counted.

A few seeds often agree by chance. In simulations, this keeps false findings at 5% with three of them.
"""


def effects(bootstrap: PairedBootstrap, base: str) -> dict[str, Interval]:
    """Each entry's gap to `base`. The bootstrap's repeats are seeds, and the intervals hold together.

    The variances over rows and over seeds are added, with Satterthwaite's degrees of freedom. Two
    separate intervals would not do: with three seeds, the second would be too wide to show anything.
    """
    found = dict.fromkeys(bootstrap.scores, Interval(0.0, 0.0, 0.0))
    gaps = {
        name: bootstrap.scores[name] - bootstrap.scores[base]
        for name, seeds in bootstrap.predictions.items()
        if not all(map(Predictions.agrees_with, seeds, bootstrap.predictions[base]))
    }
    variances = {name: gap.var(ddof=1) / len(gap) for name, gap in gaps.items()}
    for name, gap in gaps.items():
        draws = bootstrap.draws[name] - bootstrap.draws[base]
        by_seeds = max(variances[name], np.median(list(variances.values())))
        by_rows, mean, half = draws[np.isfinite(draws)].var(), float(gap.mean()), 0.0
        if by_seeds + by_rows:
            share = _DOUBT * by_seeds / (_DOUBT * by_seeds + by_rows)
            freedom = 1 / (
                share**2 / (len(gap) - 1) + (1 - share) ** 2 / max(bootstrap.units - 1, 1)
            )
            half = float(stdtrit(freedom, 1 - (1 - LEVEL) / len(gaps) / 2)) * math.sqrt(
                by_seeds + by_rows
            )
        found[name] = Interval(mean, mean - half, mean + half)
    return found
