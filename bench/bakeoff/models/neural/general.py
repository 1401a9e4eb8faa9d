"""The trainer for any other model: Keras's own training step, looped inside one function."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.tree import flatten, map_structure, pack_sequence_as
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.neural.batches import (
    Feed,
    Rows,
    SparseRows,
    batch_bounds,
    cut_batch,
    cut_sparse,
    spec_of,
    take,
    to_tensors,
)
from bakeoff.models.neural.fallback import why_model_needs_keras
from bakeoff.models.neural.known import predicts_by_row, scores_by_row
from bakeoff.models.neural.loop import Logs, Plan, as_logs
from bakeoff.models.neural.optimizer import fused_updates
from bakeoff.models.neural.settings import has_default_settings, on_tensorflow
from bakeoff.models.neural.sharing import Architecture, shared_trace
from bakeoff.models.neural.threads import threads_for

_USUAL_SIDE = 64
"""For a dimension of unknown length."""


def rows_at_once(x: Any) -> int:
    """Large images and sequences make far larger activations than table rows do."""
    cells = max(1 if part.ndim == 2 else int(np.prod(part.shape[1:])) for part in flatten(x))
    return int(np.clip(16_384 // cells, 32, 1_024))


def model_input(x: Matrix) -> Any:
    if not on_tensorflow():
        return keras.ops.convert_to_tensor(x.toarray() if sparse.issparse(x) else x, "float32")
    tensors = to_tensors(x)
    return cut_sparse(tensors, 0, x.shape[0]) if sparse.issparse(x) else tensors


def _layout(model: keras.Model, x: Any, y: Any = None) -> str:
    """What a trace assumes of the data beyond its specs. Dictionaries are matched by exact names."""
    shapes = map_structure(lambda part: str(getattr(part, "shape", ())[1:]), (x, y))
    inputs = [tensor.name for tensor in model.inputs] if isinstance(x, dict) else []
    return repr((shapes, inputs, getattr(model, "output_names", []) if isinstance(y, dict) else []))


def _packed(inputs: list[Any], like: Any) -> Any:
    for tensor, part in zip(inputs, flatten(like), strict=True):
        tensor.set_shape([None, *part.shape[1:]])
    return pack_sequence_as(like, inputs)


def call_model(model: keras.Model, x: Any) -> Any:
    """Without a trace, for a few rows."""
    return map_structure(
        keras.ops.convert_to_numpy, model(map_structure(model_input, x), training=False)
    )


def predict_model(model: keras.Model, x: Any, batch_size: int | None = None) -> Any:
    """`Model.predict` would first spend a tenth of a second on a trace of its own."""
    size = batch_size or rows_at_once(x)
    starts = range(0, flatten(x)[0].shape[0], size)
    pieces = ([part[start : start + size] for part in flatten(x)] for start in starts)

    def predict(inputs: list[Any]) -> Any:
        whole = [
            cut_sparse(part, 0, tf.size(part.starts) - 1) if isinstance(part, SparseRows) else part
            for part in inputs
        ]
        return model(_packed(whole, x), training=False)

    if has_default_settings() and not why_model_needs_keras(model):
        purpose, specs = ("predict", _layout(model, x)), [spec_of(part) for part in flatten(x)]
        traced = shared_trace(Architecture(model), purpose, predict, specs)
        outputs = [traced([to_tensors(part) for part in piece]) for piece in pieces]
    else:
        outputs = [call_model(model, pack_sequence_as(x, piece)) for piece in pieces]
    return map_structure(lambda *parts: np.concatenate(parts), *outputs)


def _build(model: keras.Model, rows: Rows) -> list[str]:
    """One step outside any trace builds the loss and metrics, raises readable errors and names the logs.

    It leaves no mark on a layer that draws seeds or keeps averages outside training too.
    """
    state = [(variable, variable.numpy()) for variable in model.non_trainable_variables]
    model.test_step((map_structure(model_input, rows.x), map_structure(tf.constant, rows.y)))
    for variable, value in state:
        variable.assign(value)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    return list(model.get_metrics_result())


def _products_a_row(model: keras.Model) -> float:
    """Roughly: each weight is used once for each position of a sequence or an image."""
    total = 0.0
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            total += _products_a_row(layer)
        elif layer.weights and not isinstance(layer, keras.layers.Embedding):
            shapes = [tensor.shape[1:-1] for tensor in flatten(getattr(layer, "input", []))]
            positions = max(
                (math.prod(side or _USUAL_SIDE for side in shape) for shape in shapes),
                default=_USUAL_SIDE,
            )
            total += layer.count_params() * positions
    return total


class GeneralTrainer:
    def __init__(self, model: keras.Model, rows: Rows, plan: Plan) -> None:
        validation = plan.validation
        self.model, self.validation = model, validation
        self.names = _build(model, rows.take(np.arange(min(2, len(rows)))))
        self.validation_batch_size = plan.validation_batch_size or plan.batch_size
        if validation and scores_by_row(model) and predicts_by_row(model):
            self.validation_batch_size = rows_at_once(validation.x)
        self.size = sum(int(np.prod(weight.shape)) for weight in model.weights)
        self.architecture = Architecture(model)
        with fused_updates(model):
            self.training = self._compile(model.train_step, rows)
        self.testing = self._compile(model.test_step, validation) if validation else None

    def _compile(self, step: Any, rows: Rows) -> Callable[[Array, int], Logs]:
        """A function (order, batch size) -> logs that applies `step` to each batch of `rows`."""
        feed, model, is_weighted = Feed(rows), self.model, rows.weight is not None

        def one_pass(inputs: Any, targets: Any, weight: Any, order: Any, bounds: Any) -> Any:
            def one_batch(index: tf.Tensor) -> list[tf.Tensor]:
                x, chosen = cut_batch(inputs, order, take(bounds, index))
                y = pack_sequence_as(rows.y, [take(target, chosen) for target in targets])
                weights = map_structure(lambda _: take(weight, chosen), y) if is_weighted else None
                step((_packed(x, rows.x), y, weights))
                return [index + 1]

            model.reset_metrics()
            tf.while_loop(lambda index: index < tf.shape(bounds)[0], one_batch, [0])
            return list(model.get_metrics_result().values())

        traced = shared_trace(
            self.architecture,
            (step.__name__, is_weighted, _layout(model, rows.x, rows.y)),
            one_pass,
            [spec_of(x) for x in flatten(rows.x)],
            [tf.TensorSpec([None, *y.shape[1:]], y.dtype) for y in feed.targets],
            tf.TensorSpec([None]),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, 2], tf.int32),
            loops=True,
        )
        names, size, products = self.names, self.size, _products_a_row(model)

        def run(order: Array, batch_size: int) -> Logs:
            bounds = tf.constant(batch_bounds(order[None], batch_size))
            results = traced(
                *feed.epochs(order), bounds, threads=threads_for(size, products * batch_size)
            )
            return as_logs(dict(zip(names, results, strict=True)))

        return run

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        return [self.training(order, batch_size) for order in orders]

    def validate(self) -> Logs:
        assert self.validation is not None
        assert self.testing is not None
        return self.testing(np.arange(len(self.validation)), self.validation_batch_size)

    def get_weights(self) -> list[Array]:
        return list(self.model.get_weights())

    def finish(self, best_weights: list[Array] | None) -> None:
        if best_weights:
            self.model.set_weights(best_weights)
