"""The CatBoost family."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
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
from bakeoff.models.outputs import from_margins
from bakeoff.study import Range

_ROUNDS = "ntree_end"
_CELLS_FOR_A_FRAME = 5_000
"""With fewer, building a frame takes longer than the prediction."""
_LOSSES = {
    "binary": "Logloss",
    "multiclass": "MultiClass",
    "multilabel": "MultiLogloss",
    "squared_error": "RMSE",
    "absolute_error": "MAE",
    "poisson": "Poisson",
    # CatBoost has no gamma loss, which is the limit at a power of 2.
    "gamma": "Tweedie:variance_power=1.99",
}


class CatBoostSettings(BoostingSettings):
    """CatBoost's own names. None leaves a value to CatBoost."""

    iterations: Count = 1_000
    learning_rate: Positive = 0.03
    depth: Annotated[int, Field(ge=1, le=16)] = 6
    l2_leaf_reg: NonNegative = 3.0
    random_strength: NonNegative = 1.0
    rsm: Fraction = 1.0
    border_count: Annotated[int, Field(ge=1, le=65_535)] = 254
    grow_policy: Literal["SymmetricTree", "Depthwise", "Lossguide"] = "SymmetricTree"
    min_data_in_leaf: Count | None = None
    bootstrap_type: Literal["Bayesian", "Bernoulli", "MVS", "No"] | None = None
    bagging_temperature: NonNegative | None = None
    subsample: Fraction | None = None
    one_hot_max_size: Annotated[int, Field(ge=0, le=255)] | None = None
    max_ctr_complexity: Count | None = None
    leaf_estimation_iterations: Count | None = None


@dataclass
class _Callback:
    rounds: Rounds

    def after_iteration(self, info: Any) -> bool:
        (losses,) = info.metrics["validation" if self.rounds.stops else "learn"].values()
        return self.rounds.record(lambda: float(losses[-1]))


class CatBoost(Boosting):
    input = "categories"
    suffix = ".cbm"
    Settings = CatBoostSettings
    rounds = "iterations"

    def space(self, data: DataSummary) -> Params:
        space: Params = {
            "iterations": MOST_ROUNDS,
            "early_stopping": True,
            "learning_rate": Range(low=0.1 if is_heavy(data) else 0.03, high=0.4, log=True),
            "depth": Range(low=3, high=6 if data.is_sparse else 8),
            "l2_leaf_reg": Range(low=0.3, high=20.0, log=True),
            "random_strength": Range(low=0.1, high=5.0, log=True),
            "rsm": Range(low=0.02 if data.is_sparse else 0.15, high=1.0, log=True),
            "border_count": [32, 254],
            # CatBoost's default of ten steps a leaf doubles the time of a round.
            "leaf_estimation_iterations": 1,
        }
        if data.categories:
            space |= {"one_hot_max_size": [10, 50], "max_ctr_complexity": [1, 2]}
        return space | ({"weighting": WEIGHTINGS} if data.has_text else {})

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        rate = 0.3 if is_heavy(data) or data.is_sparse else 0.12
        # A round's cost grows with columns, borders, classes and leaves, and hardly with few rows.
        is_costly = data.is_sparse or data.numbers * data.outputs > 100
        first: Params = {
            "learning_rate": rate,
            "depth": 4 if is_costly else 6,
            "l2_leaf_reg": 3.0,
            "random_strength": 1.0,
            "rsm": 0.05 if data.is_sparse else 0.3 if is_costly else 1.0,
            "border_count": 32 if is_costly else 254,
            "one_hot_max_size": 10,
            "max_ctr_complexity": 1,
            "weighting": "binary",
        }
        return {
            "plain": first,
            "shallow": {
                "depth": 3 if is_costly else 4,
                "learning_rate": 0.7 * rate,
                "l2_leaf_reg": 1.0,
            },
            "deep": {
                "depth": 6 if is_costly else 8,
                "learning_rate": 0.7 * rate,
                "max_ctr_complexity": 2,
            },
        }

    def warm_up(self) -> None:
        import catboost  # noqa: F401

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        import catboost

        rounds = Rounds(params["iterations"], params, data)
        several = data.task == "regression" and data.y.ndim == 2
        model = catboost.CatBoost(
            self.native_params(params)
            | {
                "iterations": params["iterations"],
                "loss_function": "MultiRMSE" if several else _LOSSES[objective_of(data)],
                "boosting_type": "Plain",
                "random_seed": data.seed,
                "thread_count": 1,
                "allow_const_label": True,
                "allow_writing_files": False,
                "logging_level": "Silent",
            }
        )
        train, held = (rows and _pool(data.categorical, *rows) for rows in rounds.rows())
        model.fit(train, eval_set=held, use_best_model=False, callbacks=[_Callback(rounds)])
        result = rounds.result(self.truncate(model, rounds.kept))
        return replace(result, log_link=data.loss in ("poisson", "gamma"))

    def truncate(self, model: Any, iterations: int) -> Any:
        # `shrink` fails on a model that has a tree without a split.
        model.get_metadata()[_ROUNDS] = str(min(iterations, model.tree_count_))
        return model

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        rows, rounds = _pool(model.get_cat_feature_indices(), X), int(model.get_metadata()[_ROUNDS])
        margins = model.predict(rows, ntree_end=rounds, thread_count=1)
        return from_margins(margins, task)

    def save(self, model: Any, path: Path) -> None:
        model.save_model(str(path))

    def load(self, path: Path) -> Any:
        import catboost

        return catboost.CatBoost().load_model(blob=path.read_bytes())


def _pool(
    categorical: Sequence[int], X: Matrix, y: Array | None = None, weight: Array | None = None
) -> Any:
    import catboost

    if sparse.issparse(X):
        X = sparse.csr_matrix(X)
    elif len(categorical) and X.size < _CELLS_FOR_A_FRAME:
        # CatBoost takes categories only as whole numbers or text.
        codes, X = X[:, categorical].astype(int), X.astype(object)
        X[:, categorical] = codes
    elif len(categorical):
        X = pd.DataFrame(
            {
                at: column.astype(np.int32) if at in categorical else column
                for at, column in enumerate(X.T)
            }
        )
    return catboost.Pool(X, y, cat_features=list(categorical), weight=weight, thread_count=1)
