"""A run's model as a fitted scikit-learn estimator on raw rows."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from bakeoff.arrays import Array
from bakeoff.data.schema import Schema
from bakeoff.data.targets import Target
from bakeoff.metrics.predictions import decide
from bakeoff.models.ensemble import Ensemble, Files
from bakeoff.runs.labels import value_columns
from bakeoff.runs.new_rows import read_new_rows
from bakeoff.study import Reading


class _RunEstimator(BaseEstimator):
    """It holds the model's files, so a pickle of it needs no run folder."""

    def __init__(self, files: Files, schema: Schema, target: Target) -> None:
        self.files, self.schema, self.target = files, schema, target

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble.from_files(self.files)

    @property
    def feature_names_in_(self) -> Array:
        if self.schema.matrix_width is not None:
            raise AttributeError("the run learned from a matrix, whose columns have no names")
        roles = ("target", "dropped", "group", "weight")
        return np.array(
            [column.name for column in self.schema.columns if column.kind not in roles], object
        )

    @property
    def n_features_in_(self) -> int:
        return self.schema.matrix_width or len(self.feature_names_in_)

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        # Doing nothing would let cross-validation score the model on its own training rows.
        raise TypeError("this estimator is already fitted; train another with bakeoff.compare")

    def _outputs(self, X: Any) -> Array:
        if (
            isinstance(X, np.ndarray)
            and X.shape[1:] == (self.n_features_in_,)
            and not self.schema.matrix_width
        ):
            X = pd.DataFrame(X, columns=self.feature_names_in_)
        rows = read_new_rows(self.schema, X, Reading(), self._ensemble.inputs)
        return self._ensemble.predict(rows.features, in_parallel=True)

    def predict(self, X: Any) -> Array:
        decided = decide(self.target.task, self._outputs(X), self._ensemble.threshold)
        values = pd.DataFrame(value_columns(self.target, "prediction", decided)).to_numpy()
        return np.asarray(values[:, 0] if len(self.target.names) == 1 else values)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.categorical = inputs.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{type(self).__name__}({self.target.describe()})"


class RunRegressor(RegressorMixin, _RunEstimator):
    pass


class RunClassifier(ClassifierMixin, _RunEstimator):
    """`predict` applies the run's threshold. As scikit-learn expects, `classes_` is sorted."""

    @property
    def _labels(self) -> Array:
        if self.target.task == "multilabel":
            return np.arange(len(self.target.names))
        return np.asarray(pd.Series(self.target.classes[0]).to_numpy())

    @property
    def classes_(self) -> Array:
        return np.sort(self._labels)

    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)[:, np.argsort(self._labels)]
