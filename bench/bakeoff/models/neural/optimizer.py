"""Keras's common optimizers, each as one fused TensorFlow operation a weight.

Keras spells an update as a dozen operations, and each is a pass over the weights.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from bakeoff.arrays import Array, Matrix
from bakeoff.models.neural.lazy_adam import LazyAdam

SLOTS = {
    "sgd": 0,
    "momentum": 1,
    "nesterov": 1,
    "rmsprop": 1,
    "adam": 2,
    "adamax": 2,
    "lazy_adam": 2,
}
_LAZY_CELLS = 2**16
_COMMON_OPTIONS = {"name", "learning_rate", "weight_decay", "ema_momentum"}
# What each fused form honours. Any other option must be off.
_FUSED_OPTIONS = {
    keras.optimizers.SGD: {"momentum", "nesterov"},
    keras.optimizers.RMSprop: {"rho", "epsilon"},
    keras.optimizers.Adam: {"beta_1", "beta_2", "epsilon"},
    LazyAdam: {"beta_1", "beta_2", "epsilon"},
    keras.optimizers.AdamW: {"beta_1", "beta_2", "epsilon"},
    keras.optimizers.Adamax: {"beta_1", "beta_2", "epsilon"},
}


@dataclass
class OptimizerState:
    """An optimizer's settings and its state. `slots` is in the order of Keras's variables."""

    rule: str
    learning_rate: float
    weight_decay: float = 0.0
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7
    cosine_steps: int = 0
    step: int = 0
    slots: list[Array] = field(default_factory=list)

    @classmethod
    def named(cls, name: str, momentum: float = 0.0, **settings: Any) -> Self | None:
        """The optimizer that Keras calls `name`, or None if it has no fused form."""
        if name == "sgd":
            return cls("momentum" if momentum else "sgd", beta_1=momentum, **settings)
        if name == "rmsprop":
            return cls(name, **{"beta_2": 0.9, **settings})
        rule = {"adamw": "adam", "lazyadam": "lazy_adam"}.get(name, name)
        return cls(rule, **settings) if rule in ("adam", "adamax", "lazy_adam") else None

    @classmethod
    def from_keras(cls, optimizer: keras.Optimizer) -> Self | None:
        """Its settings. The slots stay with Keras."""
        if (
            type(optimizer) not in _FUSED_OPTIONS
            or not isinstance(optimizer.learning_rate, keras.Variable)
            # Keras offers no public way to ask which weights are exempt from decay.
            or hasattr(optimizer, "_exclude_from_weight_decay")
        ):
            return None
        name, config = type(optimizer).__name__, optimizer.get_config()
        others = config.keys() - _COMMON_OPTIONS - _FUSED_OPTIONS[type(optimizer)]
        if any(config[option] for option in others):
            return None
        config["beta_2"] = config.get("rho", config.get("beta_2"))
        known = ("momentum", "learning_rate", "weight_decay", "beta_1", "beta_2", "epsilon")
        settings = {key: config[key] for key in known if config.get(key) is not None}
        state = cls.named(name.lower(), **settings)
        if state is not None:
            if state.rule == "momentum" and config["nesterov"]:
                state.rule = "nesterov"
            state.step = int(optimizer.iterations)
        return state

    def suits(self, x: Matrix) -> bool:
        """The fused lazy Adam finds the rows that a batch touches from its sparse indices."""
        return self.rule != "lazy_adam" or bool(sparse.issparse(x))

    def store_in(self, model: keras.Model) -> None:
        """Hand the state to the model's optimizer, so that Keras could carry on from here."""
        slots = [slot for group in slots_of(model, self.rule) or [] for slot in group]
        model.optimizer.iterations.assign(self.step)
        for slot, value in zip(slots, self.slots, strict=False):
            slot.assign(value)

    def advance(self, count: int) -> Array:
        """For each of the next steps: the rate, what decay leaves of a weight, and Adam's powers."""
        steps = np.arange(self.step, self.step + count)
        self.step += count
        rates = np.full(count, self.learning_rate)
        if self.cosine_steps:
            rates *= (1 + np.cos(np.pi * np.minimum(steps / self.cosine_steps, 1))) / 2
        powers = [np.float32(beta) ** (steps + 1.0) for beta in (self.beta_1, self.beta_2)]
        return np.column_stack([rates, 1 - rates * self.weight_decay, *powers]).astype(np.float32)


def slots_of(model: keras.Model, rule: str) -> list[list[keras.Variable]] | None:
    """For each trainable weight. None if the optimizer was built for other weights."""
    optimizer, weights, count = model.optimizer, model.trainable_variables, SLOTS[rule]
    if not optimizer.built:
        optimizer.build(weights)
    if list(map(id, optimizer._trainable_variables)) != list(map(id, weights)):
        return None
    slots = optimizer.variables[len(optimizer.variables) - count * len(weights) :]
    return [slots[at * count : (at + 1) * count] for at in range(len(weights))]


@contextmanager
def fused_updates(model: keras.Model) -> Iterator[None]:
    """While Keras's own training step is traced, its optimizer writes fused operations where it can."""
    optimizer, keras_update = model.optimizer, model.optimizer.update_step
    state = OptimizerState.from_keras(optimizer)
    slots = state and state.rule not in ("rmsprop", "lazy_adam") and slots_of(model, state.rule)
    if not (state and slots):
        yield
        return
    handles = {
        id(weight.handle): [slot.handle for slot in group]
        for weight, group in zip(model.trainable_variables, slots, strict=True)
    }
    now: dict[str, Any] = {}

    def update(gradient: Any, weight: Any, rate: Any) -> None:
        group = handles[id(weight.handle)]
        if isinstance(gradient, tf.IndexedSlices):
            if state.rule != "adam" or not state.beta_1 * state.beta_2:
                keras_update(gradient, weight, rate)
                return
            gradient = _add_to_moments(group, gradient, state, weight.shape)
        # A step may be traced twice, and a tensor belongs to one trace.
        if not now or now["rate"].graph is not tf.compat.v1.get_default_graph():
            step = tf.cast(optimizer.iterations + 1, tf.float32)
            now.update(
                rate=tf.convert_to_tensor(rate),
                power_1=state.beta_1**step,
                power_2=state.beta_2**step,
            )
            now.update(beta_1=state.beta_1, beta_2=state.beta_2, epsilon=state.epsilon)
        apply_update(state.rule, [weight.handle, *group], gradient, now)

    vars(optimizer)["update_step"] = update
    try:
        yield
    finally:
        del vars(optimizer)["update_step"]


def _add_to_moments(
    moments: Sequence[tf.Tensor], gradient: tf.IndexedSlices, state: OptimizerState, shape: Any
) -> tf.Tensor:
    """Adds an embedding's gradient to Adam's moments ahead of their decay, and leaves a gradient of 0.

    Like Keras, it squares each use of a row by itself.
    """
    terms = (gradient.values, state.beta_1), (tf.square(gradient.values), state.beta_2)
    for moment, (values, beta) in zip(moments, terms, strict=True):
        tf.raw_ops.ResourceScatterAdd(
            resource=moment, indices=gradient.indices, updates=values * (1 / beta - 1)
        )
    return tf.zeros(shape)


def read(handle: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def read_rows(handle: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ResourceGather(resource=handle, indices=rows, dtype=tf.float32)


def write(handle: tf.Tensor, value: tf.Tensor) -> None:
    tf.raw_ops.AssignVariableOp(resource=handle, value=value)


@dataclass(frozen=True)
class Touched:
    """The rows of the first kernel that a batch uses. An empty batch names one all the same."""

    rows: tf.Tensor
    count: tf.Tensor


def apply_lazy_adam(
    group: Sequence[tf.Tensor],
    touched: Touched,
    gradient: tf.Tensor,
    now: dict[str, tf.Tensor],
    decays: bool,
) -> None:
    """One step of Adam on some rows of a weight. `group` has the weight, its moments, and scratch space for each.

    TensorFlow has no sparse Adam, and its other sparse updates are slow. So the rows are copied out
    and back, in pieces that stay in the processor's cache.
    """
    whole, scratch = group[:3], group[3:]
    size = tf.maximum(_LAZY_CELLS // tf.shape(gradient)[1], 1)

    def update_piece(start: tf.Tensor) -> list[tf.Tensor]:
        rows = touched.rows[start : start + size]
        values = [read_rows(handle, rows) for handle in whole]
        values[0] = values[0] * now["kept"] if decays else values[0]
        for handle, value in zip(scratch, values, strict=True):
            write(handle, value)
        apply_update("adam", scratch, gradient[start : start + size], now)
        for handle, piece in zip(whole, scratch, strict=True):
            tf.raw_ops.ResourceScatterUpdate(resource=handle, indices=rows, updates=read(piece))
        return [start + size]

    tf.while_loop(lambda start: start < touched.count, update_piece, [0])


def apply_update(
    rule: str, group: Sequence[tf.Tensor], gradient: tf.Tensor, now: Mapping[str, Any]
) -> None:
    """One step of `rule` on the handles of a weight and its slots. `now` has the rate, betas and their powers."""
    weight, *handles = group
    common = {"var": weight, "lr": now["rate"], "grad": gradient}
    if rule == "sgd":
        tf.raw_ops.ResourceApplyGradientDescent(var=weight, alpha=now["rate"], delta=gradient)
    elif rule in ("momentum", "nesterov"):
        tf.raw_ops.ResourceApplyKerasMomentum(
            **common, accum=handles[0], momentum=now["beta_1"], use_nesterov=rule == "nesterov"
        )
    elif rule == "rmsprop":
        # With no momentum the second slot is only scratch space.
        tf.raw_ops.ResourceApplyRMSProp(
            **common,
            ms=handles[0],
            mom=handles[1],
            rho=now["beta_2"],
            momentum=0.0,
            epsilon=now["epsilon"],
        )
    else:
        common |= {
            "m": handles[0], "v": handles[1], "beta1": now["beta_1"], "beta2": now["beta_2"],
            "beta1_power": now["power_1"], "epsilon": now["epsilon"],
        }  # fmt: skip
        if rule != "adamax":
            tf.raw_ops.ResourceApplyAdam(**common, beta2_power=now["power_2"])
        else:
            tf.raw_ops.ResourceApplyAdaMax(**common)
