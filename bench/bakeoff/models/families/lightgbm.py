"""The LightGBM family."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.families.boosting import (
    MOST_ROUNDS,
    Boosting,
    BoostingSettings,
    Rounds,
    Rows,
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
    "binary": "binary",
    "multilabel": "binary",
    "multiclass": "multiclass",
    "squared_error": "l2",
    "absolute_error": "l1",
    "poisson": "poisson",
    "gamma": "gamma",
}


class LightGBMSettings(BoostingSettings):
    """The names and defaults of LightGBM's scikit-learn estimators."""

    n_estimators: Count = 100
    learning_rate: Positive = 0.1
    num_leaves: Annotated[int, Field(ge=2)] = 31
    max_depth: int = -1
    min_child_samples: Count = 20
    min_child_weight: NonNegative = 1e-3
    min_split_gain: NonNegative = 0.0
    subsample: Fraction = 1.0
    colsample_bytree: Fraction = 1.0
    reg_alpha: NonNegative = 0.0
    reg_lambda: NonNegative = 0.0
    extra_trees: bool = False
    max_bin: Annotated[int, Field(ge=2)] = 255
    cat_smooth: NonNegative = 10.0
    cat_l2: NonNegative = 10.0
    min_data_per_group: Count = 100
    max_cat_to_onehot: Count = 4
    scale_pos_weight: Positive = 1.0


class LightGBM(Boosting):
    """A model is a list of boosters, since LightGBM learns one label or target at a time."""

    input = "categories"
    suffix = ".txt"
    Settings = LightGBMSettings

    def space(self, data: DataSummary) -> Params:
        space: Params = {
            "n_estimators": MOST_ROUNDS,
            "early_stopping": True,
            "learning_rate": Range(low=0.08 if is_heavy(data) else 0.02, high=0.3, log=True),
            "num_leaves": Range(low=3, high=255, log=True),
            "min_child_samples": Range(low=2, high=60, log=True),
            "subsample": Range(low=0.5, high=1.0),
            "colsample_bytree": Range(low=0.05 if data.is_sparse else 0.25, high=1.0, log=True),
            "reg_alpha": Range(low=1e-3, high=3.0, log=True),
            "reg_lambda": Range(low=0.1, high=30.0, log=True),
            "extra_trees": [False, True],
        }
        if data.categories:
            space["cat_smooth"] = Range(low=1.0, high=100.0, log=True)
            space["min_data_per_group"] = Range(low=2, high=100, log=True)
        return space | ({"weighting": WEIGHTINGS} if data.has_text else {})

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        rate, is_small = 0.15 if is_heavy(data) else 0.06, data.rows < 2_000
        first: Params = {
            "learning_rate": rate,
            "num_leaves": 12 if is_small or data.is_sparse else 31,
            "min_child_samples": 3 if data.is_sparse else 10,
            "subsample": 0.9,
            "colsample_bytree": 0.15 if data.is_sparse else 0.7,
            "reg_alpha": 1e-3,
            "reg_lambda": 1.0,
            "extra_trees": False,
            "cat_smooth": 10.0,
            "min_data_per_group": 10,
            "weighting": "counts",
        }
        return {
            "plain": first,
            "extra trees": {
                "extra_trees": True,
                "num_leaves": 31 if is_small else 63,
                "min_child_samples": 3,
            },
            "small": {"num_leaves": 5, "subsample": 0.7, "reg_lambda": 5.0},
            "large": {"num_leaves": 127, "min_child_samples": 5, "learning_rate": 0.7 * rate},
            "small extra trees": {
                "extra_trees": True,
                "num_leaves": 8,
                "min_child_samples": 5,
                "colsample_bytree": 1.0,
                "learning_rate": 1.5 * rate,
            },
        }

    def warm_up(self) -> None:
        import lightgbm  # noqa: F401

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        rounds = Rounds(params["n_estimators"], params, data)
        settings = self.native_params(params) | {
            "objective": _OBJECTIVES[objective_of(data)],
            "num_class": data.outputs if data.task == "multiclass" else 1,
            "subsample_freq": 1,
            "seed": data.seed % 2**31,
            "num_threads": 1,
            "verbosity": -1,
            # Otherwise it picks a layout by the clock, and results differ in round-off.
            "force_row_wise": True,
        }
        columns = range(data.y.shape[1]) if data.y.ndim == 2 else [None]
        boosters = [
            _start(settings, *rounds.rows(), data.categorical, column) for column in columns
        ]

        def loss() -> float:
            scored = (booster.eval_valid() or booster.eval_train() for booster in boosters)
            return float(np.mean([scores[0][2] for scores in scored]))

        going = True
        while going:
            for booster in boosters:
                booster.update()
            going = rounds.record(loss)
        return rounds.result(self.truncate(boosters, rounds.kept))

    def truncate(self, model: list[Any], iterations: int) -> list[Any]:
        """The copies hold none of the training rows."""
        return [_from_text(booster.model_to_string(num_iteration=iterations)) for booster in model]

    def predict(self, model: list[Any], X: Matrix, task: str) -> Array:
        return np.column_stack([booster.predict(_accepted(X), num_threads=1) for booster in model])

    def save(self, model: list[Any], path: Path) -> None:
        for booster, file in zip(model, _files(path), strict=False):
            booster.save_model(file)

    def load(self, path: Path) -> list[Any]:
        files = [path, *itertools.takewhile(Path.exists, itertools.islice(_files(path), 1, None))]
        return [_from_text(file.read_text(encoding="utf-8")) for file in files]


def _start(
    settings: Params,
    learned: Rows,
    held: Rows | None,
    categorical: tuple[int, ...],
    column: int | None,
) -> Any:
    import lightgbm

    def dataset(rows: Rows, **options: Any) -> Any:
        X, y, weight = rows
        label = y if column is None else np.ascontiguousarray(y[:, column])
        return lightgbm.Dataset(
            _accepted(X),
            label,
            weight=weight,
            categorical_feature=list(categorical),
            params=settings,
            **options,
        )

    train = dataset(learned)
    booster = lightgbm.Booster(settings, train)
    return booster.add_valid(dataset(held, reference=train), "stopping") if held else booster


def _from_text(text: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=text)


def _accepted(X: Matrix) -> Matrix:
    return sparse.csr_matrix(X) if sparse.issparse(X) else X


def _files(path: Path) -> Any:
    return itertools.chain([path], (path.with_suffix(f".{at}.txt") for at in itertools.count(1)))
