"""The translation of a chain of dense layers to and from a Keras model.

Building a Keras model costs more than training a small one, so a search works on this form.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np

from bakeoff.arrays import Array
from bakeoff.models.dense import PRELU, Activation, BatchNorm, DenseChain, Layer, weight_names
from bakeoff.models.neural.known import steps_of


class Network(DenseChain):
    @classmethod
    def start(cls, inputs: int, layers: Sequence[Layer], rng: np.random.Generator) -> Self:
        """Keras's default start: Glorot-uniform kernels, zero biases and slopes."""
        weights: list[Array] = []
        for layer in layers:
            limit = (6 / (inputs + layer.units)) ** 0.5
            weights.append((2 * rng.random((inputs, layer.units), np.float32) - 1) * limit)
            weights += [np.zeros(layer.units, np.float32) for _ in weight_names(layer)[1:]]
            inputs = layer.units
        return cls(tuple(layers), weights)

    def to_keras(self, sparse: bool = False) -> keras.Model:
        stack = [keras.Input((len(self.weights[0]),), sparse=sparse)]
        for layer in self.layers:
            learned = layer.activation == PRELU
            activation = None if learned else layer.activation
            stack.append(keras.layers.Dense(layer.units, activation, layer.use_bias, "zeros"))
            if learned:
                stack.append(keras.layers.PReLU())
            if layer.dropout:
                stack.append(keras.layers.Dropout(layer.dropout))
        model = keras.Sequential(stack)
        model.set_weights(self.weights)
        return model

    @classmethod
    def from_keras(cls, model: keras.Model) -> Self | None:
        """The same network, or None if the model does anything that this form cannot say."""
        layers: list[Layer] = []
        for part in _chain(model):
            kind, last = type(part), layers[-1] if layers else None
            bare = last is not None and last.activation == "linear" and not last.dropout
            if kind is keras.layers.Dense and not part.lora_enabled:
                layers.append(Layer(part.units, _named(part.activation), part.use_bias))
            elif last is None:
                return None
            elif kind is keras.layers.Dropout and not last.dropout and _is_plain_dropout(part):
                layers[-1] = replace(last, dropout=part.rate)
            elif kind is keras.layers.BatchNormalization and not (last.dropout or last.batch_norm):
                if (
                    not (part.center and part.scale)
                    or part.renorm
                    or part.synchronized
                    or part.axis not in (-1, 1)
                ):
                    return None
                layers[-1] = replace(last, batch_norm=BatchNorm(bare, part.momentum, part.epsilon))
            elif kind is keras.layers.ReLU and bare and _is_plain_relu(part):
                layers[-1] = replace(last, activation="relu")
            elif kind is keras.layers.Activation and bare:
                layers[-1] = replace(last, activation=_named(part.activation))
            elif kind is keras.layers.PReLU and bare and not part.shared_axes:
                layers[-1] = replace(last, activation=PRELU)
            else:
                return None
        if (
            not layers
            or layers[-1].dropout
            or layers[-1].batch_norm
            or layers[-1].activation == PRELU
        ):
            return None
        stateful = any(isinstance(layer.activation, keras.Layer) for layer in layers)
        shared = len(model.weights) != sum(len(weight_names(layer)) for layer in layers)
        return None if stateful or shared else cls(tuple(layers), model.get_weights())


def _is_plain_dropout(layer: keras.layers.Dropout) -> bool:
    """The fused loop draws its own masks, so it cannot honour a seed."""
    return layer.noise_shape is None and layer.seed is None and layer.rate < 1


def _is_plain_relu(layer: keras.layers.ReLU) -> bool:
    return layer.max_value is None and not (layer.negative_slope or layer.threshold)


def _named(activation: Any) -> Activation:
    """Keras's own activations go by name, so that equal networks compare equal."""
    name = getattr(activation, "__name__", "")
    return name if getattr(keras.activations, name, None) is activation else activation


def _chain(model: keras.Model) -> list[keras.Layer]:
    """The layers of a float32 model that feeds each into the next, unconstrained; else none."""
    steps = steps_of(model)
    if steps is None or len(model.inputs) != 1 or len(model.outputs) != 1:
        return []
    if len(model.inputs[0].shape) != 2 or model.inputs[0].dtype != "float32":
        return []
    parts = [part for part in steps if not isinstance(part, keras.layers.InputLayer)]
    if not all(isinstance(part, keras.Layer) for part in parts):
        return []
    if type(model) is not keras.Sequential:
        fed = [model.inputs[0]] + [part.output for part in parts]
        taken = [part.input for part in parts] + [model.outputs[0]]
        if any(given is not used for given, used in zip(fed, taken, strict=True)):
            return []
    plain_weights = all(
        weight.trainable != weight.name.startswith("moving_")
        and weight.regularizer is None
        and weight.constraint is None
        for weight in model.weights
    )
    plain_layers = all(
        part.dtype_policy.name == "float32" and part.activity_regularizer is None for part in parts
    )
    return parts if plain_weights and plain_layers else []
