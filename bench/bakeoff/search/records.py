"""What is known of a trial, as the coordinator, the trial log and the reports share it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from bakeoff.models.family import Params

CUT_SHORT = "cut short by the budget"
NO_TIME = "the time limit ended before it had a complete trial"


@dataclass
class Trial:
    number: int
    point: Params
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    value: float | None = None
    steps: dict[int, float] = field(default_factory=dict)
    """The score so far after each fold, counted from 1. Step 0 is the screening sample."""
    seconds: float = 0.0
    error: str = ""
    loss: float | None = None
    """A smooth loss, which breaks ties."""
    fit_seconds: float = 0.0
    """Of one fold."""
    predict_seconds: float = 0.0
    """For the validation rows of all folds."""
    best_iteration: float | None = None
    fold_iterations: list[int] = field(default_factory=list)
    """In a bag, how many each fold's model has. One that stopped sooner has fewer than the best."""
    started_on: float = 0.0
    """Seconds since 1970."""
    ended_at: float = 0.0
    """Seconds into the search."""


def ranked(trials: Iterable[Trial], sign: int) -> list[Trial]:
    """The complete trials, the best first."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return sorted(
        complete, key=lambda trial: (-sign * (trial.value or 0), trial.loss, trial.number)
    )
