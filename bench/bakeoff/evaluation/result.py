"""What one model achieved in one repeat. The test rows are predicted here, and nowhere else."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.dataset import LabelledRows
from bakeoff.data.features import Features
from bakeoff.ensembling.fitting import Costs, FittedEnsemble
from bakeoff.models.ensemble import Ensemble, Files
from bakeoff.models.intervals import REPORTED_LEVEL
from bakeoff.search.job_output import Failure
from bakeoff.search.records import Trial
from bakeoff.search.repeat import Repeat

PREDICT_SECONDS = 600.0


@dataclass(frozen=True)
class ModelResult:
    model: str
    repeat: int
    costs: Costs
    error: str = ""
    threshold: float = 0.5
    validation_score: float = math.nan
    members: int = 0
    is_preferred: bool = False
    training_seconds: float = 0.0
    """What fitting the exported model took. A bag was fitted during the search."""
    cut_short: bool = False
    coverage: float = math.nan
    """The share of the test rows that lie in their 90% prediction interval."""
    interval_width: float = math.nan
    test_looks: int = 0
    """How often this model of this run has been scored on the test rows."""
    trials: list[Trial] = field(default_factory=list)
    outputs: Array | None = None
    """For the test rows; None if the model failed."""


class TimedPrediction(NamedTuple):
    outputs: Array | None = None
    seconds: float = 0.0
    bounds: tuple[Array, Array] | None = None


def predict_test_rows(
    ensembles: Sequence[FittedEnsemble],
    test: LabelledRows,
    repeat: Repeat,
    earlier_looks: Callable[[str], int],
) -> list[ModelResult]:
    """A worker opens each saved model, as a user would."""
    # The last is the largest.
    jobs = {
        ensemble.name: (ensemble.files, test.features)
        for ensemble in ensembles[::-1]
        if not ensemble.error
    }
    predicted = dict(
        zip(
            jobs,
            repeat.pool.map(PREDICT_SECONDS * len(jobs), timed_prediction, list(jobs.values())),
            strict=True,
        )
    )
    results = []
    for ensemble in ensembles:
        error, answer = ensemble.error, predicted.get(ensemble.name, TimedPrediction())
        if isinstance(answer, Failure):
            repeat.keep_log(ensemble.name, "prediction", answer.log)
            error, answer = answer.reason, TimedPrediction()
        lower, upper = answer.bounds or (math.nan, math.nan)
        results.append(
            ModelResult(
                model=ensemble.name,
                repeat=repeat.number,
                costs=replace(ensemble.costs, predict_seconds=answer.seconds),
                error=error,
                threshold=ensemble.threshold,
                validation_score=ensemble.validation_score,
                members=ensemble.pipelines,
                is_preferred=ensemble.is_preferred,
                training_seconds=_training_seconds(ensemble, repeat.pool.size),
                cut_short=ensemble.cut_short,
                test_looks=earlier_looks(ensemble.name) + (not error),
                trials=ensemble.trials,
                outputs=answer.outputs,
                coverage=float(np.mean((lower <= test.y) & (test.y <= upper)))
                if answer.bounds
                else math.nan,
                interval_width=float(np.median(upper - lower)),
            )
        )
    return results


def _training_seconds(ensemble: FittedEnsemble, workers: int) -> float:
    if not ensemble.is_bag:
        return ensemble.costs.fit_seconds
    bagged = {member.trial for member in ensemble.members}
    return sum(trial.seconds for trial in ensemble.trials if trial.number in bagged) / workers


def timed_prediction(run: str, files: Files, rows: Features) -> TimedPrediction:
    model = Ensemble.from_files(files)
    # The first call compiles, which a model in use does only once.
    model.predict(rows.take(slice(1)))
    began = time.monotonic()
    outputs = model.predict(rows)
    seconds = time.monotonic() - began
    return TimedPrediction(
        outputs,
        seconds,
        model.intervals.bounds(rows, outputs, REPORTED_LEVEL) if model.intervals else None,
    )
