"""Keras's common optimizers, each as one fused TensorFlow operation a weight.

Keras spells an update as a dozen operations, and each is a pass over the weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from bakeoff.arrays import Array

SLOTS = {"sgd": 0, "momentum": 1, "nesterov": 1, "rmsprop": 1, "adam": 2, "adamax": 2}
_COMMON_OPTIONS = {"name", "learning_rate", "weight_decay", "ema_momentum"}
# What each fused form honours. Any other option must be off.
_FUSED_OPTIONS = {
    keras.optimizers.SGD: {"momentum", "nesterov"},
    keras.optimizers.RMSprop: {"rho", "epsilon"},
    keras.optimizers.Adam: {"beta_1", "beta_2", "epsilon"},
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
        rule = "adam" if name == "adamw" else name
        return cls(rule, **settings) if rule in ("adam", "adamax") else None

    @classmethod
    def from_keras(cls, optimizer: keras.Optimizer) -> Self | None:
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
            state.slots = [slot.numpy() for slot in _slots(optimizer)]
        return state

    def store_in(self, model: keras.Model) -> None:
        """Hand the state to the model's optimizer, so that Keras could carry on from here."""
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        model.optimizer.iterations.assign(self.step)
        for slot, value in zip(_slots(model.optimizer), self.slots, strict=False):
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


def _slots(optimizer: keras.Optimizer) -> list[keras.Variable]:
    return [variable for variable in optimizer.variables if variable.ndim]


def apply_update(
    rule: str,
    weight: tf.Variable,
    slots: Sequence[tf.Variable],
    gradient: tf.Tensor,
    now: Mapping[str, tf.Tensor],
) -> None:
    """One step of `rule` on one weight. `now` holds this step's rate, betas and their powers."""
    handles = [slot.handle for slot in slots]
    common = {"var": weight.handle, "lr": now["rate"], "grad": gradient}
    if rule == "sgd":
        tf.raw_ops.ResourceApplyGradientDescent(
            var=weight.handle, alpha=now["rate"], delta=gradient
        )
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
        if rule == "adam":
            tf.raw_ops.ResourceApplyAdam(**common, beta2_power=now["power_2"])
        else:
            tf.raw_ops.ResourceApplyAdaMax(**common)
