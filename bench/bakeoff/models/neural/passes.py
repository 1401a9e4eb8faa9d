"""The forward and backward pass through a chain of dense layers, in as few operations as will do."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from bakeoff.models.dense import PRELU, BatchNorm, Layer, group_by_layer


class Passes:
    """One batch. With `masks`, a long mask and an offset for each dropout, it is a training batch."""

    def __init__(
        self,
        layers: Sequence[Layer],
        weights: Sequence[tf.Tensor],
        x: Any,
        masks: list[tuple[Any, Any]] | None = None,
    ) -> None:
        self._weights, self._is_training = weights, masks is not None
        self._way_back: list[Callable[[tf.Tensor], tf.Tensor]] = []
        self.gradients: dict[int, tf.Tensor] = {}
        """By the weight's number, after `backward`."""
        self.averages: dict[int, tf.Tensor] = {}
        """The new moving averages of batch normalisation."""
        numbered = group_by_layer(layers, range(len(weights)))
        for depth, (layer, numbers) in enumerate(zip(layers, numbered, strict=True)):
            x, norm = self._dense(x, numbers, is_first=depth == 0), layer.batch_norm
            if depth == len(layers) - 1:
                break
            if norm and norm.precedes_activation:
                x = self._normalise(x, norm, numbers)
            x = self._activate(x, layer, numbers)
            if norm and not norm.precedes_activation:
                x = self._normalise(x, norm, numbers)
            if layer.dropout and masks:
                x = self._drop(x, *masks.pop(0))
        self.logits = x

    def backward(self, error: tf.Tensor) -> None:
        """`error` is the gradient of the logits."""
        for step in reversed(self._way_back):
            error = step(error)

    def _dense(self, x: tf.Tensor, numbers: dict[str, int], is_first: bool) -> tf.Tensor:
        kernel = self._weights[numbers["kernel"]]

        def back(error: tf.Tensor) -> tf.Tensor:
            self.gradients[numbers["kernel"]] = _product(x, error, transpose_a=True)
            if "bias" in numbers:
                self.gradients[numbers["bias"]] = _column_sums(error)
            return error if is_first else tf.matmul(error, kernel, transpose_b=True)

        self._way_back.append(back)
        summed = _product(x, kernel)
        return (
            tf.nn.bias_add(summed, self._weights[numbers["bias"]]) if "bias" in numbers else summed
        )

    def _activate(self, x: tf.Tensor, layer: Layer, numbers: dict[str, int]) -> tf.Tensor:
        slopes = [self._weights[numbers["slope"]]] if layer.activation == PRELU else []
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([x, *slopes])
            if slopes:
                output = tf.nn.relu(x) - slopes[0] * tf.nn.relu(-x)
            else:
                output = keras.activations.get(layer.activation)(x)

        def back(error: tf.Tensor) -> tf.Tensor:
            error, *of_slopes = tape.gradient(output, [x, *slopes], error)
            if slopes:
                self.gradients[numbers["slope"]] = of_slopes[0]
            return error

        self._way_back.append(back)
        return output

    def _drop(self, x: tf.Tensor, long_mask: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
        mask = tf.reshape(tf.slice(long_mask, [start], [tf.size(x)]), tf.shape(x))
        self._way_back.append(lambda error: error * mask)
        return x * mask

    def _normalise(self, x: tf.Tensor, norm: BatchNorm, numbers: dict[str, int]) -> tf.Tensor:
        gamma, beta, mean, variance = (
            self._weights[numbers[name]] for name in ("gamma", "beta", "mean", "variance")
        )
        if not self._is_training:
            return tf.nn.batch_normalization(x, mean, variance, beta, gamma, norm.epsilon)
        share = 1 / tf.cast(tf.shape(x)[0], tf.float32)
        batch_mean = _column_sums(x) * share
        centred = x - batch_mean
        batch_variance = _column_sums(tf.square(centred)) * share
        for name, old, new in (("mean", mean, batch_mean), ("variance", variance, batch_variance)):
            self.averages[numbers[name]] = old * norm.momentum + new * (1 - norm.momentum)
        inverse = tf.math.rsqrt(batch_variance + norm.epsilon)
        scale = inverse * gamma

        def back(error: tf.Tensor) -> tf.Tensor:
            of_beta = self.gradients[numbers["beta"]] = _column_sums(error)
            of_gamma = self.gradients[numbers["gamma"]] = _column_sums(error * centred) * inverse
            return (error - (centred * (of_gamma * inverse * share) + of_beta * share)) * scale

        self._way_back.append(back)
        return tf.nn.bias_add(centred * scale, beta)


def to_csr(x: tf.SparseTensor) -> tf.Tensor:
    return tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=x.indices, values=x.values, dense_shape=x.dense_shape
    )


def _column_sums(values: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.BiasAddGrad(out_backprop=values)


def _product(a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False) -> tf.Tensor:
    if a.dtype != tf.variant:
        return tf.matmul(a, b, transpose_a=transpose_a)
    if transpose_a:
        a = tf.raw_ops.SparseMatrixTranspose(input=a, type=tf.float32)
    return tf.ensure_shape(tf.raw_ops.SparseMatrixMatMul(a=a, b=b), [None, None])
