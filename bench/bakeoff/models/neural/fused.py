"""The fast trainer, for a chain of dense layers under a common optimizer."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.dense import FUNCTIONS, PRELU
from bakeoff.models.neural.batches import Feed, Rows, batch_bounds, to_tensors
from bakeoff.models.neural.general import predict_model
from bakeoff.models.neural.graph import Structure, graph_for
from bakeoff.models.neural.known import ACTIVATIONS, builtin_loss, compiled_metrics, scores_by_row
from bakeoff.models.neural.loop import Logs, as_logs
from bakeoff.models.neural.network import Network
from bakeoff.models.neural.optimizer import SLOTS, OptimizerState, slots_of
from bakeoff.models.neural.sharing import Architecture, shared_trace
from bakeoff.models.neural.threads import threads_for

_MASK_OFFSETS = 2**15


def predict_network(network: Network, x: Matrix) -> Array:
    names = [layer.activation for layer in network.layers]
    if all(name in (*FUNCTIONS, PRELU) for name in names):
        return network.forward(x.astype(np.float32, copy=False))
    return np.asarray(predict_model(network.to_keras(sparse.issparse(x)), x))


class FusedTrainer:
    """Trains variables in place. A subclass says where they come from."""

    def __init__(
        self,
        network: Network,
        optimizer_state: OptimizerState,
        loss: keras.Loss,
        rows: Rows,
        validation: Rows | None,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.optimizer_state = network, optimizer_state
        self.rows, self.validation, self.rng = rows, validation, rng
        self.size = sum(weight.size for weight in network.weights)
        described = json.dumps(keras.losses.serialize(loss))
        decays = bool(optimizer_state.weight_decay)
        self.graph = graph_for(
            Structure(
                network.layers, sparse.issparse(rows.x), described, optimizer_state.rule, decays
            )
        )
        self.feed = Feed(rows)
        if validation:
            self.validation_tensors = to_tensors(validation.x), tf.constant(validation.y)
            self.validating = graph_for(
                Structure(network.layers, sparse.issparse(validation.x), described)
            ).validate
        self.settings = tf.constant(
            [optimizer_state.beta_1, optimizer_state.beta_2, optimizer_state.epsilon], tf.float32
        )
        self.masks: list[tf.Tensor] = []
        self.variables = self._variables()
        for group, count in zip(self.variables, self.graph.slots, strict=True):
            # Past the third, a variable is scratch space of any shape.
            shapes = (group[0].shape if at < 3 else () for at in range(len(group), count + 1))
            group += [tf.Variable(np.zeros(shape, np.float32)) for shape in shapes]
        self.handles = [[variable.handle for variable in group] for group in self.variables]

    def _variables(self) -> list[list[Any]]:
        """For each weight: itself, then any optimizer slots that it has so far."""
        raise NotImplementedError

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        bounds = batch_bounds(orders, batch_size)
        self.masks = self.masks or self._draw_masks(min(batch_size, len(self.rows)))
        offsets = self.rng.integers(
            _MASK_OFFSETS, size=(len(bounds), len(self.masks)), dtype=np.int32
        )
        results = self.graph.train(
            self.handles,
            *self.feed.epochs(orders),
            tf.constant(bounds),
            tf.constant(self.optimizer_state.advance(len(bounds))),
            self.settings,
            self.masks,
            tf.constant(offsets),
            threads=self._threads(batch_size),
        )
        return self._logs(self.rows, orders, *results)

    def _threads(self, batch_size: int) -> int:
        if self.optimizer_state.rule == "lazy_adam":
            return 1  # it works in small pieces
        return threads_for(
            self.size, self.size * (1 if sparse.issparse(self.rows.x) else batch_size)
        )

    def _draw_masks(self, batch_size: int) -> list[tf.Tensor]:
        masks = []
        for layer in self.network.layers:
            if layer.dropout:
                noise = self.rng.random(batch_size * layer.units + _MASK_OFFSETS, np.float32)
                masks.append(tf.constant((noise >= layer.dropout) / np.float32(1 - layer.dropout)))
        return masks

    def validate(self) -> Logs:
        assert self.validation is not None
        results = self.validating([group[0] for group in self.handles], *self.validation_tensors)
        return self._logs(self.validation, np.arange(len(self.validation))[None], *results)[0]

    def _logs(self, rows: Rows, orders: Array, losses: Any, outputs: Any) -> list[Logs]:
        losses = losses.numpy().reshape(orders.shape)
        means = (losses if rows.weight is None else losses * rows.weight[orders]).mean(axis=1)
        outputs = outputs.numpy().reshape(*orders.shape, -1)
        return [
            as_logs(self._metrics(rows, order, seen) | {"loss": mean})
            for order, seen, mean in zip(orders, outputs, means, strict=True)
        ]

    def _metrics(self, rows: Rows, order: Array, outputs: Array) -> Logs:
        return {}

    def get_weights(self) -> list[Array]:
        return [group[0].numpy() for group in self.variables]


class NetworkTrainer(FusedTrainer):
    """For a network and an optimizer state that are plain arrays."""

    def _variables(self) -> list[list[Any]]:
        slots, count = self.optimizer_state.slots, SLOTS[self.optimizer_state.rule]
        return [
            [tf.Variable(values) for values in (weight, *slots[at * count : (at + 1) * count])]
            for at, weight in enumerate(self.network.weights)
        ]

    def finish(self, best_weights: list[Array] | None) -> None:
        self.network.weights = best_weights or self.get_weights()
        count = SLOTS[self.optimizer_state.rule]
        self.optimizer_state.slots = [
            slot.numpy() for group in self.variables for slot in group[1 : 1 + count]
        ]


def _for_one_hot(loss: keras.Loss, network: Network) -> keras.Loss | None:
    """The dense twin of sparse cross-entropy. On other outputs the two clip differently."""
    options, last = loss.get_config(), network.layers[-1]
    on_logits = options["from_logits"] or last.activation == "softmax"
    if not on_logits or last.units < 2 or options.get("label_smoothing"):
        return None
    return keras.losses.CategoricalCrossentropy(options["from_logits"])


class FusedKerasTrainer(FusedTrainer):
    """For a compiled Keras model, on its own variables, so that callbacks see and may change them."""

    def __init__(self, model: keras.Model, sparse_labels: bool, *arguments: Any) -> None:
        self.model, self.sparse_labels = model, sparse_labels
        self.learning_rate = model.optimizer.learning_rate
        self._has_metrics = bool(compiled_metrics(model))
        self._scorer: Callable[..., Logs] | None = None
        super().__init__(*arguments)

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
        if (
            keras.tree.is_nested(rows.x)
            or keras.tree.is_nested(rows.y)
            or not optimizer_state.suits(rows.x)
        ):
            return None
        if slots_of(model, optimizer_state.rule) is None:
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

        held = validation and widen(validation)
        return cls(model, sparse_labels, network, optimizer_state, loss, widen(rows), held, rng)

    def _variables(self) -> list[list[Any]]:
        slots = iter(slots_of(self.model, self.optimizer_state.rule) or [])
        return [
            [weight, *(next(slots) if weight.trainable else [])] for weight in self.model.weights
        ]

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        state, iterations = self.optimizer_state, self.model.optimizer.iterations
        state.learning_rate, state.step = float(self.learning_rate.numpy()), int(iterations.numpy())
        logs = super().train(orders, batch_size)
        iterations.value.assign(state.step, read_value=False)
        return logs

    def _metrics(self, rows: Rows, order: Array, outputs: Array) -> Logs:
        if not self._has_metrics:
            return {}
        y = rows.y[order].argmax(axis=1)[:, None] if self.sparse_labels else rows.y[order]
        weight = np.ones(len(y)) if rows.weight is None else rows.weight[order]
        tensors = tf.constant(y), tf.constant(outputs), tf.constant(weight.astype(np.float32))
        self._scorer = self._scorer or _metrics_function(self.model, *tensors)
        return self._scorer(*tensors)

    def finish(self, best_weights: list[Array] | None) -> None:
        if best_weights:
            self.model.set_weights(best_weights)


def _metrics_function(model: keras.Model, *example: tf.Tensor) -> Callable[..., Logs]:
    """(y, outputs, weights) -> the logs of the compiled metrics. Its trace is shared by all sizes of network."""

    def score(y: tf.Tensor, outputs: tf.Tensor, weight: tf.Tensor) -> Any:
        model.reset_metrics()
        return list(model.compute_metrics(None, y, outputs, weight).values())

    names = list(model.compute_metrics(None, *example))
    specs = [tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype) for tensor in example]
    traced = shared_trace(Architecture(model.metrics), "metrics", score, *specs)
    return lambda *tensors: as_logs(dict(zip(names, traced(*tensors), strict=True)))
