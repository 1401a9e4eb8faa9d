"""The TensorFlow function that trains a chain of dense layers for whole epochs.

Sizes, rates and seeds are run-time values, so one trace serves every fold and most trials.
"""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import keras
import tensorflow as tf

from bakeoff.models.dense import PRELU, Layer, group_by_layer, weight_names
from bakeoff.models.neural.batches import SPARSE_SPEC, cut_batch, cut_sparse, take
from bakeoff.models.neural.optimizer import SLOTS, apply_update
from bakeoff.models.neural.tracing import trace

MATRIX, VECTOR = tf.TensorSpec([None, None]), tf.TensorSpec([None])
# Pairs of output and loss whose gradient is a multiple of (prediction - truth).
_MATCHED = {
    ("softmax", "CategoricalCrossentropy"),
    ("sigmoid", "BinaryCrossentropy"),
    ("linear", "MeanSquaredError"),
}


@dataclass(frozen=True)
class Structure:
    """All that a trace depends on. `loss` is a serialised Keras loss."""

    layers: tuple[Layer, ...]
    sparse: bool
    loss: str = ""
    rule: str = "sgd"
    decays: bool = False


def graph_for(structure: Structure) -> "Graph":
    sizeless = (replace(layer, units=0, dropout=bool(layer.dropout)) for layer in structure.layers)
    # A graph owns its variables, so threads must not share one.
    return _cached_graph(replace(structure, layers=tuple(sizeless)), threading.get_ident())


@lru_cache(maxsize=48)
def _cached_graph(structure: Structure, thread: int) -> "Graph":
    return Graph(structure)


class Graph:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.x_spec = SPARSE_SPEC if structure.sparse else MATRIX
        names = [name for layer in structure.layers for name in weight_names(layer)]
        self.weight_specs = [MATRIX if name == "kernel" else VECTOR for name in names]
        self.output = keras.activations.get(structure.layers[-1].activation)

    @cached_property
    def loss(self) -> keras.Loss:
        return keras.losses.deserialize(json.loads(self.structure.loss))

    @cached_property
    def variables(self) -> list[list[tf.Variable]]:
        """For each weight: itself, then its optimizer slots."""
        count = 1 + SLOTS[self.structure.rule] + (self.structure.rule == "rmsprop")
        return [
            [tf.Variable(tf.zeros([0] * spec.shape.rank), shape=spec.shape) for _ in range(count)]
            for spec in self.weight_specs
        ]

    @cached_property
    def predict(self) -> Any:
        """(weights, x) -> the last layer's values before and after its activation."""

        def predict(weights: list[tf.Tensor], x: Any) -> tuple[tf.Tensor, tf.Tensor]:
            if self.structure.sparse:
                x = _to_csr(cut_sparse(x, 0, tf.size(x.starts) - 1))
            logits = self._forward(weights, x)[0]
            return logits, self.output(logits)

        return trace(predict, self.weight_specs, self.x_spec)

    @cached_property
    def judge(self) -> Any:
        """(y, logits) -> each row's loss by Keras's own function, and the network's outputs."""
        return trace(lambda y, z: (self._row_losses(y, z), self.output(z)), MATRIX, MATRIX)

    @cached_property
    def train(self) -> Any:
        """Runs the given batches, and returns the logits that each row had when it was seen.

        Drawing random numbers costs as much as a sparse product, so each layer's dropout mask is
        cut from a long one, at the step's own random offset.
        """
        self.variables, self.loss  # noqa: B018 - made here, as a trace may not create them
        order, bounds = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 2], tf.int32)
        offsets = tf.TensorSpec([None, None], tf.int32)
        masks = [VECTOR for layer in self.structure.layers if layer.dropout]
        specs = self.x_spec, MATRIX, VECTOR, order, bounds, MATRIX, VECTOR, masks, offsets
        return trace(self._train, *specs)

    def _row_losses(self, y: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self.loss.call(y, self.output(logits))

    def _train(
        self,
        x: Any,
        y: tf.Tensor,
        weight: tf.Tensor,
        order: tf.Tensor,
        bounds: tf.Tensor,
        schedule: tf.Tensor,
        settings: tf.Tensor,
        masks: list[tf.Tensor],
        offsets: tf.Tensor,
    ) -> tf.Tensor:
        fixed = dict(zip(("beta_1", "beta_2", "epsilon"), tf.unstack(settings, 3), strict=True))
        weight = weight[:, None]

        def step(index: tf.Tensor, seen: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            inputs, rows = cut_batch(x, order, take(bounds, index))
            inputs = _to_csr(inputs) if self.structure.sparse else inputs
            weights = [group[0].read_value() for group in self.variables]
            starts = tf.unstack(take(offsets, index), len(masks)) if masks else []
            logits, trail = self._forward(weights, inputs, list(zip(masks, starts, strict=True)))
            share = take(weight, rows) / tf.cast(tf.size(rows), tf.float32)
            gradients = self._backward(trail, self._loss_gradient(take(y, rows), logits) * share)
            rate, kept, power_1, power_2 = tf.unstack(take(schedule, index), 4)
            now = {**fixed, "rate": rate, "power_1": power_1, "power_2": power_2}
            # An update copies a weight that is still being read, so all reads end first.
            with tf.control_dependencies(gradients):
                for (variable, *slots), gradient in zip(self.variables, gradients, strict=True):
                    if self.structure.decays:
                        variable.assign(variable * kept, read_value=False)
                    apply_update(self.structure.rule, variable, slots, gradient, now)
            return index + 1, seen.write(index, logits)

        steps = tf.shape(bounds)[0]
        seen = tf.TensorArray(tf.float32, steps, infer_shape=False, element_shape=[None, None])
        return tf.while_loop(lambda index, _: index < steps, step, (0, seen))[1].concat()

    def _forward(
        self, weights: Sequence[tf.Tensor], x: Any, masks: Sequence[tuple[Any, Any]] = ()
    ) -> tuple[tf.Tensor, list[dict[str, Any]]]:
        """The logits, and for each layer what its gradient will need."""
        layers = self.structure.layers
        trail: list[dict[str, Any]] = list(group_by_layer(layers, weights))
        unused_masks = list(masks)
        for depth, (layer, kept) in enumerate(zip(layers, trail, strict=True)):
            kept["input"] = x
            summed = _product(x, kept["kernel"])
            summed = tf.nn.bias_add(summed, kept["bias"]) if layer.use_bias else summed
            if depth == len(layers) - 1:
                break
            sources = [summed, kept["slope"]] if layer.activation == PRELU else [summed]
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(sources)
                if layer.activation == PRELU:
                    x = tf.nn.relu(summed) - kept["slope"] * tf.nn.relu(-summed)
                else:
                    x = keras.activations.get(layer.activation)(summed)
            kept.update(tape=tape, sources=sources, output=x)
            if layer.dropout and masks:
                mask, start = unused_masks.pop(0)
                kept["mask"] = tf.reshape(tf.slice(mask, [start], [tf.size(x)]), tf.shape(x))
                x = x * kept["mask"]
        return summed, trail

    def _backward(self, trail: list[dict[str, Any]], error: tf.Tensor) -> list[tf.Tensor]:
        gradients: list[tf.Tensor] = []
        for kept in reversed(trail):
            slopes = []
            if "tape" in kept:
                error = error * kept["mask"] if "mask" in kept else error
                error, *slopes = kept["tape"].gradient(kept["output"], kept["sources"], error)
            bias = [tf.raw_ops.BiasAddGrad(out_backprop=error)] if "bias" in kept else []
            gradients[:0] = [_product(kept["input"], error, transpose_a=True), *bias, *slopes]
            if kept is not trail[0]:
                error = tf.matmul(error, kept["kernel"], transpose_b=True)
        return gradients

    def _loss_gradient(self, y: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        output = self.structure.layers[-1].activation
        options = self.loss.get_config()
        altered = options.get("from_logits") or options.get("label_smoothing")
        if altered or (output, type(self.loss).__name__) not in _MATCHED:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(logits)
                losses = self._row_losses(y, logits)
            return tape.gradient(losses, logits)
        if output == "softmax":
            return tf.nn.softmax(logits) - y
        scale = (2 if output == "linear" else 1) / tf.cast(tf.shape(y)[1], tf.float32)
        return (self.output(logits) - y) * scale


def _to_csr(x: tf.SparseTensor) -> tf.Tensor:
    return tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=x.indices, values=x.values, dense_shape=x.dense_shape
    )


def _product(a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False) -> tf.Tensor:
    if a.dtype != tf.variant:
        return tf.matmul(a, b, transpose_a=transpose_a)
    if transpose_a:
        a = tf.raw_ops.SparseMatrixTranspose(input=a, type=tf.float32)
    return tf.ensure_shape(tf.raw_ops.SparseMatrixMatMul(a=a, b=b), [None, None])
