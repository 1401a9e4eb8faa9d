"""The limits that every model gets, and the part of them that a search leaves for the final fit."""

import math
from dataclasses import dataclass

from bakeoff.search.records import Trial
from bakeoff.search.worker import SearchData

_MEMBERS_UNDER_SECONDS, _MEMBERS_UNDER_TRIALS = 8, 4
_USUAL_SHARE, _LARGEST_SHARE = 0.2, 0.55
_SAVING_SECONDS = 0.15


@dataclass(frozen=True)
class Budget:
    """Either `seconds` or `trials` is set."""

    seconds: float | None
    trials: int | None
    trial_timeout: float | None
    window: int
    """Under `trials`, trial n knows the results of trials up to n - window and no others."""

    @property
    def most_members(self) -> int:
        return _MEMBERS_UNDER_SECONDS if self.seconds else _MEMBERS_UNDER_TRIALS


def refit_seconds(trial: Trial, data: SearchData) -> float:
    """To fit a trial on all training rows, with a margin: more rows also fit the caches less well."""
    return trial.fit_seconds * math.pow(data.growth, 1.1) * 1.1 + _SAVING_SECONDS


def seconds_to_reserve(
    best: Trial | None, data: SearchData, seconds: float, in_a_row: int
) -> float:
    """Of a budget of `seconds`, if each worker may have to fit `in_a_row` members."""
    if best is None:
        return seconds * min(_LARGEST_SHARE, data.growth / (data.growth + len(data.folds)))
    cost = refit_seconds(best, data)
    fits = min(in_a_row, max(1, round(_USUAL_SHARE * seconds / cost)))
    return min(cost * fits, _LARGEST_SHARE * seconds)
