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
)
from bakeoff.models.neural.known import predicts_by_row, scores_by_row
from bakeoff.models.neural.loop import Logs, Plan, as_logs
from bakeoff.models.neural.settings import on_tensorflow
from bakeoff.models.neural.tracing import trace


def _rows_at_once(x: Matrix) -> int:
    """Images and sequences make far larger activations than table rows do."""
    return 1_024 if x.ndim == 2 else 32


def model_input(x: Matrix) -> Any:
    if not on_tensorflow():
        return keras.ops.convert_to_tensor(x.toarray() if sparse.issparse(x) else x, "float32")
    tensors = to_tensors(x)
    return cut_sparse(tensors, 0, x.shape[0]) if sparse.issparse(x) else tensors


def predict_model(model: keras.Model, x: Matrix) -> Array:
    """Calls the model directly, since `Model.predict` first spends a tenth of a second tracing."""
    size = _rows_at_once(x)
    pieces = (x[at : at + size] for at in range(0, x.shape[0], size))
    outputs = (model(model_input(piece), training=False) for piece in pieces)
    return np.concatenate([keras.ops.convert_to_numpy(output) for output in outputs])


def _build(model: keras.Model, rows: Rows) -> None:
    """One step outside any trace builds the loss and metrics, and raises readable errors.

    It leaves no mark on a layer that draws seeds or keeps averages outside training too.
    """
    state = [(variable, variable.numpy()) for variable in model.non_trainable_variables]
    model.test_step((model_input(rows.x), tf.constant(rows.y)))
    for variable, value in state:
        variable.assign(value)


class GeneralTrainer:
    def __init__(self, model: keras.Model, rows: Rows, plan: Plan) -> None:
        validation = plan.validation
        self.model, self.validation = model, validation
        _build(model, rows.take(np.arange(min(2, len(rows)))))
        self.validation_batch_size = plan.validation_batch_size or plan.batch_size
        if validation and scores_by_row(model) and predicts_by_row(model):
            self.validation_batch_size = _rows_at_once(validation.x)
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
            tf.while_loop(lambda index: index < tf.shape(bounds)[0], one_batch, [0])
            return self.model.get_metrics_result()

        traced = trace(
            one_pass,
            SPARSE_SPEC if sparse.issparse(rows.x) else tf.TensorSpec([None, *rows.x.shape[1:]]),
            tf.TensorSpec([None, *rows.y.shape[1:]], feed.y.dtype),
            tf.TensorSpec([None]),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, 2], tf.int32),
            autograph=True,
        )

        def run(order: Array, batch_size: int) -> Logs:
            bounds = tf.constant(batch_bounds(order[None], batch_size))
            return as_logs(traced(*feed.epochs(order), bounds))

        return run

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        return [self.training(order, batch_size) for order in orders]

    def validate(self) -> Logs:
        assert self.validation is not None
        assert self.testing is not None
        return dict(self.testing(np.arange(len(self.validation)), self.validation_batch_size))

    def get_weights(self) -> list[Array]:
        return list(self.model.get_weights())

    def finish(self, weights: list[Array]) -> None:
        self.model.set_weights(weights)
