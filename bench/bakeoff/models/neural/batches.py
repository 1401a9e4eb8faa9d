"""Training rows as tensors, and the cutting of batches from them inside a TensorFlow function."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix, weights_of


@dataclass(frozen=True)
class Rows:
    """For several inputs or outputs, `x` and `y` are lists or dictionaries of arrays."""

    x: Matrix
    y: Array
    weight: Array | None = None

    def __len__(self) -> int:
        return int(keras.tree.flatten(self.y)[0].shape[0])

    def take(self, rows: Array) -> "Rows":
        x, y = keras.tree.map_structure(lambda values: values[rows], (self.x, self.y))
        return Rows(x, y, weights_of(self.weight, rows))


class SparseRows(NamedTuple):
    """A CSR matrix in the pieces from which a run of rows is cheap to cut."""

    starts: Any
    cells: Any
    values: Any
    width: Any


SPARSE_SPEC = SparseRows(
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([None, 2], tf.int32),
    tf.TensorSpec([None], tf.float32),
    tf.TensorSpec([], tf.int64),
)


def to_tensors(x: Matrix) -> Any:
    if not sparse.issparse(x):
        return tf.constant(np.asarray(x, np.float32))
    cells = np.empty((x.nnz, 2), np.int32)
    cells[:, 0] = np.repeat(np.arange(x.shape[0], dtype=np.int32), np.diff(x.indptr))
    cells[:, 1] = x.indices
    starts, values = x.indptr.astype(np.int32), x.data.astype(np.float32, copy=False)
    return SparseRows(*map(tf.constant, (starts, cells, values, np.int64(x.shape[1]))))


def cut_sparse(x: SparseRows, start: tf.Tensor, stop: tf.Tensor) -> tf.SparseTensor:
    first, last = x.starts[start], x.starts[stop]
    cells = tf.cast(x.cells[first:last] - tf.stack([start, 0]), tf.int64)
    shape = tf.stack([tf.cast(stop - start, tf.int64), x.width])
    return tf.SparseTensor(cells, x.values[first:last], shape)


def spec_of(x: Matrix) -> Any:
    """Of what `to_tensors` makes of any number of such rows."""
    return SPARSE_SPEC if sparse.issparse(x) else tf.TensorSpec([None, *x.shape[1:]])


class Feed:
    """Hands a function the tensors for some epochs: all rows, and the order to take them in."""

    def __init__(self, rows: Rows) -> None:
        self._inputs = [
            x if sparse.issparse(x) else to_tensors(x) for x in keras.tree.flatten(rows.x)
        ]
        self.targets = [tf.constant(y) for y in keras.tree.flatten(rows.y)]
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        self._weight = tf.constant(weight.astype(np.float32))

    def epochs(self, orders: Array) -> tuple[list[Any], list[tf.Tensor], tf.Tensor, tf.Tensor]:
        order = orders.ravel()
        # SciPy reorders sparse rows far faster than TensorFlow gathers them.
        inputs = [to_tensors(x[order]) if sparse.issparse(x) else x for x in self._inputs]
        return inputs, self.targets, self._weight, tf.constant(order.astype(np.int32))


def batch_bounds(orders: Array, batch_size: int) -> Array:
    """Start and stop of every batch within the epochs laid end to end."""
    epochs, rows = orders.shape
    starts = np.arange(0, rows, batch_size)
    bounds = np.column_stack([starts, np.minimum(starts + batch_size, rows)])
    shifted = bounds + rows * np.arange(epochs)[:, None, None]
    return np.asarray(shifted.reshape(-1, 2), np.int32)


def cut_batch(
    inputs: list[Any], order: tf.Tensor, bounds: tf.Tensor
) -> tuple[list[Any], tf.Tensor]:
    """One batch of each input, and the numbers of its rows."""
    start, stop = tf.unstack(bounds, 2)
    rows = order[start:stop]
    return [
        cut_sparse(x, start, stop) if isinstance(x, SparseRows) else take(x, rows) for x in inputs
    ], rows


def take(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.Gather(params=values, indices=rows)
