"""The epochs of a fit: shuffling, validation, callbacks, early stopping and the deadline."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import keras
import numpy as np
from scipy import sparse

from bakeoff.arrays import Array
from bakeoff.models.family import is_past
from bakeoff.models.neural.batches import Rows

Logs = dict[str, Any]
"""Numbers, and arrays from metrics that have a value for each class."""
# Enough to hide the cost of a call, and little enough to answer a deadline or Ctrl-C soon.
_WORK_A_CALL = 1e8
_ROWS_A_CALL = 32_768
_STEPS_A_CALL = (4, 1_024)


class Trainer(Protocol):
    """Any Keras model that it trains has the current weights and optimizer state after every call."""

    size: int
    """How many weights it trains."""

    def train(self, orders: Array, batch_size: int) -> list[Logs]:
        """Train one pass for each row of `orders`, taking the rows in that order."""

    def validate(self) -> Logs: ...

    def get_weights(self) -> list[Array]: ...

    def finish(self, best_weights: list[Array] | None) -> None:
        """Leave these weights, or else the latest, in the model that was being trained."""


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch_size: int
    shuffle: bool = True
    validation: Rows | None = None
    patience: int | None = None
    deadline: float | None = None
    verbose: bool = False
    validation_batch_size: int | None = None
    initial_epoch: int = 0
    callbacks: keras.callbacks.CallbackList | None = None


@dataclass
class Training:
    history: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    best_epoch: int = 0
    cut_short: bool = False


def as_logs(results: dict[str, Any]) -> Logs:
    arrays = {name: np.asarray(value) for name, value in sorted(results.items())}
    return {name: array if array.ndim else float(array) for name, array in arrays.items()}


def run_epochs(
    start: Callable[[], Trainer], data: Rows, plan: Plan, rng: np.random.Generator
) -> Training:
    """As in Keras, the trainer is made after the first callbacks, which may still change the model."""
    training, best_loss, best_weights, done = Training(), math.inf, None, 0
    rows, hooks, trainer, logs = (
        len(data),
        plan.callbacks or keras.callbacks.Callback(),
        None,
        Logs(),
    )
    hooks.on_train_begin()
    while done < plan.epochs:
        hooks.on_epoch_begin(plan.initial_epoch + done)
        trainer = trainer or start()
        steps = _steps_a_call(trainer, data, plan.batch_size)
        stride = (
            1
            if plan.validation or plan.callbacks
            else max(1, steps // math.ceil(rows / plan.batch_size))
        )
        orders = np.tile(np.arange(rows), (min(stride, plan.epochs - done), 1))
        orders = rng.permuted(orders, axis=1) if plan.shuffle else orders
        epochs, complete = _train_in_pieces(trainer, orders, plan, steps)
        if plan.validation:
            hooks.on_test_begin()
            hooks.on_test_end(scores := trainer.validate())
            epochs[-1] |= {f"val_{name}": value for name, value in scores.items()}
        for logs in epochs:
            done += 1
            for name, value in logs.items():
                training.history[name].append(value)
            if plan.verbose:
                figures = " - ".join(
                    f"{name}: {np.mean(value):.4f}" for name, value in logs.items()
                )
                print(f"Epoch {done}/{plan.epochs} - {figures}")
        hooks.on_epoch_end(plan.initial_epoch + done - 1, logs)
        if plan.patience is None:
            training.best_epoch = done
        elif logs["val_loss"] < best_loss:
            best_loss, best_weights, training.best_epoch = (
                logs["val_loss"],
                trainer.get_weights(),
                done,
            )
        elif done - training.best_epoch >= plan.patience:
            break
        if hooks.model.stop_training if plan.callbacks else not math.isfinite(logs["loss"]):
            break
        training.cut_short = not complete or (done < plan.epochs and is_past(plan.deadline))
        if training.cut_short:
            break
    if trainer:
        trainer.finish(best_weights)
    hooks.on_train_end(logs)
    return training


def _steps_a_call(trainer: Trainer, data: Rows, batch_size: int) -> int:
    """From sizes and not from the clock, so that a seeded fit is repeatable."""
    # A step passes over every weight, and with dense rows again for about every 16 of them.
    work = trainer.size * (1 if sparse.issparse(data.x) else 1 + batch_size / 16)
    fewest, most = _STEPS_A_CALL
    return int(max(fewest, min(_WORK_A_CALL / max(work, 1), _ROWS_A_CALL / batch_size, most)))


def _train_in_pieces(
    trainer: Trainer, orders: Array, plan: Plan, steps: int
) -> tuple[list[Logs], bool]:
    """The logs of each epoch, and whether all rows were seen. A deadline can end a long epoch."""
    rows, length = orders.shape[1], steps * plan.batch_size
    if plan.deadline is None or rows <= length:
        return trainer.train(orders, plan.batch_size), True
    pieces, sizes = [], []
    for start in range(0, rows, length):
        pieces += trainer.train(orders[:, start : start + length], plan.batch_size)
        sizes.append(min(length, rows - start))
        if is_past(plan.deadline):
            break
    means = {
        name: np.average([piece[name] for piece in pieces], axis=0, weights=sizes)
        for name in pieces[0]
    }
    return [as_logs(means)], sum(sizes) == rows
