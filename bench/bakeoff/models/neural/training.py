"""Fits the Keras estimators on a pipeline's training data, for the MLP and for a user's own function."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from bakeoff.arrays import Array, Matrix
from bakeoff.models.dense import PRELU, Activation, Layer
from bakeoff.models.family import FitResult, Params, TrainingData, log_spaced_steps, thinned
from bakeoff.models.neural.fused import predict_network
from bakeoff.models.neural.gamma import GammaLoss
from bakeoff.models.neural.general import call_model
from bakeoff.models.neural.mlp import KerasMLPClassifier, KerasMLPRegressor
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.settings import default_settings


def use_one_thread() -> None:
    """There is a worker for each core already."""
    # A Dask worker may have started TensorFlow for other work; its threads are then fixed.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)


def fit_estimator(
    estimator: Any, data: TrainingData, stops: bool, validates: bool = False, **arguments: Any
) -> FitResult:
    """With `validates`, the stopping rows are held out for callbacks, even if the fit runs to its end."""
    stops, validates = (
        wanted and bool(data.stopping.any()) for wanted in (stops, stops or validates)
    )
    if validates:
        arguments["validation_data"] = data.rows(data.stopping)
    X, y, weight = data.rows(~data.stopping if validates else None)
    estimator.fit(X, y, weight, early_stopping=stops, deadline=data.deadline, **arguments)
    history = estimator.history_
    if not np.isfinite(history["loss"]).all():
        raise FloatingPointError("the loss became NaN or infinite")
    names = {"loss": "training loss", "val_loss": "stopping loss" if stops else "validation loss"}
    return FitResult(
        estimator,
        estimator.best_epoch_ if stops else None,
        estimator.cut_short_,
        {label: thinned(history[name]) for name, label in names.items() if name in history},
    )


def replay_epochs(estimator: Any, data: TrainingData) -> Iterator[int]:
    """Trains the estimator in stages, and yields the epochs that it has had after each."""
    done = 0
    for epochs in log_spaced_steps(estimator.set_params(warm_start=True).epochs):
        with default_settings():
            estimator.fit(*data.rows(), epochs=epochs - done, initial_epoch=done)
        yield (done := epochs)


def _mlp(params: Params, data: TrainingData) -> Any:
    if data.task != "regression":
        return KerasMLPClassifier(**params, random_state=data.seed)
    params = {key: value for key, value in params.items() if key != "label_smoothing"}
    if data.loss != "squared_error" and not (params["loss"] or params["output_activation"]):
        params["loss"] = {"absolute_error": "mae", "poisson": "poisson", "gamma": GammaLoss()}[
            data.loss
        ]
        params["output_activation"] = None if data.loss == "absolute_error" else "exponential"
    return KerasMLPRegressor(**params, random_state=data.seed)


@default_settings()
def fit_mlp(params: Params, data: TrainingData) -> FitResult:
    result = fit_estimator(_mlp(params, data), data, params["early_stopping"])
    result.model = result.model.network()
    return result


def replay_mlp(params: Params, data: TrainingData) -> Iterator[tuple[int, Network]]:
    estimator = _mlp(params | {"early_stopping": False}, data)
    return ((epochs, estimator.network()) for epochs in replay_epochs(estimator, data))


@default_settings()
def network_outputs(network: Network, X: Matrix) -> Array:
    return predict_network(network, X)


@default_settings()
def neuron_values(activation: Activation, x: Array) -> Array:
    """What one Keras neuron of weight 2 and bias 0 gives. PReLU is shown with a slope of 1/4."""
    weights = [np.array([[2.0]]), np.zeros(1)] + [np.array([0.25])] * (activation == PRELU)
    return np.asarray(
        call_model(Network((Layer(1, activation),), weights).to_keras(), x[:, None])[:, 0]
    )
