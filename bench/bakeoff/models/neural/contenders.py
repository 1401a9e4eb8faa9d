"""The side of the MLP and own-Keras contenders that needs TensorFlow."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scikeras.utils import loss_name
from scipy.special import expit, softmax

from bakeoff.arrays import Array, Matrix
from bakeoff.models.base import Fitted, Job, Params, thinned
from bakeoff.models.neural.fused import predict_network
from bakeoff.models.neural.general import predict_model
from bakeoff.models.neural.logits import SAMPLE_ROWS, are_probabilities, gives_logits
from bakeoff.models.neural.mlp import KerasMLPClassifier, KerasMLPRegressor, as_probabilities
from bakeoff.models.neural.network import PRELU, Activation, Layer, Network
from bakeoff.models.neural.settings import default_settings
from bakeoff.models.neural.wrappers import KerasClassifier, KerasRegressor


def use_one_thread() -> None:
    """There is a worker for each core already."""
    # A Dask worker may have started TensorFlow for other work; its threads are then fixed.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)


def _as_outputs(values: Array, task: str, from_logits: bool = False) -> Array:
    if from_logits:
        values = values.astype(np.promote_types(values.dtype, np.float32))
        one_each = task == "multilabel" or values.shape[1] == 1
        values = expit(values) if one_each else softmax(values, axis=1)
    if task in ("binary", "multiclass"):
        return as_probabilities(values, values.shape[1] == 1)
    return values.clip(0, 1) if task == "multilabel" else values


def _fit(estimator: Any, job: Job, stops: bool, **arguments: Any) -> Fitted:
    stops = stops and bool(job.stopping.any())
    if stops:
        arguments["validation_data"] = job.rows(job.stopping)
    x, y, weight = job.rows(~job.stopping if stops else None)
    estimator.fit(
        x, y, weight, early_stopping=stops, deadline=job.deadline, watch=job.watch, **arguments
    )
    history = estimator.history_
    if not np.isfinite(history["loss"]).all():
        raise FloatingPointError("the loss became NaN or infinite")
    names = {"loss": "training loss", "val_loss": "stopping loss" if stops else "validation loss"}
    return Fitted(
        estimator,
        estimator.best_epoch_ if stops else None,
        estimator.cut_short_,
        {label: thinned(history[name]) for name, label in names.items() if name in history},
    )


def _watched(estimator: Any, task: str, from_logits: bool = False) -> dict[int, Array]:
    watched = estimator.watched_.items()
    return {epoch: _as_outputs(values, task, from_logits) for epoch, values in watched}


@default_settings()
def fit_mlp(settings: Params, job: Job) -> Fitted:
    if job.task == "regression":
        settings = {key: value for key, value in settings.items() if key != "label_smoothing"}
    kind = KerasMLPRegressor if job.task == "regression" else KerasMLPClassifier
    fitted = _fit(kind(**settings, random_state=job.seed), job, settings["early_stopping"])
    fitted.watched = _watched(fitted.model, job.task)
    fitted.model = fitted.model.network()
    return fitted


@default_settings()
def network_outputs(network: Network, x: Matrix, task: str) -> Array:
    return _as_outputs(predict_network(network, x), task)


@default_settings()
def neuron_values(activation: Activation, x: Array) -> Array:
    """What one Keras neuron of weight 2 and bias 0 gives. PReLU is shown with a slope of 1/4."""
    weights = [np.array([[2.0]]), np.zeros(1)] + [np.array([0.25])] * (activation == PRELU)
    return predict_model(Network((Layer(1, activation),), weights).to_keras(), x[:, None])[:, 0]


@dataclass
class BuiltModel:
    """A user's model, pickled as its recipe and weights, so that their layers need no registering."""

    model: keras.Model | None
    build: Callable[..., keras.Model]
    arguments: Params
    weights: list[Array]
    from_logits: bool

    @default_settings()
    def outputs(self, x: Matrix, task: str) -> Array:
        if self.model is None:
            self.model = self.build(**self.arguments)
            predict_model(self.model, x[:1])
            self.model.set_weights(self.weights)
        return _as_outputs(predict_model(self.model, x), task, self.from_logits)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}


@default_settings()
def fit_function(build: Callable[..., keras.Model], params: Params, job: Job) -> Fitted:
    """Parameters that `build` names go to it. A model that it leaves uncompiled gets the task's loss."""
    named = inspect.signature(build).parameters
    routed = {f"model__{key}" if key in named else key: value for key, value in params.items()}
    stops, patience = routed.pop("early_stopping", False), routed.pop("patience", 10)
    if "learning_rate" in routed:
        routed["optimizer__learning_rate"] = routed.pop("learning_rate")
    called_with: Params = {}

    def build_and_compile(**arguments: Any) -> keras.Model:
        takes_all = any(one.kind is one.VAR_KEYWORD for one in named.values())
        called_with.update(
            {key: value for key, value in arguments.items() if key in named or takes_all}
        )
        model = build(**called_with)
        unused = [key for key in routed if key.startswith("optimizer")]
        if (
            "loss" in routed
            and model.compiled
            and loss_name(routed["loss"]) != loss_name(model.loss)
        ):
            unused.append("loss")
        if model.compiled and "compile_kwargs" not in named and unused:
            raise ValueError(
                f"the function compiles the model itself, so {unused} would do nothing"
            )
        if not model.compiled:
            loss = arguments["compile_kwargs"]["loss"] or _usual_loss(model, job)
            model.compile(**arguments["compile_kwargs"] | {"loss": loss})
        return model

    kind = KerasRegressor if job.task == "regression" else KerasClassifier
    usual = {"optimizer": "adam", "epochs": 50, "verbose": 0, "random_state": job.seed}
    fitted = _fit(kind(build_and_compile, **usual | routed), job, stops, patience=patience)
    model = fitted.model.model_
    if "params" in called_with:
        called_with["params"] = called_with["params"] | {"model": build}
    from_logits = _gives_logits(fitted.model, job)
    fitted.watched = _watched(fitted.model, job.task, from_logits)
    fitted.model = BuiltModel(model, build, called_with, model.get_weights(), from_logits)
    return fitted


def _gives_logits(estimator: Any, job: Job) -> bool:
    if job.task == "regression":
        return bool(getattr(estimator.model_.loss, "from_logits", False))
    y = estimator.target_encoder_.transform(job.y[:SAMPLE_ROWS])
    return gives_logits(estimator.model_, job.x[:SAMPLE_ROWS], y, job.task == "multilabel")


def _usual_loss(model: keras.Model, job: Job) -> keras.Loss | str:
    if job.task == "regression":
        return "mean_squared_error"
    outputs = predict_model(model, job.x[:SAMPLE_ROWS])
    from_logits = not are_probabilities(model, outputs)
    if job.task == "multilabel" or outputs.shape[1] == 1:
        return keras.losses.BinaryCrossentropy(from_logits)
    return keras.losses.SparseCategoricalCrossentropy(from_logits)
