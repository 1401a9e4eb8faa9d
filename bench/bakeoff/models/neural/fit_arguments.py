"""What the arguments of `fit` mean: as a plan for the compiled loop, or as a call of Keras's own `fit`."""

from typing import Any

import keras
import numpy as np
from scikeras.utils.random_state import tensorflow_random_state

from bakeoff.models.family import is_past
from bakeoff.models.neural.batches import Rows
from bakeoff.models.neural.fallback import LOOP_ARGUMENTS
from bakeoff.models.neural.loop import Plan, Training


def plan_of(
    rows: Rows, epochs: int, arguments: dict[str, Any], rng: np.random.Generator
) -> tuple[Rows, Plan]:
    """The rows to train on, less any set aside for validation, and how to go through them."""
    validation, stops = None, bool(arguments.get("early_stopping"))
    if arguments.get("validation_data") is not None:
        x, y, *weight = arguments["validation_data"]
        validation = Rows(x, y, *(None if part is None else np.asarray(part) for part in weight))
    elif arguments.get("validation_split"):
        cut = int(len(rows) * (1 - arguments["validation_split"]))
        if not 0 < cut < len(rows):
            raise ValueError(f"validation_split leaves one side of {len(rows)} rows empty")
        rows, validation = rows.take(np.arange(cut)), rows.take(np.arange(cut, len(rows)))
    elif stops:
        order = rng.permutation(len(rows))
        count = round(len(rows) * arguments.get("validation_fraction", 0.1))
        if 0 < count < len(rows):
            rows, validation = rows.take(np.sort(order[count:])), rows.take(order[:count])
    size = arguments.get("batch_size")
    size = 32 if size is None else len(rows) if size == -1 else size
    if size < 1:
        raise ValueError(f"batch_size must be at least 1, or -1 for all rows; got {size}")
    validation_size = arguments.get("validation_batch_size")
    return rows, Plan(
        epochs=epochs,
        batch_size=size,
        shuffle=arguments.get("shuffle", True),
        validation=validation,
        patience=arguments.get("patience", 10) if stops and validation else None,
        deadline=arguments.get("deadline"),
        verbose=bool(arguments.get("verbose")),
        validation_batch_size=len(validation or rows) if validation_size == -1 else validation_size,
    )


def fit_through_keras(
    model: keras.Model,
    rows: Rows,
    epochs: int,
    initial_epoch: int,
    arguments: dict[str, Any],
    rng: np.random.Generator,
) -> Training:
    callbacks = arguments["callbacks"]
    stopper, clock = None, _Deadline(arguments.get("deadline"))
    if arguments.get("early_stopping"):
        if arguments.get("validation_data") is None:
            rows, plan = plan_of(rows, epochs, arguments, rng)
            if held := plan.validation:
                arguments["validation_data"] = held.x, held.y, held.weight
        if arguments.get("validation_data") is not None:
            arguments["validation_split"] = 0
            stopper = keras.callbacks.EarlyStopping(
                patience=arguments.get("patience", 10), restore_best_weights=True
            )
    options = {
        key: len(rows) if key.endswith("batch_size") and value == -1 else value
        for key, value in arguments.items()
        if key not in LOOP_ARGUMENTS and not key.startswith("callbacks")
    }
    options |= {"epochs": initial_epoch + epochs, "initial_epoch": initial_epoch}
    callbacks += [stopper] * (stopper is not None) + [clock] * (clock.deadline is not None)
    with tensorflow_random_state(int(rng.integers(2**31 - 1))):
        fitted = model.fit(
            rows.x, rows.y, sample_weight=rows.weight, callbacks=callbacks, **options
        )
    best = stopper.best_epoch + 1 if stopper else len(fitted.epoch)
    return Training(fitted.history, best, clock.passed)


class _Deadline(keras.callbacks.Callback):
    def __init__(self, deadline: float | None) -> None:
        super().__init__()
        self.deadline, self.passed = deadline, False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if is_past(self.deadline) and epoch + 1 < self.params["epochs"]:
            self.model.stop_training = self.passed = True
