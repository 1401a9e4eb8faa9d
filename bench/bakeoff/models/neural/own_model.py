"""Fits a user's own Keras model function."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
from scikeras.utils import loss_name

from bakeoff.arrays import Array, Matrix
from bakeoff.models.family import FitResult, Params, TrainingData
from bakeoff.models.neural.general import call_model, predict_model
from bakeoff.models.neural.logits import SAMPLE_ROWS, are_probabilities, gives_logits
from bakeoff.models.neural.settings import default_settings
from bakeoff.models.neural.training import fit_estimator, replay_epochs
from bakeoff.models.neural.wrappers import KerasClassifier, KerasRegressor
from bakeoff.models.outputs import from_network

Build = Callable[..., keras.Model]


@dataclass
class BuiltModel:
    """A user's model, pickled as its function and weights, so that their layers need no registering."""

    model: keras.Model | None
    build: Build
    arguments: Params
    weights: list[Array]
    from_logits: bool

    @default_settings()
    def outputs(self, X: Matrix, task: str) -> Array:
        if self.model is None:
            self.model = self.build(**self.arguments)
            call_model(self.model, X[:1])
            self.model.set_weights(self.weights)
        return from_network(predict_model(self.model, X), task, self.from_logits)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}


class _Function:
    """Parameters that `build` names go to it. A model that it leaves uncompiled gets the task's loss."""

    def __init__(self, build: Build, params: Params, data: TrainingData) -> None:
        self.build, self.data = build, data
        self.named = inspect.signature(build).parameters
        routed = {f"model__{key}" if key in self.named else key: params[key] for key in params}
        self.stops, self.patience = routed.pop("early_stopping", False), routed.pop("patience", 10)
        if "learning_rate" in routed:
            routed["optimizer__learning_rate"] = routed.pop("learning_rate")
        self.routed, self.called_with = routed, Params()
        wrapper = KerasRegressor if data.task == "regression" else KerasClassifier
        usual = {"optimizer": "adam", "epochs": 50, "verbose": 0, "random_state": data.seed}
        # SciKeras takes a function, and no bound method.
        self.estimator = wrapper(lambda **given: self._build_and_compile(**given), **usual | routed)

    def _build_and_compile(self, **arguments: Any) -> keras.Model:
        takes_all = any(part.kind is part.VAR_KEYWORD for part in self.named.values())
        self.called_with = {
            key: arguments[key] for key in arguments if key in self.named or takes_all
        }
        model = self.build(**self.called_with)
        if not model.compiled:
            loss = arguments["compile_kwargs"]["loss"] or _usual_loss(model, self.data)
            model.compile(**arguments["compile_kwargs"] | {"loss": loss})
            return model
        unused = [key for key in self.routed if key.startswith(("optimizer", "metrics"))]
        if "loss" in self.routed and loss_name(self.routed["loss"]) != loss_name(model.loss):
            unused.append("loss")
        if unused and "compile_kwargs" not in self.named:
            raise ValueError(
                f"the function compiles the model itself, so {unused} would do nothing"
            )
        return model

    def built_model(self) -> BuiltModel:
        model, arguments, data = self.estimator.model_, dict(self.called_with), self.data
        if "params" in arguments:
            # Callbacks hold on to the fitted model, and have no part in predicting.
            arguments["params"] = arguments["params"] | {"model": self.build, "callbacks": None}
        if data.task == "regression":
            from_logits = bool(getattr(model.loss, "from_logits", False))
        else:
            y = self.estimator.target_encoder_.transform(data.y[:SAMPLE_ROWS])
            from_logits = gives_logits(model, data.X[:SAMPLE_ROWS], y, data.task == "multilabel")
        return BuiltModel(model, self.build, arguments, model.get_weights(), from_logits)


@default_settings()
def fit_function(build: Build, params: Params, data: TrainingData) -> FitResult:
    function = _Function(build, params, data)
    # Callbacks mostly watch the validation loss.
    validates = bool(params.get("callbacks") and not params.get("validation_split"))
    result = fit_estimator(
        function.estimator, data, function.stops, validates, patience=function.patience
    )
    result.model = function.built_model()
    return result


def replay_function(
    build: Build, params: Params, data: TrainingData
) -> Iterator[tuple[int, BuiltModel]]:
    # Callbacks start anew with each stage, so the stages would not add up to the fit.
    if not params.get("callbacks"):
        function = _Function(build, params, data)
        for epochs in replay_epochs(function.estimator, data):
            yield epochs, function.built_model()


def _usual_loss(model: keras.Model, data: TrainingData) -> keras.Loss | str:
    if data.task == "regression":
        return "mean_squared_error"
    outputs = call_model(model, data.X[:SAMPLE_ROWS])
    from_logits = not are_probabilities(model, outputs)
    if data.task == "multilabel" or outputs.shape[1] == 1:
        return keras.losses.BinaryCrossentropy(from_logits)
    return keras.losses.SparseCategoricalCrossentropy(from_logits)
