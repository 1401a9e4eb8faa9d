"""The MLP contender. TensorFlow is imported only once a network is fitted or loaded."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import unknown
from bakeoff.models.base import (
    WEIGHTINGS,
    Contender,
    Count,
    Encoding,
    Fitted,
    Job,
    NonNegative,
    Params,
    Positive,
    Shape,
)
from bakeoff.models.user_code import UserCode
from bakeoff.study import Range, Spec

ACTIVATIONS = (
    "relu", "silu", "tanh", "selu", "elu", "gelu", "mish", "leaky_relu", "prelu", "relu6", "swish",
    "sigmoid", "hard_sigmoid", "softmax", "softplus", "softsign", "exponential", "linear",
)  # fmt: skip
OPTIMIZERS = Literal[
    "adam", "adamw", "adamax", "nadam", "rmsprop", "sgd", "adagrad", "adadelta", "ftrl", "lion"
]
LOSSES = Literal[
    "binary_crossentropy", "categorical_crossentropy", "mean_squared_error", "mean_absolute_error",
    "mse", "mae", "huber", "log_cosh", "kl_divergence", "poisson",
]  # fmt: skip


def _known_activation(value: Any) -> Any:
    if not (callable(value) or isinstance(value, UserCode) or value in ACTIVATIONS):
        raise unknown("activation", value, [*ACTIVATIONS, "module:function"])
    return value


Activation = Annotated[Any, AfterValidator(_known_activation)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class LayerSettings(Spec):
    units: Count
    activation: Activation = None
    dropout: Rate | None = None
    use_bias: bool | None = None


class PerceptronSettings(Encoding):
    """The parameters and defaults of `KerasMLPClassifier`."""

    activation: Activation = "relu"
    depth: Annotated[int, Field(ge=0, le=100)] = 2
    width: Count = 64
    layers: list[Count | LayerSettings] | None = None
    dropout: Rate = 0.0
    output_activation: Activation = None
    use_bias: bool = True
    start_weights: list[list[float] | list[list[float]]] | None = None
    loss: LOSSES | None = None
    label_smoothing: Rate = 0.0
    optimizer: OPTIMIZERS = "adam"
    learning_rate: Positive = 1e-3
    momentum: Rate = 0.0
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    epochs: Count = 50
    batch_size: Count | Literal[-1] = 32
    shuffle: bool = True
    early_stopping: bool = False
    patience: Count = 10
    validation_split: Rate = 0.0


class Perceptron(Contender):
    kind = "mlp"
    Settings = PerceptronSettings
    list_params = ("layers", "start_weights")
    gains_from_seeds = True

    def space(self, shape: Shape) -> Params:
        """The length of the schedule is searched: that beat early stopping, in a fraction of the time."""
        batch, epochs = _batch_size(shape), _epochs(shape)
        space: Params = {
            "activation": ["relu", "silu", "tanh", "selu"],
            "depth": Range(low=1, high=2 if shape.is_sparse else 4),
            "width": Range(low=32, high=384, log=True),
            "optimizer": ["adam", "rmsprop", "sgd"],
            "dropout": Range(low=0.0, high=0.7 if shape.is_sparse else 0.5, step=0.05),
            "learning_rate": Range(low=1e-3, high=4e-2, log=True),
            "batch_size": [batch // 2, batch, batch * 2],
            "weight_decay": Range(low=3e-3, high=1.0 if shape.is_sparse else 5.0, log=True),
            "epochs": Range(
                low=max(2, epochs // 10), high=epochs * (3 if shape.is_sparse else 6), log=True
            ),
            "schedule": "cosine",
            "momentum": 0.9,
            "scaling": "robust",
        }
        if shape.task != "regression":
            space["label_smoothing"] = Range(low=0.0, high=0.2, step=0.05)
        if shape.bins(32):
            space["bins"] = sorted({0, shape.bins(8), shape.bins(32)})
        return space | ({"weighting": WEIGHTINGS} if shape.has_text else {})

    def first_trials(self, shape: Shape) -> list[Params]:
        epochs = _epochs(shape)
        first: Params = {
            "activation": "silu", "depth": 1, "width": 128, "optimizer": "adam", "dropout": 0.3,
            "learning_rate": 8e-3, "batch_size": _batch_size(shape), "weight_decay": 0.5,
            "label_smoothing": 0.0, "epochs": epochs // 4, "bins": shape.bins(16), "weighting": "tfidf",
        }  # fmt: skip
        if shape.is_sparse:
            first |= {"activation": "tanh", "width": 256, "dropout": 0.5, "learning_rate": 1e-2}
            first |= {"weight_decay": 0.02, "label_smoothing": 0.1, "epochs": epochs}
            return [
                first,
                {"activation": "silu", "epochs": epochs * 3 // 2},
                {"label_smoothing": 0.0, "learning_rate": 5e-3},
            ]
        # Noisy data wants a short, strongly regularised fit; clean data a deep and long one.
        deep: Params = {"depth": 3, "dropout": 0.0, "weight_decay": 0.05, "epochs": epochs}
        trials: list[Params] = [
            first,
            deep | {"learning_rate": 0.02, "bins": 0},
            deep | {"activation": "relu", "bins": shape.bins(32)},
            {"bins": 0},
            {"activation": "relu", "depth": 2, "weight_decay": 3.0, "epochs": epochs // 2},
        ]
        long = deep | {"learning_rate": 0.015, "dropout": 0.05, "bins": 0, "epochs": 3 * epochs}
        return trials + [long] * (shape.rows > 2_000)

    def narrow(self, space: Params, given: Mapping[str, Any]) -> Params:
        unused = {"depth", "width"} if "layers" in given else set()
        return {key: value for key, value in space.items() if key not in unused}

    def warm_up(self) -> None:
        from bakeoff.models.neural import contenders

        contenders.use_one_thread()

    def fit(self, params: Params, job: Job) -> Fitted:
        from bakeoff.models.neural import contenders

        settings = {
            key: _unpacked(params[key]) for key in params.keys() - Encoding.model_fields.keys()
        }
        return contenders.fit_mlp(settings, job)

    def for_refit(self, params: Params, length: float | None, growth: float) -> Params:
        if length is None:
            return params
        if params["schedule"] == "cosine":
            # A whole, shorter schedule whose rates add up to those of the part that was used.
            length += params["epochs"] / math.pi * math.sin(math.pi * length / params["epochs"])
        return params | {"early_stopping": False, "epochs": max(1, round(length))}

    def shortened(self, params: Params, pace: float) -> tuple[Params, float]:
        epochs = max(1, int(params["epochs"] * pace))
        return params | {"epochs": epochs}, epochs / params["epochs"]

    def gallery(self, choices: Mapping[str, list[Any]]) -> dict[str, Any]:
        from bakeoff.models.neural import contenders

        x = np.linspace(-2, 2, 81)
        curves = {
            str(one): contenders.neuron_values(_unpacked(one), x).tolist()
            for one in choices.get("activation", [])
        }
        return {"activations": {"x": x.tolist(), "curves": curves}} if curves else {}

    @staticmethod
    def outputs(model: Any, x: Matrix, task: str) -> Array:
        from bakeoff.models.neural import contenders

        return contenders.network_outputs(model, x, task)

    @staticmethod
    def save(model: Any, stem: Path) -> None:
        from bakeoff.models.neural import saving

        saving.save_network(model, stem)

    @staticmethod
    def load(stem: Path) -> Any:
        from bakeoff.models.neural import saving

        return saving.load_network(stem)


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpacked(one) for one in value]
    if isinstance(value, dict):
        return {key: _unpacked(one) for key, one in value.items()}
    return value.get() if isinstance(value, UserCode) else value


def _batch_size(shape: Shape) -> int:
    sizes = ((400, 32), (2_000, 64), (6_000, 128), (30_000 if shape.is_sparse else math.inf, 256))
    return next((size for rows, size in sizes if shape.rows < rows), 512)


def _epochs(shape: Shape) -> int:
    """About a thousand steps for a table, and a few passes for text."""
    steps = math.ceil(shape.rows / _batch_size(shape))
    return int(np.clip(250 / steps, 3, 20) if shape.is_sparse else np.clip(1_000 / steps, 8, 60))
