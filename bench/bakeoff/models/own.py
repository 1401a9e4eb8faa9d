"""Contenders made of a user's own scikit-learn estimator or Keras model function."""

import inspect
import pickle
import warnings
from abc import abstractmethod
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.models.base import (
    Contender,
    Encoding,
    Fitted,
    Job,
    Params,
    from_margins,
    is_past,
    watched_steps,
)
from bakeoff.models.user_code import UserCode, forget_late_imports, map_objects
from bakeoff.quiet import loading_quietly

_FIT_PARAMS = (
    "epochs", "batch_size", "optimizer", "learning_rate", "loss", "shuffle", "early_stopping", "patience",
)  # fmt: skip


def _model_params(params: Params) -> Params:
    """The model's own parameters, with the user's objects unpacked."""
    own = {key: value for key, value in params.items() if key not in Encoding.model_fields}
    return dict(map_objects(own, lambda item: item.get() if isinstance(item, UserCode) else item))


class OwnModel(Contender):
    def __init__(self, code: UserCode) -> None:
        self.code = code

    def identity(self) -> str:
        return self.code.digest

    @abstractmethod
    def allowed(self) -> list[str]:
        """The names of its parameters."""

    def checked(self, key: str, value: Any, where: str) -> Any:
        if key in Encoding.model_fields:
            return super().checked(key, value, where)
        if key.partition("__")[0] not in self.allowed():
            raise unknown("key", f"{where}.{key}", [*self.allowed(), *Encoding.model_fields])
        return map_objects(
            value, lambda item: item if isinstance(item, UserCode) else UserCode.of(item)
        )

    @staticmethod
    def save(model: Any, stem: Path) -> None:
        stem.with_suffix(".pkl").write_bytes(cloudpickle.dumps(model))

    @staticmethod
    def load(stem: Path) -> Any:
        with loading_quietly():
            return pickle.loads(stem.with_suffix(".pkl").read_bytes())


class OwnEstimator(OwnModel):
    kind = "estimator"

    def __init__(self, code: UserCode, passes: int | None) -> None:
        super().__init__(code)
        self.passes = passes
        try:
            with loading_quietly():
                self.allowed()
        except Exception as error:  # a user's constructor may raise anything
            raise BadInput(f"{code} is not a scikit-learn estimator: {describe(error)}") from None

    def _new(self) -> Any:
        from sklearn.base import clone

        found = self.code.get()
        return clone(found() if inspect.isclass(found) or inspect.isfunction(found) else found)

    def allowed(self) -> list[str]:
        return sorted({key.partition("__")[0] for key in self._new().get_params()})

    def misfit(self, task: str, weighted: bool) -> str | None:
        from sklearn.base import is_classifier, is_regressor

        estimator = self._new()
        if (is_classifier if task == "regression" else is_regressor)(estimator):
            return f"{self.code} cannot do {'regression' if task == 'regression' else 'classification'}"
        if weighted and _weight_argument(estimator) is None:
            return f"{self.code} takes no row weights"
        return None

    def warm_up(self) -> None:
        forget_late_imports(self.code)
        self._new()

    def fit(self, params: Params, job: Job) -> Fitted:
        from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
        from sklearn.utils import get_tags

        estimator = self._new()
        unset = {
            key: job.seed
            for key, value in estimator.get_params().items()
            if key.endswith("random_state") and value is None
        }
        estimator.set_params(**unset | _model_params(params))
        weights = {} if job.weight is None else {str(_weight_argument(estimator)): job.weight}
        y = job.y[:, 0] if job.y.ndim == 2 and job.outputs == 1 else job.y
        if y.ndim == 2 and not get_tags(estimator).target_tags.multi_output:
            estimator = (
                MultiOutputRegressor if job.task == "regression" else MultiOutputClassifier
            )(estimator)
        x = _as_accepted(estimator, job.x)
        if not self.passes:
            return Fitted(estimator.fit(x, y, **weights))
        fitted = Fitted(estimator)
        classes = {} if job.task == "regression" else {"classes": np.arange(job.outputs)}
        for done in range(1, self.passes + 1):
            estimator.partial_fit(x, y, **classes, **weights)
            if job.watch is not None and done in watched_steps(self.passes, 48):
                fitted.watched[done] = self.outputs(estimator, job.watch, job.task)
            if is_past(job.deadline) and done < self.passes:
                fitted.cut_short = True
                break
        return fitted

    @staticmethod
    def outputs(model: Any, x: Matrix, task: str) -> Array:
        x = _as_accepted(model, x)
        if task != "regression" and hasattr(model, "predict_proba"):
            chances = model.predict_proba(x)
            if not isinstance(chances, list):
                return np.asarray(chances)
            pairs = zip(chances, model.classes_, strict=True)
            return np.column_stack([label @ (classes == 1) for label, classes in pairs])
        if task != "regression" and hasattr(model, "decision_function"):
            # Uncalibrated, but in the right order, which is all that accuracy and AUC need.
            return from_margins(model.decision_function(x), task)
        predicted = model.predict(x)
        if task in ("binary", "multiclass"):
            return np.asarray(np.eye(len(model.classes_))[predicted.astype(int)])
        return np.reshape(predicted, (x.shape[0], -1))


def _weight_argument(estimator: Any) -> str | None:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    return (
        "sample_weight" if "sample_weight" in inspect.signature(estimator.fit).parameters else None
    )


def _as_accepted(estimator: Any, x: Matrix) -> Matrix:
    from sklearn.utils import get_tags

    return x.toarray() if sparse.issparse(x) and not get_tags(estimator).input_tags.sparse else x


class OwnKeras(OwnModel):
    kind = "keras"

    def allowed(self) -> list[str]:
        if not inspect.isfunction(self.code.get()):
            raise BadInput(
                f"{self.code} is neither an estimator nor a function that builds a Keras model"
            )
        given_by_scikeras = ("meta", "compile_kwargs", "params")
        own = [
            name
            for name in inspect.signature(self.code.get()).parameters
            if name not in given_by_scikeras
        ]
        return list(dict.fromkeys([*own, *_FIT_PARAMS, "model", "fit"]))

    def warm_up(self) -> None:
        from bakeoff.models.neural import contenders

        forget_late_imports(self.code)
        contenders.use_one_thread()

    def fit(self, params: Params, job: Job) -> Fitted:
        from bakeoff.models.neural import contenders

        return contenders.fit_function(self.code.get(), _model_params(params), job)

    def for_refit(self, params: Params, length: float | None, growth: float) -> Params:
        return (
            params
            if length is None
            else params | {"early_stopping": False, "epochs": round(length)}
        )

    @staticmethod
    def outputs(model: Any, x: Matrix, task: str) -> Array:
        return np.asarray(model.outputs(x, task))

    @staticmethod
    def load(stem: Path) -> Any:
        # SciKeras's `meta` holds scikit-learn encoders, which no prediction goes through.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")
            return OwnModel.load(stem)
