"""The family of a user's own scikit-learn estimator."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput, describe, unknown
from bakeoff.models.families.callbacks import is_callback_choice, with_callbacks
from bakeoff.models.family import (
    DataSummary,
    FitResult,
    Input,
    ModelFamily,
    Params,
    TrainingData,
    log_spaced_steps,
)
from bakeoff.models.outputs import estimator_outputs
from bakeoff.models.user_code import UserCode
from bakeoff.quiet import loading_quietly

_REPLAYED_PASSES = 48


class OwnEstimator(ModelFamily):
    """Without `code`, it can only load and predict."""

    name = "estimator"
    iteration = "pass"

    def __init__(
        self, code: UserCode | None = None, input: Input = "encoded", passes: int | None = None
    ) -> None:
        self.code, self.input, self.passes = code, input, passes
        try:
            with loading_quietly():
                self.warm_up()
        except Exception as error:  # a user's constructor may raise anything
            raise BadInput(f"{code} is not a scikit-learn estimator: {describe(error)}") from None

    def _new(self) -> Any:
        from sklearn.base import clone

        assert self.code
        found = self.code.get()
        return clone(found() if inspect.isclass(found) or inspect.isfunction(found) else found)

    def warm_up(self) -> None:
        if self.code:
            self._new().get_params()

    def is_choice(self, key: str, values: list[Any]) -> bool:
        return is_callback_choice(key, values)

    def check(self, key: str, value: Any, where: str, folder: Path) -> Any:
        estimator = self._new()
        listed = estimator.get_params()
        step, _, name = key.rpartition("__")
        owner = listed.get(step) if step else estimator
        if key not in listed and not _may_take(owner, name, estimator):
            known = [f"{step}__" * bool(step) + name for name in _named_parameters(owner)]
            raise unknown("key", f"{where}.{key}", known if known else listed)
        return UserCode.pack_objects(with_callbacks(key, value, folder))

    def why_unsuited(self, data: DataSummary) -> str | None:
        estimator, is_regression = self._new(), data.task == "regression"
        if _tags(estimator).estimator_type == ("classifier" if is_regression else "regressor"):
            return f"{self.code} cannot do {'regression' if is_regression else 'classification'}"
        if data.has_weights and _weight_argument(estimator) is None:
            return f"{self.code} takes no row weights"
        return None

    def _configured(self, params: Params, data: TrainingData) -> tuple[Any, Matrix, Params]:
        """The estimator, X as it accepts it, and the further arguments of its fit."""
        from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

        estimator = self._new()
        estimator.set_params(**params)
        unset = [
            key
            for key, value in estimator.get_params().items()
            if key.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unset, data.seed))
        weights = {} if data.weight is None else {str(_weight_argument(estimator)): data.weight}
        if data.y.ndim == 2 and not _tags(estimator).target_tags.multi_output:
            for_each = MultiOutputRegressor if data.task == "regression" else MultiOutputClassifier
            estimator = for_each(estimator)
        return estimator, _as_accepted(estimator, data.X), weights

    def _passes(self, params: Params, data: TrainingData) -> Iterator[tuple[int, Any]]:
        estimator, X, weights = self._configured(params, data)
        classes = {} if data.task == "regression" else {"classes": np.arange(data.outputs)}
        for done in range(1, (self.passes or 0) + 1):
            estimator.partial_fit(X, data.y, **classes, **weights)
            yield done, estimator

    def fit(self, params: Params, data: TrainingData) -> Any:
        for done, estimator in self._passes(params, data) if self.passes else ():
            if done == self.passes or data.is_overdue:
                return FitResult(estimator, cut_short=done != self.passes)
        estimator, X, weights = self._configured(params, data)
        estimator.fit(X, data.y, **weights)
        return estimator

    def replay(self, params: Params, data: TrainingData) -> Iterator[tuple[int, Any]]:
        if self.passes:
            steps = log_spaced_steps(self.passes, _REPLAYED_PASSES)
            yield from (stage for stage in self._passes(params, data) if stage[0] in steps)

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        return estimator_outputs(model, _as_accepted(model, X), task)


def _signature(estimator: Any) -> list[inspect.Parameter]:
    is_estimator = hasattr(estimator, "set_params")
    return list(inspect.signature(type(estimator)).parameters.values()) if is_estimator else []


def _named_parameters(estimator: Any) -> list[str]:
    return [part.name for part in _signature(estimator) if part.kind is not part.VAR_KEYWORD]


def _may_take(owner: Any, name: str, outermost: Any) -> bool:
    """`get_params` proves nothing: CatBoost lists only what was set, and others take any keyword.

    A step that is no estimator yet, such as "passthrough", may become one by another parameter.
    """
    if owner is not None and not hasattr(owner, "set_params"):
        return True
    parts = _signature(outermost if owner is None else owner)
    return any(
        part.kind is part.VAR_KEYWORD or (part.name == name and owner is not None) for part in parts
    )


def _tags(estimator: Any) -> Any:
    """scikit-learn's tags, or its defaults for an estimator of a library that has none."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    try:
        return get_tags(estimator)
    except AttributeError:
        return get_tags(BaseEstimator())


def _weight_argument(estimator: Any) -> str | None:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    takes_weights = "sample_weight" in inspect.signature(estimator.fit).parameters
    return "sample_weight" if takes_weights else None


def _as_accepted(estimator: Any, X: Matrix) -> Matrix:
    return X.toarray() if sparse.issparse(X) and not _tags(estimator).input_tags.sparse else X
