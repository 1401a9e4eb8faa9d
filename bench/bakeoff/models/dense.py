"""A chain of dense layers as plain arrays, which predicts without TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import erf, expit, softmax

from bakeoff.arrays import Array, Matrix

Activation = str | Callable[[Any], Any]
PRELU = "prelu"
MOVING_AVERAGES = ("mean", "variance")
T = TypeVar("T")
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_ROWS_AT_ONCE = 2_048


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.asarray(np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)))


def _silu(x: Array) -> Array:
    # NumPy's tanh is vectorised, and SciPy's sigmoid is not.
    return np.asarray(x / 2 * (1 + np.tanh(x / 2)))


FUNCTIONS: dict[str, Callable[[Array], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": _silu,
    "tanh": np.tanh,
    "selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "elu": _elu,
    "gelu": lambda x: x / 2 * (1 + erf(x / 2**0.5)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "relu6": lambda x: x.clip(0, 6),
    "swish": _silu,
    "sigmoid": expit,
    "hard_sigmoid": lambda x: (x + 3).clip(0, 6) / 6,
    "softmax": lambda x: softmax(x, axis=1),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "exponential": np.exp,
    "linear": lambda x: x,
}
"""Keras's activations, under its names."""


@dataclass(frozen=True)
class BatchNorm:
    precedes_activation: bool
    momentum: float
    epsilon: float


@dataclass(frozen=True)
class Layer:
    """A dense layer, its activation, and the dropout that follows it."""

    units: int
    activation: Activation = "linear"
    use_bias: bool = True
    dropout: float = 0.0
    batch_norm: BatchNorm | None = None
    """Only a user's own Keras model has one, and it predicts through Keras."""


def group_by_layer(layers: Sequence[Layer], weights: Sequence[T]) -> Iterator[dict[str, T]]:
    """Name a flat list that is in Keras's order of weights."""
    remaining = iter(weights)
    for layer in layers:
        yield {name: next(remaining) for name in weight_names(layer)}


def weight_names(layer: Layer) -> list[str]:
    names, slope = ["kernel"] + ["bias"] * layer.use_bias, ["slope"] * (layer.activation == PRELU)
    if layer.batch_norm is None:
        return names + slope
    norm = ["gamma", "beta", *MOVING_AVERAGES]
    return names + (norm + slope if layer.batch_norm.precedes_activation else slope + norm)


@dataclass
class DenseChain:
    layers: tuple[Layer, ...]
    weights: list[Array]

    @property
    def needs_keras(self) -> bool:
        """Whether it has an activation of the user's own."""
        return any(callable(layer.activation) for layer in self.layers)

    def forward(self, X: Matrix) -> Array:
        # Pieces that stay in the processor's cache.
        starts = range(0, X.shape[0], _ROWS_AT_ONCE)
        return np.concatenate([self._forward(X[start : start + _ROWS_AT_ONCE]) for start in starts])

    def _forward(self, x: Matrix) -> Array:
        for layer, weights in zip(
            self.layers, group_by_layer(self.layers, self.weights), strict=True
        ):
            x = x @ weights["kernel"] + weights.get("bias", 0)
            if layer.activation == PRELU:
                x = np.maximum(x, 0) + weights["slope"] * np.minimum(x, 0)
            else:
                x = FUNCTIONS[str(layer.activation)](x)
        return np.asarray(x)
