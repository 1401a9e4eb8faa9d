"""The family of a user's own Keras model function. TensorFlow is imported only in workers."""

import inspect
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput, unknown
from bakeoff.models.families.callbacks import is_callback_choice, with_callbacks
from bakeoff.models.family import FitResult, Input, ModelFamily, Params, TrainingData
from bakeoff.models.user_code import UserCode

_GIVEN_BY_SCIKERAS = ("meta", "compile_kwargs", "params")
_FIT_PARAMS = [
    *("epochs", "batch_size", "optimizer", "learning_rate", "loss", "metrics", "shuffle"),
    *("early_stopping", "patience", "callbacks", "validation_split", "model", "fit"),
]


class OwnKeras(ModelFamily):
    """Without `code`, it can only load and predict."""

    name = "keras"
    import_seconds = 3.0
    iteration = "epoch"
    takes_weights = True

    def __init__(self, code: UserCode | None = None, input: Input = "encoded") -> None:
        self.code, self.input = code, input
        if code and not inspect.isfunction(code.get()):
            raise BadInput(
                f"{code} is neither an estimator nor a function that builds a Keras model"
            )
        if input == "frame":
            raise BadInput(
                f'{code}: a Keras function takes input = "array" or "encoded", not a frame'
            )

    @property
    def _build(self) -> Any:
        assert self.code
        return self.code.get()

    def is_choice(self, key: str, values: list[Any]) -> bool:
        return is_callback_choice(key, values)

    def check(self, key: str, value: Any, where: str, folder: Path) -> Any:
        own = [
            name
            for name in inspect.signature(self._build).parameters
            if name not in _GIVEN_BY_SCIKERAS
        ]
        if key.partition("__")[0] not in own + _FIT_PARAMS:
            raise unknown("key", f"{where}.{key}", dict.fromkeys(own + _FIT_PARAMS))
        return UserCode.pack_objects(with_callbacks(key, value, folder))

    def warm_up(self) -> None:
        from bakeoff.models.neural import training

        training.use_one_thread()

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        from bakeoff.models.neural import own_model

        return own_model.fit_function(self._build, params, data)

    def replay(self, params: Params, data: TrainingData) -> Iterator[tuple[int, Any]]:
        from bakeoff.models.neural import own_model

        return own_model.replay_function(self._build, params, data)

    def refit_params(self, params: Params, best_iteration: float | None, growth: float) -> Params:
        if best_iteration is None:
            return params
        return params | {"early_stopping": False, "epochs": round(best_iteration)}

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        return np.asarray(model.outputs(X, task))

    def load(self, path: Path) -> Any:
        # SciKeras's `meta` holds scikit-learn encoders, which no prediction goes through.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")
            return super().load(path)
