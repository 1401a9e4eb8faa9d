"""The limits that every model gets, and the part of them that a search leaves for the final fit."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import Trial
from bakeoff.search.worker import SearchData

_MEMBERS_UNDER_SECONDS, _MEMBERS_UNDER_TRIALS = 8, 4
_USUAL_SHARE, _LARGEST_SHARE = 0.2, 0.55
_SAVING_SECONDS = 0.15
GRACE_SECONDS = LEAST_FIT_SECONDS = 1.0
_REFITTED_MODELS = 2


@dataclass(frozen=True)
class Budget:
    """One of `seconds`, `trials` and `time_limit` is set."""

    seconds: float | None
    trials: int | None
    time_limit: float | None
    trial_timeout: float | None
    window: int
    """Under `trials`, trial n knows the results of trials up to n - window and no others."""

    @property
    def most_members(self) -> int:
        return _MEMBERS_UNDER_SECONDS if self.seconds else _MEMBERS_UNDER_TRIALS

    @property
    def most_bagged_trials(self) -> int:
        """Under a time limit the blend is the product, and predicting the test rows takes from it."""
        return 2 if self.time_limit else 4


@dataclass
class Clock:
    """What is left of a time limit for one repeat's search and final fits."""

    due: float = math.inf

    def left(self) -> float:
        return self.due - time.monotonic()

    def credit(self, seconds: float) -> None:
        """Counts the time that the search had before it was stopped."""
        self.due -= seconds


def worth_a_refit(found: Mapping[str, tuple[NamedModel, list[Trial]]]) -> list[str]:
    """Under a time limit, from each model's best trials: those that get a final fit on all rows."""
    unbagged = {name: best for name, (model, best) in found.items() if best and not model.is_bagged}
    by_loss = sorted(unbagged, key=lambda name: min(trial.loss or 0 for trial in unbagged[name]))
    return [
        name
        for at, name in enumerate(by_loss)
        if at < _REFITTED_MODELS or not found[name][0].spec.ensembles
    ]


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
