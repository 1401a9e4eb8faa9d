"""The targets and predictions for which a regression metric is defined."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bakeoff.arrays import Array

_EPSILON = float(np.finfo(float).eps)
_SHARE_OF_MEAN = 0.01


def _is_negative(targets: Array) -> Array:
    return targets < 0


def _is_not_positive(targets: Array) -> Array:
    return np.asarray(targets <= 0)


def _is_zero(targets: Array) -> Array:
    """scikit-learn divides by its epsilon in place of any smaller target."""
    return np.asarray(np.abs(targets) < _EPSILON)


def _half_of_smallest(targets: Array) -> Array:
    """Room to extrapolate, yet far from 0, where one row's loss would outweigh all others."""
    return np.asarray(targets.min(axis=0) / 2)


def _above_zero(targets: Array) -> Array:
    """Counts may be 0 where a predicted rate may not, and rates lie well below the count of 1."""
    smallest, mean = _half_of_smallest(targets), targets.mean(axis=0)
    return np.asarray(
        np.select([smallest > 0, mean > 0], [smallest, _SHARE_OF_MEAN * mean], _EPSILON)
    )


@dataclass(frozen=True)
class Domain:
    needs: str
    """The targets that it takes, in words."""
    excludes: Callable[[Array], Array]
    floor: Callable[[Array], Array] | None = None
    """From the training targets, the lowest prediction for each column."""


_LOGARITHMS = Domain("of 0 or more", _is_negative, _half_of_smallest)
DOMAINS = {
    "mean_squared_log_error": _LOGARITHMS,
    "root_mean_squared_log_error": _LOGARITHMS,
    "mean_poisson_deviance": Domain("of 0 or more", _is_negative, _above_zero),
    "mean_gamma_deviance": Domain("above 0", _is_not_positive, _above_zero),
    "mean_absolute_percentage_error": Domain(
        f"without zeros (sizes below {_EPSILON:.0e})", _is_zero
    ),
}
