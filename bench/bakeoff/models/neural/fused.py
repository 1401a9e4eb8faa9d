"""The fast trainer, for a chain of dense layers under a common optimizer."""

import json
from dataclasses import replace
from typing import Self

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.dense import PRELU
from bakeoff.models.neural.batches import Feed, Rows, batch_bounds, to_tensors
from bakeoff.models.neural.general import predict_model
from bakeoff.models.neural.graph import Structure, graph_for
from bakeoff.models.neural.known import ACTIVATIONS, builtin_loss, compiled_metrics, scores_by_row
from bakeoff.models.neural.loop import Logs, as_logs
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.optimizer import SLOTS, OptimizerState
from bakeoff.models.neural.settings import on_tensorflow

_PREDICT_ROWS = 4_096
_MASK_OFFSETS = 2**15


def predict_network(network: Network, x: Matrix) -> Array:
    if not on_tensorflow():
        return predict_model(network.to_keras(), x)
    graph = graph_for(Structure(network.layers, sparse.issparse(x)))
    weights = [tf.constant(weight) for weight in network.weights]
    pieces = (x[start : start + _PREDICT_ROWS] for start in range(0, x.shape[0], _PREDICT_ROWS))
    return np.concatenate(
        [graph.predict(weights, to_tensors(piece))[1].numpy() for piece in pieces]
    )


class FusedTrainer:
    """Trains `network` and `optimizer_state` in place."""

    def __init__(
        self,
        network: Network,
        optimizer_state: OptimizerState,
        loss: keras.Loss,
        rows: Rows,
        validation: Rows | None,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.optimizer_state, self.rows, self.rng = (
            network,
            optimizer_state,
            rows,
            rng,
        )
        self.validation = validation
        self.size = sum(weight.size for weight in network.weights)
        described = json.dumps(keras.losses.serialize(loss))
        self.graph = graph_for(
            Structure(
                network.layers,
                sparse.issparse(rows.x),
                described,
                optimizer_state.rule,
                bool(optimizer_state.weight_decay),
            )
        )
        self.feed = Feed(rows)
        self.validation_x = to_tensors(validation.x) if validation else None
        self.settings = tf.constant(
            [optimizer_state.beta_1, optimizer_state.beta_2, optimizer_state.epsilon], tf.float32
        )
        self.masks: list[tf.Tensor] = []
        stored = iter(optimizer_state.slots)
        for (variable, *slots), weight in zip(self.graph.variables, network.weights, strict=True):
            variable.assign(weight, read_value=False)
            for index, slot in enumerate(slots):
                kept = optimizer_state.slots and index < SLOTS[optimizer_state.rule]
                slot.assign(next(stored) if kept else np.zeros_like(weight), read_value=False)

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        bounds = batch_bounds(orders, batch_size)
        self.masks = self.masks or self._draw_masks(min(batch_size, len(self.rows)))
        offsets = self.rng.integers(
            _MASK_OFFSETS, size=(len(bounds), len(self.masks)), dtype=np.int32
        )
        logits = self.graph.train(
            *self.feed.epochs(orders),
            tf.constant(bounds),
            tf.constant(self.optimizer_state.advance(len(bounds))),
            self.settings,
            self.masks,
            tf.constant(offsets),
        )
        return self._logs(self.rows, orders, logits)

    def _draw_masks(self, batch_size: int) -> list[tf.Tensor]:
        masks = []
        for layer in self.network.layers:
            if layer.dropout:
                noise = self.rng.random(batch_size * layer.units + _MASK_OFFSETS, np.float32)
                masks.append(tf.constant((noise >= layer.dropout) / np.float32(1 - layer.dropout)))
        return masks

    def validate(self) -> Logs:
        assert self.validation is not None
        graph = graph_for(Structure(self.network.layers, sparse.issparse(self.validation.x)))
        weights = [group[0].value() for group in self.graph.variables]
        logits = graph.predict(weights, self.validation_x)[0]
        return self._logs(self.validation, np.arange(len(self.validation))[None], logits)[0]

    def _logs(self, rows: Rows, orders: Array, logits: tf.Tensor) -> list[Logs]:
        losses, outputs = self.graph.judge(tf.constant(rows.y[orders.ravel()]), logits)
        losses = losses.numpy().reshape(orders.shape)
        means = (losses if rows.weight is None else losses * rows.weight[orders]).mean(axis=1)
        outputs = outputs.numpy().reshape(*orders.shape, -1)
        return [
            self._metrics(rows, order, seen) | {"loss": float(mean)}
            for order, seen, mean in zip(orders, outputs, means, strict=True)
        ]

    def _metrics(self, rows: Rows, order: Array, outputs: Array) -> Logs:
        return {}

    def get_weights(self) -> list[Array]:
        return [group[0].numpy() for group in self.graph.variables]

    def finish(self, weights: list[Array]) -> None:
        self.network.weights = weights
        count = SLOTS[self.optimizer_state.rule]
        groups = self.graph.variables
        self.optimizer_state.slots = [
            slot.numpy() for group in groups for slot in group[1 : 1 + count]
        ]
        # The graph outlives this fit in a cache, where it should hold no memory.
        for group in groups:
            empty = np.zeros([0] * group[0].shape.rank, np.float32)
            for variable in group:
                variable.assign(empty, read_value=False)


def _for_one_hot(loss: keras.Loss, network: Network) -> keras.Loss | None:
    """The dense twin of sparse cross-entropy. On other outputs the two clip differently."""
    options, last = loss.get_config(), network.layers[-1]
    on_logits = options["from_logits"] or last.activation == "softmax"
    if not on_logits or last.units < 2 or options.get("label_smoothing"):
        return None
    return keras.losses.CategoricalCrossentropy(options["from_logits"])


class FusedKerasTrainer(FusedTrainer):
    """The same for a compiled Keras model, which gets its metrics, weights and optimizer state."""

    model: keras.Model
    has_metrics: bool
    sparse_labels: bool

    @classmethod
    def of(
        cls, model: keras.Model, rows: Rows, validation: Rows | None, rng: np.random.Generator
    ) -> Self | None:
        """None if the model, its optimizer or its loss needs Keras's own training step."""
        network, optimizer_state = (
            Network.from_keras(model),
            OptimizerState.from_keras(model.optimizer),
        )
        loss = builtin_loss(model.loss)
        if network is None or optimizer_state is None or loss is None or not scores_by_row(model):
            return None
        if not all(layer.activation in (*ACTIVATIONS, PRELU) for layer in network.layers):
            return None
        units = network.layers[-1].units
        sparse_labels = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
        if sparse_labels:
            loss = _for_one_hot(loss, network)

        def fits(part: Rows) -> bool:
            if part.x.shape[1:] != network.weights[0].shape[:1]:
                return False
            if sparse_labels:
                return part.y.size == len(part) and bool(np.isin(part.y, range(units)).all())
            return part.y.size == len(part) * units

        if loss is None or not fits(rows) or (validation and not fits(validation)):
            return None

        def widen(part: Rows) -> Rows:
            if sparse_labels:
                return replace(part, y=keras.utils.to_categorical(part.y, units).astype(np.float32))
            return replace(part, y=part.y.reshape(len(part), units).astype(np.float32))

        trainer = cls(
            network,
            optimizer_state,
            loss,
            widen(rows),
            widen(validation) if validation else None,
            rng,
        )
        trainer.model, trainer.sparse_labels = model, sparse_labels
        trainer.has_metrics = bool(compiled_metrics(model))
        return trainer

    def _metrics(self, rows: Rows, order: Array, outputs: Array) -> Logs:
        if not self.has_metrics:
            return {}
        y = rows.y[order].argmax(axis=1)[:, None] if self.sparse_labels else rows.y[order]
        weight = None if rows.weight is None else tf.constant(rows.weight[order], tf.float32)
        self.model.reset_metrics()
        logs = self.model.compute_metrics(None, tf.constant(y), tf.constant(outputs), weight)
        return as_logs(logs)

    def finish(self, weights: list[Array]) -> None:
        super().finish(weights)
        self.model.set_weights(weights)
        self.optimizer_state.store_in(self.model)
