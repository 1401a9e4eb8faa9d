"""The fast trainer, for a chain of dense layers under a common optimizer."""

import json
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.neural.batches import Feed, Rows, batch_bounds, to_tensors
from bakeoff.models.neural.graph import Structure, graph_for
from bakeoff.models.neural.loop import Logs
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.updates import SLOTS, Updates

_PREDICT_ROWS = 4_096
_MASK_OFFSETS = 2**15
_LOSS_CLASSES = {name.lower(): one for name, one in vars(keras.losses).items() if name[0].isupper()}


def predict_network(network: Network, x: Matrix) -> Array:
    graph = graph_for(Structure(network.layers, sparse.issparse(x)))
    weights = [tf.constant(weight) for weight in network.weights]
    pieces = (x[start : start + _PREDICT_ROWS] for start in range(0, x.shape[0], _PREDICT_ROWS))
    return np.concatenate(
        [graph.predict(weights, to_tensors(piece))[1].numpy() for piece in pieces]
    )


def builtin_loss(loss: Any) -> keras.Loss | None:
    """Keras's own loss object for a name, function or object, if it is a plain mean over rows."""
    if isinstance(loss, str):
        loss = keras.losses.get(loss)
    name = getattr(loss, "__name__", "")
    if name and getattr(keras.losses, name, None) is loss:
        loss = _LOSS_CLASSES.get(name.replace("_", "").lower(), lambda: None)()
    if _LOSS_CLASSES.get(type(loss).__name__.lower()) is not type(loss):
        return None
    options = loss.get_config()
    by_row = options.get("axis", -1) == -1 and options.get("ignore_class") is None
    return loss if by_row and loss.reduction in ("sum_over_batch_size", "mean") else None


class FusedTrainer:
    """Trains `network` and `updates` in place."""

    def __init__(
        self, network: Network, updates: Updates, loss: keras.Loss, rows: Rows,
        validation: Rows | None, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.network, self.updates, self.rows, self.rng = network, updates, rows, rng
        self.validation = validation
        self.size = sum(weight.size for weight in network.weights)
        described = json.dumps(keras.losses.serialize(loss))
        self.graph = graph_for(
            Structure(
                network.layers, sparse.issparse(rows.x), described, updates.rule,
                bool(updates.weight_decay),
            )
        )  # fmt: skip
        self.feed = Feed(rows)
        self.validation_x = to_tensors(validation.x) if validation else None
        self.settings = tf.constant([updates.beta_1, updates.beta_2, updates.epsilon], tf.float32)
        self.masks: list[tf.Tensor] = []
        stored = iter(updates.slots)
        for (variable, *slots), weight in zip(self.graph.variables, network.weights, strict=True):
            variable.assign(weight, read_value=False)
            for index, slot in enumerate(slots):
                kept = updates.slots and index < SLOTS[updates.rule]
                slot.assign(next(stored) if kept else np.zeros_like(weight), read_value=False)

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        bounds = batch_bounds(orders, batch_size)
        self.masks = self.masks or self._draw_masks(min(batch_size, len(self.rows)))
        offsets = self.rng.integers(
            _MASK_OFFSETS, size=(len(bounds), len(self.masks)), dtype=np.int32
        )
        logits = self.graph.train(
            *self.feed.epochs(orders), tf.constant(bounds),
            tf.constant(self.updates.advance(len(bounds))), self.settings, self.masks,
            tf.constant(offsets),
        )  # fmt: skip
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

    def predict(self, x: Matrix) -> Array:
        return predict_network(replace(self.network, weights=self.get_weights()), x)

    def get_weights(self) -> list[Array]:
        return [group[0].numpy() for group in self.graph.variables]

    def finish(self, weights: list[Array]) -> None:
        self.network.weights = weights
        count = SLOTS[self.updates.rule]
        groups = self.graph.variables
        self.updates.slots = [slot.numpy() for group in groups for slot in group[1 : 1 + count]]
        # The graph outlives this fit in a cache, where it should hold no memory.
        for group in groups:
            empty = np.zeros([0] * group[0].shape.rank, np.float32)
            for variable in group:
                variable.assign(empty, read_value=False)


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
        network, updates = Network.from_keras(model), Updates.from_keras(model.optimizer)
        loss = builtin_loss(model.loss)
        if network is None or updates is None or loss is None or rows.x.ndim != 2:
            return None
        options, units = model.get_compile_config(), network.layers[-1].units
        sparse_labels = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
        if sparse_labels:
            loss = keras.losses.CategoricalCrossentropy(loss.get_config()["from_logits"])
        fitting = rows.y.size == len(rows) * (1 if sparse_labels else units)
        fitting &= rows.x.shape[1] == len(network.weights[0])
        if options["loss_weights"] or not fitting or (sparse_labels and rows.y.max() >= units):
            return None

        def widen(part: Rows) -> Rows:
            if sparse_labels:
                return replace(part, y=keras.utils.to_categorical(part.y, units).astype(np.float32))
            return replace(part, y=part.y.reshape(len(part), units))

        trainer = cls(
            network, updates, loss, widen(rows), widen(validation) if validation else None, rng
        )
        trainer.model, trainer.sparse_labels = model, sparse_labels
        trainer.has_metrics = bool(options["metrics"] or options["weighted_metrics"])
        return trainer

    def _metrics(self, rows: Rows, order: Array, outputs: Array) -> Logs:
        if not self.has_metrics:
            return {}
        y = rows.y[order].argmax(axis=1)[:, None] if self.sparse_labels else rows.y[order]
        weight = None if rows.weight is None else tf.constant(rows.weight[order], tf.float32)
        self.model.reset_metrics()
        logs = self.model.compute_metrics(None, tf.constant(y), tf.constant(outputs), weight)
        return {name: float(value) for name, value in logs.items()}

    def finish(self, weights: list[Array]) -> None:
        super().finish(weights)
        self.model.set_weights(weights)
        self.updates.store_in(self.model)
