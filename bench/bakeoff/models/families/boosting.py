"""What the gradient-boosting families share: rounds, early stopping, and the time for a refit."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from bakeoff.arrays import Array, Matrix
from bakeoff.models.family import (
    DataSummary,
    FitResult,
    Params,
    TrainingData,
    TreePreprocessing,
    thinned,
)
from bakeoff.models.portfolios import RecordedFamily

Rows = tuple[Matrix, Array, Array | None]
MOST_ROUNDS = 3_000
_FASTEST_RATE = 0.4
_CURVE_POINTS = 20


class BoostingSettings(TreePreprocessing):
    early_stopping: bool = False


class Rounds:
    """Follows a fit round by round, and says when it should end."""

    def __init__(self, most: int, params: Params, data: TrainingData) -> None:
        self.most, self.data = most, data
        self.stops = bool(params["early_stopping"] and (data.held_out or data.stopping.any()))
        self.patience = max(10, round(3 / params["learning_rate"]))
        self.done = self.best = 0
        self.curve: dict[int, float] = {}

    def rows(self) -> tuple[Rows, Rows | None]:
        """Those to learn from, and any to stop on."""
        data = self.data
        if self.stops and not data.held_out:
            return data.rows(~data.stopping), data.rows(data.stopping)
        return data.rows(), data.held_out if self.stops else None

    @property
    def kept(self) -> int:
        """How many rounds the model should have. A bag cuts its models later."""
        return self.done if self.data.held_out else self.best

    @property
    def is_complete(self) -> bool:
        return self.done >= self.most or (self.stops and self.done - self.best >= self.patience)

    def record(self, loss: Callable[[], float]) -> bool:
        """After each round. Gives whether to go on."""
        self.done += 1
        # Without early stopping the loss is only for the learning curve, and costs a pass.
        if self.stops or self.done % math.ceil(self.most / _CURVE_POINTS) == 0:
            self.curve[self.done] = loss()
        if not (self.stops and self.best) or self.curve[self.done] < self.curve[self.best] - 1e-6:
            self.best = self.done
        return not (self.is_complete or self.data.is_overdue)

    def result(self, model: Any) -> FitResult:
        if not self.stops:
            return FitResult(model, None, not self.is_complete, {"training loss": self.curve})
        losses = list(self.curve.values())
        curves = {"stopping loss": thinned(losses)}
        return FitResult(
            model, self.best, not self.is_complete, curves, losses if self.data.held_out else []
        )


class Boosting(RecordedFamily):
    takes_weights = gains_from_seeds = stops_in_step = True
    iteration = "round"
    rounds = "n_estimators"
    """The library's name for their number."""

    def native_params(self, params: Params) -> Params:
        """Those that go to the library as they are."""
        ours = ("early_stopping", self.rounds)
        return {
            key: params[key]
            for key in sorted(params)
            if key not in ours and params[key] is not None
        }

    def narrow(self, space: Params, given: Mapping[str, Any]) -> Params:
        return space | {"early_stopping": False} if self.rounds in given else space

    def refit_params(self, params: Params, best_iteration: float | None, growth: float) -> Params:
        if best_iteration is None:
            return params
        rounds = min(params[self.rounds], math.ceil(best_iteration * min(growth, 2) ** 0.5))
        return params | {"early_stopping": False, self.rounds: rounds}

    def shorten(self, params: Params, pace: float) -> tuple[Params, float]:
        """Fewer and larger steps, as long as larger ones can make up for fewer."""
        rate = params["learning_rate"]
        pace = max(pace, min(rate / _FASTEST_RATE, 1))
        rounds = math.ceil(params[self.rounds] * pace)
        return params | {self.rounds: rounds, "learning_rate": rate / pace}, pace


def is_heavy(data: DataSummary) -> bool:
    """Whether a round is so slow, with a tree for each class, that small steps cost too much."""
    trees = 1 if data.task == "binary" else data.outputs
    return data.rows * trees > (20_000 if data.is_sparse else 50_000)


def objective_of(data: TrainingData) -> str:
    return data.loss if data.task == "regression" else data.task
