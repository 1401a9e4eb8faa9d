"""What one model achieved in one repeat. The test rows are predicted here, and nowhere else."""

import math
import time
from dataclasses import dataclass, field

from bakeoff.arrays import Array
from bakeoff.data.features import Features
from bakeoff.ensembling.fitting import FittedEnsemble
from bakeoff.errors import ModelFailed
from bakeoff.models.ensemble import Ensemble, Files
from bakeoff.search.records import Trial
from bakeoff.search.repeat import Repeat

PREDICT_SECONDS = 600.0


@dataclass(frozen=True)
class Costs:
    search_seconds: float
    fit_seconds: float
    predict_seconds: float
    startup_seconds: float
    other_cores: float


@dataclass(frozen=True)
class ModelResult:
    model: str
    repeat: int
    costs: Costs
    error: str = ""
    threshold: float = 0.5
    validation_score: float = math.nan
    members: int = 0
    cut_short: bool = False
    test_looks: int = 0
    """How often this model of this run has been scored on the test rows."""
    trials: list[Trial] = field(default_factory=list)
    outputs: Array | None = None
    """For the test rows; None if the model failed."""


def predict_test_rows(
    ensemble: FittedEnsemble, test: Features, repeat: Repeat, earlier_looks: int
) -> ModelResult:
    """A worker opens the saved model, as a user would."""
    search, error, outputs, seconds = ensemble.search, ensemble.error, None, 0.0
    if not error:
        try:
            repeat.pool.prepare(repeat.data, search.model.family)
            outputs, seconds = repeat.pool.call(
                PREDICT_SECONDS, timed_prediction, ensemble.files, test
            )
        except ModelFailed as failure:
            repeat.keep_log(search.model, "prediction", failure.log)
            error = str(failure)
    busiest = max(search.other_cores, ensemble.other_cores)
    return ModelResult(
        model=search.model.name,
        repeat=repeat.number,
        costs=Costs(search.seconds, ensemble.seconds, seconds, search.startup_seconds, busiest),
        error=error,
        threshold=ensemble.threshold,
        validation_score=ensemble.validation_score,
        members=len(ensemble.members),
        cut_short=ensemble.cut_short,
        test_looks=earlier_looks + (not error),
        trials=search.trials,
        outputs=outputs,
    )


def timed_prediction(run: str, files: Files, rows: Features) -> tuple[Array, float]:
    model = Ensemble.from_files(files)
    # The first call compiles, which a model in use does only once.
    model.predict(rows.take(slice(1)))
    began = time.monotonic()
    outputs = model.predict(rows)
    return outputs, time.monotonic() - began
