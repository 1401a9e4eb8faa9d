"""SciKeras's estimators, mended for today's scikit-learn and fitted by the compiled loop.

SciKeras has no public way to change how it fits, so every override of its private parts is here.
"""

import math
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from scikeras import wrappers as stock
from scikeras.utils import metric_name
from scipy import sparse
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from bakeoff.arrays import Array
from bakeoff.models.neural.batches import Rows
from bakeoff.models.neural.fallback import (
    LOOP_ARGUMENTS,
    PREDICT_HOOKS,
    are_plain,
    own_hook,
    why_fit_needs_keras,
    why_model_needs_keras,
)
from bakeoff.models.neural.fit_arguments import fit_through_keras, plan_of
from bakeoff.models.neural.fused import FusedKerasTrainer
from bakeoff.models.neural.general import GeneralTrainer, predict_model
from bakeoff.models.neural.known import predicts_by_row
from bakeoff.models.neural.loop import Plan, Trainer, Training, run_epochs
from bakeoff.models.neural.settings import has_default_settings
from bakeoff.models.neural.sharing import forget_old_kernels


def _are_several(values: Any, encoded: Any) -> bool:
    """Whether `values` has an array for each of several inputs or outputs, as `encoded` has."""
    if not (keras.tree.is_nested(values) and keras.tree.is_nested(encoded)):
        return False
    return len(keras.tree.flatten(values)) == len(keras.tree.flatten(encoded))


def _as_fed(rows: Rows) -> Rows:
    """Keras's `fit` feeds decimals as float32, and leaves integers alone."""
    y = keras.tree.map_structure(
        lambda y: y.astype(np.float32) if y.dtype.kind == "f" else y, rows.y
    )
    return replace(rows, y=y)


class CompiledWrapper(stock.BaseWrapper):
    """What the classifier and the regressor share."""

    random_state: Any
    _passes: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.initialized_)

    def _get_param_names(self) -> list[str]:
        return sorted(super()._get_param_names())

    def _validate_data(self, X: Any = None, y: Any = None, reset: bool = False, **more: Any) -> Any:
        if X is not None:
            if y is None and reset:
                raise ValueError(
                    f"{self.__name__} requires y to be passed, but the target y is None"
                )
            # SciKeras turns a sparse matrix into LIL, and refuses a wider dtype than it was fitted on.
            X = validate_data(self, X, reset=reset, accept_sparse="csr", allow_nd=True)
            X = sparse.csr_array(X) if sparse.issparse(X) else X
            if not reset:
                self.X_dtype_, fitted = X.dtype, self.X_dtype_
                try:
                    return super()._validate_data(X, y, reset=reset, **more)
                finally:
                    self.X_dtype_ = fitted
        return super()._validate_data(X, y, reset=reset, **more)

    def _initialize(self, X: Any, y: Any = None) -> Any:
        # SciKeras turns every RandomState object into the seed 0.
        given = self.random_state
        if isinstance(given, np.random.RandomState):
            self.random_state = int(given.randint(2**31 - 1))
        try:
            return super()._initialize(X, y)
        finally:
            self.random_state = given

    def _rng(self, purpose: int) -> np.random.Generator:
        seed = self._random_state
        seed = check_random_state(None).randint(2**31 - 1) if seed is None else seed
        return np.random.default_rng([seed, purpose])

    def _routed(self, destination: str, shared: set[str]) -> dict[str, Any]:
        params, prefix = self.get_params(deep=False), f"{destination}__"
        routed = {key.removeprefix(prefix): params[key] for key in params if key.startswith(prefix)}
        return {key: params[key] for key in shared & params.keys()} | routed

    def _fit_keras_model(
        self,
        X: Any,
        y: Any,
        sample_weight: Array | None,
        warm_start: bool,
        epochs: int,
        initial_epoch: int,
        **given: Any,
    ) -> None:
        forget_old_kernels()
        # SciKeras has made `_fit_callbacks` of the estimator's own.
        arguments = self._routed("fit", self._fit_kwargs) | given
        arguments["callbacks"] = [
            *self._fit_callbacks,
            *keras.tree.flatten(given.get("callbacks") or []),
        ]
        if arguments.get("validation_data") is not None:
            arguments["validation_data"] = self._encode(arguments["validation_data"], X, y)
        if not warm_start or initial_epoch == 0 or not hasattr(self, "history_"):
            self.history_: dict[str, list[Any]] = defaultdict(list)
        passes = self._passes = self._passes + 1 if warm_start and hasattr(self, "_passes") else 1
        rng = self._rng(passes)
        self.fallback_reason_ = (
            why_fit_needs_keras(X, y, arguments) or self._why_model_needs_keras() or None
        )
        self.compiled_loop_ = self.fallback_reason_ is None
        fit = self._fit_compiled if self.compiled_loop_ else partial(fit_through_keras, self.model_)
        self._record(fit(Rows(X, y, sample_weight), epochs, initial_epoch, arguments, rng))

    def _fit_compiled(
        self,
        rows: Rows,
        epochs: int,
        initial_epoch: int,
        arguments: dict[str, Any],
        rng: np.random.Generator,
    ) -> Training:
        rows, plan = plan_of(rows, epochs, arguments, rng)
        rows, validation = _as_fed(rows), plan.validation and _as_fed(plan.validation)
        plan = replace(plan, validation=validation, initial_epoch=initial_epoch)
        steps = math.ceil(len(rows) / plan.batch_size)
        self._expect(epochs, steps)
        params = {
            "verbose": arguments.get("verbose"),
            "epochs": initial_epoch + epochs,
            "steps": steps,
        }
        if arguments["callbacks"]:
            self.model_.stop_training = False
            callbacks = keras.callbacks.CallbackList(
                arguments["callbacks"], add_history=True, model=self.model_, **params
            )
            training = self._train(rows, replace(plan, callbacks=callbacks), rng)
            # Callbacks may have added to the logs.
            return replace(training, history=self.model_.history.history)
        training, history = self._train(rows, plan, rng), keras.callbacks.History()
        history.history = dict(training.history)
        history.epoch = [
            initial_epoch + done for done in range(len(history.history.get("loss", ())))
        ]
        history.set_params(params)
        self._keep_history(history)
        return training

    def _expect(self, epochs: int, steps_an_epoch: int) -> None:
        """Called before the compiled loop asks for `model_`."""

    def _keep_history(self, history: keras.callbacks.History) -> None:
        history.set_model(self.model_)
        self.model_.history = history

    def _encode(self, data: Any, encoded_x: Any, encoded_y: Any) -> Any:
        """Validation data may be as `fit` takes it, or already encoded, as SciKeras demands."""
        if not isinstance(data, tuple | list):
            return data
        x, y, *weight = data
        if not self._has_encoded_inputs(x, encoded_x):
            x = self.feature_encoder_.transform(self._validate_data(x)[0])
        if not _are_several(y, encoded_y):
            y = self._encode_target(check_array(y, ensure_2d=False, dtype=None), encoded_y)
        check_consistent_length(*keras.tree.flatten((x, y)), *weight)
        return x, y, *weight

    def _has_encoded_inputs(self, x: Any, encoded: Any) -> bool:
        if keras.tree.is_nested(encoded):
            return _are_several(x, encoded)
        return bool(np.shape(x)[1:] == np.shape(encoded)[1:] != self.X_shape_[1:])

    def _encode_target(self, y: Array, encoded: Any) -> Any:
        return self.target_encoder_.transform(y.astype(float) if y.dtype.kind == "O" else y)

    def _why_model_needs_keras(self) -> str:
        return why_model_needs_keras(self.model_)

    def _train(self, rows: Rows, plan: Plan, rng: np.random.Generator) -> Training:
        with ExitStack() as seeded:

            def start() -> Trainer:
                if fused := self._fused_trainer(rows, plan, rng):
                    return fused
                if self._random_state is not None:
                    # A layer may draw from TensorFlow's own generator.
                    seed = int(self._rng(self._passes).integers(2**31 - 1))
                    seeded.enter_context(stock.tensorflow_random_state(seed))
                return GeneralTrainer(self.model_, rows, plan)

            return run_epochs(start, rows, plan, rng)

    def _fused_trainer(self, rows: Rows, plan: Plan, rng: np.random.Generator) -> Trainer | None:
        return FusedKerasTrainer.of(self.model_, rows, plan.validation, rng)

    def _record(self, training: Training) -> None:
        for name, values in training.history.items():
            if name != "loss" and not name.startswith("val_"):
                with suppress(ValueError):
                    name = metric_name(name)
            self.history_[name] += values
        self.best_epoch_, self.cut_short_ = training.best_epoch, training.cut_short

    def _predict_raw(self, X: Any, **given: Any) -> Any:
        check_is_fitted(self)
        customised = (
            given
            or own_hook(self._predict_callbacks, PREDICT_HOOKS)
            or self._routed("predict", set())
        )
        if not customised and has_default_settings() and not self._why_model_needs_keras():
            x = self.feature_encoder_.transform(self._validate_data(X)[0])
            if are_plain(x):
                return self._outputs(x)
        return super()._predict_raw(X, **given)

    def _outputs(self, x: Any) -> Any:
        """Where a row's output may depend on its batch, the batches are those of Keras's `predict`."""
        size = keras.tree.flatten(x)[0].shape[0] if self.batch_size == -1 else self.batch_size or 32
        return predict_model(self.model_, x, None if predicts_by_row(self.model_) else size)


class LazyModelWrapper(CompiledWrapper):
    """For an estimator that makes its own network, and builds `model_` only when it is asked for."""

    _fit_kwargs = CompiledWrapper._fit_kwargs - {"class_weight"} | LOOP_ARGUMENTS - {"deadline"}

    def _start_network(self) -> None:
        raise NotImplementedError

    def _initialize(self, X: Any, y: Any = None) -> Any:
        # Keras densifies what comes in through an input that is not declared sparse.
        self._saw_sparse = sparse.issparse(X)
        return super()._initialize(X, y)

    def _build_keras_model(self) -> None:
        self._start_network()

    def _ensure_compiled_model(self) -> None:
        """`model_` compiles itself."""

    def _check_model_compatibility(self, y: Array) -> None:
        """The last layer is made to fit the target."""


def _own_copy(sample_weight: Any) -> Array | None:
    """SciKeras multiplies class weights into the caller's array."""
    return None if sample_weight is None else np.asarray(sample_weight, dtype=float).copy()


class KerasClassifier(CompiledWrapper, stock.KerasClassifier):
    """SciKeras's classifier, with its signature, for a function that builds a Keras model.

    Beyond SciKeras, `fit__early_stopping=True` sets aside `fit__validation_fraction` of the rows,
    stops after `fit__patience` epochs without gain, and restores the best weights.
    `compiled_loop_` tells whether the compiled loop did the training. If Keras's own `fit` did,
    `fallback_reason_` says why.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **arguments: Any) -> Self:
        super().fit(X, y, _own_copy(sample_weight), **arguments)
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **arguments: Any
    ) -> Self:
        super().partial_fit(X, y, classes, _own_copy(sample_weight), **arguments)
        return self

    def _encode_target(self, y: Array, encoded: Any) -> Any:
        if self.target_type_ in ("binary", "multiclass") and isinstance(encoded, np.ndarray):
            if y.size > len(y) and y.shape[1:] == encoded.shape[1:]:
                return y  # one-hot
            is_label = np.isin(y, self.classes_).all()
            if not is_label and np.isin(y, range(len(self.classes_))).all():
                y = self.classes_[y.astype(int)]
        return self.target_encoder_.transform(y)

    def predict_proba(self, X: Any, **arguments: Any) -> Any:
        outputs = self._predict_raw(X, **arguments)
        probabilities = self.target_encoder_.inverse_transform(outputs, return_proba=True)
        # SciKeras squeezes a one-row answer to one dimension.
        plain = isinstance(probabilities, np.ndarray) and probabilities.ndim < 2
        return probabilities.reshape(len(outputs), -1) if plain else probabilities


class KerasRegressor(CompiledWrapper, stock.KerasRegressor):
    """SciKeras's regressor, with its signature; see `KerasClassifier` for what is added."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
