"""The trainer for any other model: Keras's own training step, looped inside one function."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.neural.batches import (
    SPARSE_SPEC,
    Feed,
    Rows,
    batch_bounds,
    cut_batch,
    cut_sparse,
    take,
    to_tensors,
)  # fmt: skip
from bakeoff.models.neural.graph import small_operations
from bakeoff.models.neural.loop import Logs


def _rows_at_once(x: Matrix) -> int:
    """Images and sequences make far larger activations than table rows do."""
    return 1_024 if x.ndim == 2 else 32


def _model_input(x: Matrix) -> Any:
    tensors = to_tensors(x)
    return cut_sparse(tensors, 0, x.shape[0]) if sparse.issparse(x) else tensors


def predict_model(model: keras.Model, x: Matrix) -> Array:
    """Calls the model directly, since `Model.predict` first spends a tenth of a second tracing."""
    size = _rows_at_once(x)
    pieces = (x[at : at + size] for at in range(0, x.shape[0], size))
    return np.concatenate([model(_model_input(piece), training=False).numpy() for piece in pieces])


class GeneralTrainer:
    def __init__(self, model: keras.Model, rows: Rows, validation: Rows | None) -> None:
        self.model, self.validation = model, validation
        # One step outside any trace builds the layers and metrics, and raises readable errors.
        first = rows.take(np.arange(min(2, len(rows))))
        model.test_step((_model_input(first.x), tf.constant(first.y)))
        self.size = sum(int(np.prod(weight.shape)) for weight in model.weights)
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        self.training = self._compile(model.train_step, rows)
        self.testing = self._compile(model.test_step, validation) if validation else None

    def _compile(self, step: Any, rows: Rows) -> Any:
        """A function (order, batch size) -> logs that applies `step` to each batch of `rows`."""
        feed, width = Feed(rows), rows.x.shape[1]

        def one_pass(x: Any, y: Any, weight: Any, order: Any, bounds: Any) -> Any:
            def one_batch(index: tf.Tensor) -> list[tf.Tensor]:
                inputs, chosen = cut_batch(x, order, take(bounds, index))
                if isinstance(inputs, tf.SparseTensor):
                    inputs.set_shape([None, width])
                weights = None if rows.weight is None else take(weight, chosen)
                step((inputs, take(y, chosen), weights))
                return [index + 1]

            self.model.reset_metrics()
            with small_operations():
                tf.while_loop(lambda index: index < tf.shape(bounds)[0], one_batch, [0])
            return self.model.get_metrics_result()

        traced = tf.function(one_pass).get_concrete_function(
            SPARSE_SPEC if sparse.issparse(rows.x) else tf.TensorSpec([None, *rows.x.shape[1:]]),
            tf.TensorSpec([None, *rows.y.shape[1:]]),
            tf.TensorSpec([None]),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, 2], tf.int32),
        )

        def run(order: Array, batch_size: int) -> Logs:
            bounds = tf.constant(batch_bounds(order[None], batch_size))
            with small_operations():
                logs = traced(*feed.epochs(order), bounds)
            return {name: value.numpy().tolist() for name, value in logs.items()}

        return run

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        return [self.training(order, batch_size) for order in orders]

    def validate(self) -> Logs:
        assert self.validation is not None
        assert self.testing is not None
        return dict(self.testing(np.arange(len(self.validation)), _rows_at_once(self.validation.x)))

    def predict(self, x: Matrix) -> Array:
        return predict_model(self.model, x)

    def get_weights(self) -> list[Array]:
        return list(self.model.get_weights())

    def finish(self, weights: list[Array]) -> None:
        self.model.set_weights(weights)
