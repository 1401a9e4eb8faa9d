"""The MLP family. TensorFlow is imported only to fit a network."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from bakeoff.arrays import Array, Matrix
from bakeoff.errors import BadInput, unknown
from bakeoff.models.dense import FUNCTIONS, PRELU
from bakeoff.models.family import (
    WEIGHTINGS,
    Count,
    DataSummary,
    FitResult,
    NonNegative,
    Params,
    Positive,
    Preprocessing,
    TrainingData,
)
from bakeoff.models.keras_file import read_keras, write_keras
from bakeoff.models.outputs import from_network
from bakeoff.models.portfolios import RecordedFamily
from bakeoff.models.user_code import UserCode
from bakeoff.study import Range, Spec

_WIDE = 4_000
"""With more words than this, a batch touches few of them."""
_CHANGE_THE_RATE = ("optimizer", "depth", "width", "batch_size")
ACTIVATIONS = (*FUNCTIONS, PRELU)
OPTIMIZERS = Literal[
    "adam",
    "lazy_adam",
    "adamw",
    "adamax",
    "nadam",
    "rmsprop",
    "sgd",
    "adagrad",
    "adadelta",
    "ftrl",
    "lion",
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


class MLPSettings(Preprocessing):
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


class MLP(RecordedFamily):
    Settings = MLPSettings
    suffix = ".keras"
    takes_weights = gains_from_seeds = True
    import_seconds = 3.0
    iteration = "epoch"
    main_params = ("activation", "depth", "width", "optimizer", "dropout")

    def space(self, data: DataSummary) -> Params:
        """The length of the schedule is searched: that beat early stopping, in a fraction of the time."""
        batch, epochs = _batch_size(data), _epochs(data)
        space: Params = {
            "activation": ["relu", "silu", "tanh", "selu"],
            "depth": Range(low=1, high=2 if data.is_sparse else 4),
            "width": Range(low=32, high=512, log=True),
            "optimizer": ["adam", "rmsprop", "sgd"],
            "dropout": Range(low=0.0, high=0.7 if data.is_sparse else 0.5, step=0.05),
            "learning_rate": Range(low=1e-3, high=4e-2, log=True),
            "batch_size": [batch // 2, batch, batch * 2],
            "weight_decay": Range(low=3e-3, high=1.0 if data.is_sparse else 5.0, log=True),
            "epochs": Range(
                low=max(2, epochs // 10), high=epochs * (3 if data.is_sparse else 10), log=True
            ),
            "schedule": "cosine",
            "momentum": 0.9,
            "scaling": ["robust", "quantile"] if data.numbers else "robust",
        }
        if data.task != "regression":
            space["label_smoothing"] = Range(low=0.0, high=0.2, step=0.05)
        if data.words > _WIDE:
            space["optimizer"].insert(0, "lazy_adam")
        if data.bins(32):
            space["bins"] = sorted({0, data.bins(8), data.bins(32)})
        return space | ({"weighting": WEIGHTINGS} if data.has_text else {})

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        epochs, batch = _epochs(data), _batch_size(data)
        first: Params = {
            "activation": "silu",
            "depth": 1,
            "width": 128,
            "optimizer": "adam",
            "dropout": 0.3,
            "learning_rate": 8e-3,
            "batch_size": batch,
            "weight_decay": 0.5,
            "label_smoothing": 0.0,
            "epochs": epochs // 4,
            "scaling": "robust",
            "bins": data.bins(16),
            "weighting": "tfidf",
        }
        if data.is_sparse:
            first |= {"activation": "tanh", "width": 256, "dropout": 0.5, "learning_rate": 1e-2}
            first |= {"weight_decay": 0.02, "label_smoothing": 0.1, "epochs": epochs}
            first |= {"optimizer": "lazy_adam"} if data.words > _WIDE else {}
            return {
                "words": first,
                "words, longer": {"activation": "silu", "epochs": epochs * 3 // 2},
                "words, unsmoothed": {"label_smoothing": 0.0, "learning_rate": 5e-3},
            }
        # Noisy data wants a short, strongly regularised fit; clean data a deep and long one.
        deep: Params = {
            "depth": 3,
            "dropout": 0.0,
            "weight_decay": 0.05,
            "epochs": epochs,
            "bins": 0,
        }
        medium: Params = {"depth": 2, "dropout": 0.15, "weight_decay": 0.3, "epochs": epochs // 2}
        long = deep | {"learning_rate": 0.015, "dropout": 0.05, "epochs": 3 * epochs}
        fine, ranks = {"bins": data.bins(32)}, {"scaling": "quantile"}
        return {
            "short": first,
            "short, no bins": {"bins": 0},
            "short, ranks": {"bins": 0, "learning_rate": 0.015} | ranks,
            "short, small": {
                "width": 32,
                "dropout": 0.1,
                "learning_rate": 0.02,
                "weight_decay": 1.0,
            },
            "decayed": {
                "activation": "relu",
                "depth": 2,
                "weight_decay": 3.0,
                "epochs": epochs // 2,
            },
            "medium": medium,
            "medium, no bins": medium | {"bins": 0, "learning_rate": 0.015},
            "medium, ranks": medium | ranks | {"activation": "relu", "bins": data.bins(8)},
            "deep": deep | {"learning_rate": 0.02},
            "deep, narrow": deep
            | {"width": 64, "learning_rate": 0.03, "weight_decay": 0.2, "dropout": 0.05},
            "deep, bins": deep | fine | {"activation": "relu"},
            "deep, decayed": deep | {"dropout": 0.1, "weight_decay": 1.0, "bins": data.bins(16)},
            "long": long,
            "long, ranks": long | ranks | {"dropout": 0.15, "weight_decay": 0.2},
        }

    def narrow(self, space: Params, given: Mapping[str, Any]) -> Params:
        unused = {"depth", "width"} if "layers" in given else set()
        return {key: value for key, value in space.items() if key not in unused}

    def is_choice(self, key: str, values: list[Any]) -> bool:
        if key == "layers":
            return bool(values) and all(isinstance(value, list) for value in values)
        return key != "start_weights"

    def check(self, key: str, value: Any, where: str, folder: Path) -> Any:
        return super().check(key, _with_code(key, value, folder), where, folder)

    def warm_up(self) -> None:
        from bakeoff.models.neural import training

        training.use_one_thread()

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        from bakeoff.models.neural import training

        return training.fit_mlp(params, data)

    def replay(self, params: Params, data: TrainingData) -> Iterator[tuple[int, Any]]:
        from bakeoff.models.neural import training

        return training.replay_mlp(params, data)

    def refit_params(self, params: Params, best_iteration: float | None, growth: float) -> Params:
        if best_iteration is None:
            return params
        if params["schedule"] == "cosine":
            # A whole, shorter schedule whose rates add up to those of the part that was used.
            best_iteration += (
                params["epochs"] / math.pi * math.sin(math.pi * best_iteration / params["epochs"])
            )
        return params | {"early_stopping": False, "epochs": max(1, round(best_iteration))}

    def shorten(self, params: Params, pace: float) -> tuple[Params, float]:
        epochs = max(1, int(params["epochs"] * pace))
        return params | {"epochs": epochs}, epochs / params["epochs"]

    def ablation_values(self, data: DataSummary) -> Params:
        return {"depth": [0, 1, 2, 3], "width": [16, 64, 256], "dropout": [0.0, 0.25, 0.5]}

    def value_of(self, params: Params, key: str) -> Any:
        if params["layers"] is None or key not in ("depth", "width"):
            return params.get(key)
        widths = [
            layer["units"] if isinstance(layer, dict) else layer for layer in params["layers"]
        ]
        return len(widths) if key == "depth" else max(widths, default=params["width"])

    def varied(self, params: Params, key: str, value: Any) -> list[Params]:
        changed = params | {key: value} | _varied_layers(params, key, value)
        if key == "depth" and not value:
            # Bins would stand in for the hidden layer, and what is asked is whether a linear model will do.
            changed["bins"] = 0
        factors = [1.0] if key not in _CHANGE_THE_RATE else [1, 0.3, 3]
        if key == "optimizer" and (value == "sgd") != (params[key] == "sgd"):
            factors = [3, 15, 75] if value == "sgd" else [1, 0.2, 0.04]
        # A step's decay is the rate times weight_decay, and should stay as it was.
        return [
            changed
            | {
                "learning_rate": changed["learning_rate"] * factor,
                "weight_decay": changed["weight_decay"] / factor,
            }
            for factor in factors
        ]

    def activation_curves(self, choices: Mapping[str, list[Any]]) -> dict[str, Any] | None:
        from bakeoff.models.neural import training

        x = np.linspace(-2, 2, 81)
        curves = {
            str(activation): training.neuron_values(UserCode.unpack_objects(activation), x).tolist()
            for activation in choices.get("activation", [])
        }
        return {"x": x.tolist(), "curves": curves} if curves else None

    def predict(self, model: Any, X: Matrix, task: str) -> Array:
        if not model.needs_keras:
            return from_network(model.forward(X), task)
        from bakeoff.models.neural import training

        return from_network(training.network_outputs(model, X), task)

    def is_thread_safe(self, model: Any) -> bool:
        return super().is_thread_safe(model) and not (model and model.needs_keras)

    def save(self, model: Any, path: Path) -> None:
        if not model.needs_keras:
            return write_keras(model, path)
        from bakeoff.models.neural import saving

        return saving.save_network(model, path)

    def load(self, path: Path) -> Any:
        if not path.with_suffix(".pkl").exists():
            return read_keras(path)
        from bakeoff.models.neural import saving

        return saving.load_network(path)


def _varied_layers(params: Params, key: str, value: Any) -> Params:
    """A list of layers overrides depth and width, and a layer's own settings override the network's."""
    if params["layers"] is None:
        return {}
    layers = [
        dict(layer) if isinstance(layer, dict) else {"units": layer} for layer in params["layers"]
    ]
    if key == "depth":
        layers = (layers + (layers[-1:] or [{"units": params["width"]}]) * value)[:value]
    elif (own := key.replace("width", "units")) in LayerSettings.model_fields:
        layers = [layer | {own: value} for layer in layers]
    else:
        return {}
    return {"layers": layers} | ({"start_weights": None} if key in ("depth", "width") else {})


def _with_code(key: str, value: Any, folder: Path) -> Any:
    """Packs a user's own activation function, wherever it stands."""
    if key == "layers" and isinstance(value, list):
        return [
            {name: _with_code(name, layer[name], folder) for name in layer}
            if isinstance(layer, dict)
            else layer
            for layer in value
        ]
    is_own = callable(value) or (isinstance(value, str) and ":" in value)
    if not is_own or not key.endswith("activation"):
        return value
    code = UserCode.find(value, folder)
    if getattr(code.get(), "__name__", "<lambda>") == "<lambda>":
        raise BadInput(f"{key}: Keras can save only a function that has a name; write it with def")
    return code


def _batch_size(data: DataSummary) -> int:
    sizes = ((400, 32), (2_000, 64), (6_000, 128), (30_000 if data.is_sparse else math.inf, 256))
    return next((size for rows, size in sizes if data.rows < rows), 512)


def _epochs(data: DataSummary) -> int:
    """About a thousand steps for a table, and a few passes for text."""
    steps = math.ceil(data.rows / _batch_size(data))
    return int(np.clip(250 / steps, 3, 20) if data.is_sparse else np.clip(1_000 / steps, 8, 60))
