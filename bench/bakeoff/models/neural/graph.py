"""The TensorFlow function that trains a chain of dense layers for whole epochs.

Variables, sizes, rates and seeds are run-time values, so one trace serves every fold and most trials.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import keras
import tensorflow as tf

from bakeoff.models.dense import MOVING_AVERAGES, Layer, weight_names
from bakeoff.models.neural.batches import SPARSE_SPEC, cut_batch, cut_sparse, take
from bakeoff.models.neural.optimizer import (
    SLOTS,
    Touched,
    apply_lazy_adam,
    apply_update,
    read,
    read_rows,
    write,
)
from bakeoff.models.neural.passes import Passes, to_csr
from bakeoff.models.neural.tracing import HANDLE, Trace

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
    return _cached_graph(replace(structure, layers=tuple(sizeless)))


@lru_cache(maxsize=48)
def _cached_graph(structure: Structure) -> "Graph":
    return Graph(structure)


class Graph:
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.x_spec = SPARSE_SPEC if structure.sparse else MATRIX
        self.names = [name for layer in structure.layers for name in weight_names(layer)]
        self.output = keras.activations.get(structure.layers[-1].activation)
        count = SLOTS[structure.rule] + (structure.rule == "rmsprop")
        self.slots = [0 if name in MOVING_AVERAGES else count for name in self.names]
        """How many variables each weight needs beside itself. RMSprop's second is scratch space."""
        self.slots[0] += 3 * (structure.rule == "lazy_adam")

    @cached_property
    def loss(self) -> keras.Loss:
        return keras.losses.deserialize(json.loads(self.structure.loss))

    @cached_property
    def validate(self) -> Trace:
        """(the weights' handles, x, y) -> each row's loss by Keras's own function, and its outputs."""

        def validate(handles: list[tf.Tensor], x: Any, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if self.structure.sparse:
                x = to_csr(cut_sparse(x, 0, tf.size(x.starts) - 1))
            logits = Passes(
                self.structure.layers, self._ranked([read(handle) for handle in handles]), x
            ).logits
            return self._row_losses(y, logits), self.output(logits)

        return Trace(validate, [HANDLE] * len(self.names), self.x_spec, MATRIX)

    @cached_property
    def train(self) -> Trace:
        """Runs the given batches, and returns the loss and the outputs that each row had when it was seen.

        Drawing random numbers costs as much as a sparse product, so each layer's dropout mask is
        cut from a long one, at the step's own random offset.
        """
        groups = [[HANDLE] * (1 + count) for count in self.slots]
        order, bounds = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 2], tf.int32)
        offsets = tf.TensorSpec([None, None], tf.int32)
        masks = [VECTOR for layer in self.structure.layers if layer.dropout]
        specs = [self.x_spec], [MATRIX], VECTOR, order, bounds, MATRIX, VECTOR, masks, offsets
        return Trace(self._train, groups, *specs, loops=True)

    def _ranked(self, weights: list[tf.Tensor]) -> list[tf.Tensor]:
        for weight, name in zip(weights, self.names, strict=True):
            weight.set_shape((MATRIX if name == "kernel" else VECTOR).shape)
        return weights

    def _row_losses(self, y: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self.loss.call(y, self.output(logits))

    def _train(
        self,
        groups: list[list[tf.Tensor]],
        inputs: list[Any],
        targets: list[tf.Tensor],
        weight: tf.Tensor,
        order: tf.Tensor,
        bounds: tf.Tensor,
        schedule: tf.Tensor,
        settings: tf.Tensor,
        masks: list[tf.Tensor],
        offsets: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        fixed = dict(zip(("beta_1", "beta_2", "epsilon"), tf.unstack(settings, 3), strict=True))
        weight = weight[:, None]

        def step(index: tf.Tensor, seen: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            (x,), rows = cut_batch(inputs, order, take(bounds, index))
            touched, x = _used_columns(x) if self.structure.rule == "lazy_adam" else (None, x)
            first, *others = (group[0] for group in groups)
            weights = self._ranked(
                [
                    read(first) if touched is None else read_rows(first, touched.rows),
                    *map(read, others),
                ]
            )
            starts = tf.unstack(take(offsets, index), len(masks)) if masks else []
            x = to_csr(x) if self.structure.sparse else x
            passes = Passes(
                self.structure.layers, weights, x, list(zip(masks, starts, strict=True))
            )
            share = take(weight, rows) / tf.cast(tf.size(rows), tf.float32)
            passes.backward(self._loss_gradient(take(targets[0], rows), passes.logits) * share)
            names = "rate", "kept", "power_1", "power_2"
            now = fixed | dict(zip(names, tf.unstack(take(schedule, index), 4), strict=True))
            # An update copies a weight that is still being read, so all reads end first.
            with tf.control_dependencies(list(passes.gradients.values())):
                self._update(groups, passes, now, touched)
            return index + 1, seen.write(index, passes.logits)

        steps = tf.shape(bounds)[0]
        seen = tf.TensorArray(tf.float32, steps, infer_shape=False, element_shape=[None, None])
        logits = tf.while_loop(lambda index, _: index < steps, step, (0, seen))[1].concat()
        return self._row_losses(take(targets[0], order), logits), self.output(logits)

    def _update(
        self,
        groups: Sequence[list[tf.Tensor]],
        passes: Passes,
        now: dict[str, tf.Tensor],
        touched: Touched | None,
    ) -> None:
        for number, average in passes.averages.items():
            write(groups[number][0], average)
        for number, gradient in passes.gradients.items():
            weight = groups[number][0]
            if number == 0 and touched is not None:
                apply_lazy_adam(groups[number], touched, gradient, now, self.structure.decays)
                continue
            if self.structure.decays:
                write(weight, read(weight) * now["kept"])
            apply_update(self.structure.rule, groups[number], gradient, now)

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


def _used_columns(x: tf.SparseTensor) -> tuple[Touched, tf.SparseTensor]:
    """Their numbers, and the batch without the others."""
    rows, columns = tf.unstack(x.indices, 2, axis=1)
    used, columns = tf.unique(columns, tf.int64)
    # TensorFlow crashes on a kernel without rows, so an empty batch gets one.
    count = tf.size(used)
    used = tf.pad(used, [[0, tf.cast(count == 0, tf.int32)]])
    shape = tf.stack([x.dense_shape[0], tf.size(used, tf.int64)])
    return Touched(used, count), tf.SparseTensor(tf.stack([rows, columns], axis=1), x.values, shape)
