"""The XGBoost family."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.families.boosting import (
    MOST_ROUNDS,
    Boosting,
    BoostingSettings,
    Rounds,
    is_heavy,
    objective_of,
)
from bakeoff.models.family import (
    WEIGHTINGS,
    Count,
    DataSummary,
    FitResult,
    Fraction,
    NonNegative,
    Params,
    Positive,
    TrainingData,
)
from bakeoff.study import Range

_OBJECTIVES = {
    "binary": "binary:logistic",
    "multilabel": "binary:logistic",
    "multiclass": "multi:softprob",
    "squared_error": "reg:squarederror",
    "absolute_error": "reg:absoluteerror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
}
_END_OF_FILE = re.compile(rb"version\[.+\}\Z", re.DOTALL)


class XGBoostSettings(BoostingSettings):
    """XGBoost's own names and defaults."""

    n_estimators: Count = 100
    learning_rate: Positive = 0.3
    max_depth: Annotated[int, Field(ge=0)] = 6
    max_leaves: Annotated[int, Field(ge=0)] = 0
    grow_policy: Literal["depthwise", "lossguide"] = "depthwise"
    min_child_weight: NonNegative = 1.0
    subsample: Fraction = 1.0
    colsample_bytree: Fraction = 1.0
    colsample_bylevel: Fraction = 1.0
    colsample_bynode: Fraction = 1.0
    gamma: NonNegative = 0.0
    reg_alpha: NonNegative = 0.0
    reg_lambda: NonNegative = 1.0
    max_delta_step: NonNegative = 0.0
    scale_pos_weight: Positive = 1.0
    max_bin: Annotated[int, Field(ge=2)] = 256


class XGBoost(Boosting):
    input = "trees"
    suffix = ".ubj"
    Settings = XGBoostSettings

    def space(self, data: DataSummary) -> Params:
        return {
            "n_estimators": MOST_ROUNDS,
            "early_stopping": True,
            "learning_rate": Range(low=0.1 if is_heavy(data) else 0.02, high=0.4, log=True),
            "max_depth": Range(low=1, high=10),
            "min_child_weight": Range(low=0.05, high=30.0, log=True),
            "subsample": Range(low=0.5, high=1.0),
            "colsample_bynode": Range(
                low=0.02 if data.is_sparse else 0.1, high=0.4 if data.is_sparse else 1.0, log=True
            ),
            "gamma": Range(low=1e-3, high=2.0, log=True),
            "reg_alpha": Range(low=1e-3, high=3.0, log=True),
            "reg_lambda": Range(low=0.1, high=30.0, log=True),
            **({"max_bin": [256, 1_024]} if data.numbers and data.rows > 2_000 else {}),
            **({"weighting": WEIGHTINGS} if data.has_text else {}),
        }

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        rate = 0.25 if is_heavy(data) else 0.08
        light = 0.2 if data.task == "multiclass" else 1.0
        first: Params = {
            "learning_rate": rate,
            "max_depth": 6,
            "min_child_weight": light,
            "subsample": 0.85,
            "colsample_bynode": 0.4,
            "gamma": 1e-3,
            "reg_alpha": 1e-3,
            "reg_lambda": 1.0,
            "max_bin": 256,
        }
        if data.is_sparse:
            first |= {
                "max_depth": 3,
                "colsample_bynode": 0.05,
                "subsample": 1.0,
                "weighting": "counts",
            }
            first |= {"gamma": 0.3, "reg_alpha": 0.3, "reg_lambda": 5.0}
            return {
                "words": first,
                "words, deeper": {"max_depth": 5, "colsample_bynode": 0.03, "reg_lambda": 10.0},
            }
        deep = {"max_depth": 9, "learning_rate": rate * 0.6, "reg_lambda": 3.0}
        return {
            "plain": first,
            "shallow": {
                "max_depth": 3,
                "subsample": 0.7,
                "colsample_bynode": 0.3,
                "reg_lambda": 5.0,
            },
            "deep": deep | {"min_child_weight": 4 * light, "max_bin": 1_024},
            "stumps": {
                "max_depth": 2,
                "min_child_weight": 3 * light,
                "subsample": 0.6,
                "colsample_bynode": 0.15,
            },
            "all columns": {"max_depth": 4, "colsample_bynode": 1.0, "subsample": 0.7},
        }

    def warm_up(self) -> None:
        import xgboost  # noqa: F401

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        import xgboost

        rounds = Rounds(params["n_estimators"], params, data)
        (X, y, weight), held = rounds.rows()
        train = xgboost.QuantileDMatrix(X, y, weight=weight, max_bin=params["max_bin"], nthread=1)
        scored: Any = train
        if held:
            X, y, weight = held
            scored = xgboost.DMatrix(X, y, weight=weight, nthread=1)
        settings = self.native_params(params) | {
            "objective": _OBJECTIVES[objective_of(data)],
            "seed": data.seed,
            "nthread": 1,
            "verbosity": 0,
        }
        if data.loss == "poisson":
            # XGBoost's own default for this objective, which keeps a step from overflowing.
            settings["max_delta_step"] = settings["max_delta_step"] or 0.7
        settings |= {"num_class": data.outputs} if data.task == "multiclass" else {}
        booster, going = xgboost.Booster(settings, [train, scored]), True
        while going:
            booster.update(train, rounds.done)
            going = rounds.record(lambda: float(booster.eval(scored).rpartition(":")[2]))
        return rounds.result(self.truncate(booster, rounds.kept))

    def truncate(self, model: Any, iterations: int) -> Any:
        return model[:iterations]

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        return np.asarray(model.inplace_predict(sparse.csr_matrix(X) if sparse.issparse(X) else X))

    def save(self, model: Any, path: Path) -> None:
        model.save_model(path)

    def load(self, path: Path) -> Any:
        import xgboost

        content = path.read_bytes()
        # XGBoost reads past the end of a file that is cut short, and takes the process with it.
        if not _END_OF_FILE.search(content[-64:]):
            raise ValueError(f"{path.name} is cut short")
        return xgboost.Booster(model_file=bytearray(content))
