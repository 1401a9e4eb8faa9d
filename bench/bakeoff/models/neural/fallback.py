"""Says why a fit needs Keras's own `fit`. An empty reason means that the compiled loop can do it."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from scipy import sparse

from bakeoff.models.neural.settings import has_default_settings

LOOP_ARGUMENTS = {"early_stopping", "patience", "validation_fraction", "deadline"}
"""Arguments of `fit` that Keras does not have."""
_KERAS_ARGUMENTS = {
    "batch_size", "epochs", "verbose", "shuffle", "validation_split", "validation_data",
    "validation_batch_size", "callbacks",
}  # fmt: skip
_OVERRIDABLE = (
    "fit", "evaluate", "predict", "train_step", "test_step", "predict_step", "make_train_function",
    "make_test_function", "make_predict_function",
)  # fmt: skip
_BATCH_HOOKS = [
    f"on_{stage}batch_{end}" for stage in ("", "train_", "test_") for end in ("begin", "end")
]
PREDICT_HOOKS = [f"on_predict_{end}" for end in ("begin", "end", "batch_begin", "batch_end")]


def are_plain(arrays: Any) -> bool:
    """Whether these are arrays that float32 can carry; a model may use large integers as keys."""
    return all(
        (isinstance(values, np.ndarray) or sparse.issparse(values))
        and (values.dtype.kind in "fb" or (values.dtype.kind in "iu" and abs(values).max() < 2**24))
        for values in keras.tree.flatten(arrays)
    )


def _are_plain_rows(x: Any, y: Any, weight: Any = None) -> bool:
    has_dense_targets = not any(map(sparse.issparse, keras.tree.flatten(y)))
    return (
        are_plain((x, y))
        and has_dense_targets
        and not isinstance(weight, dict)
        and np.ndim(weight) <= 1
    )


def own_hook(callbacks: Iterable[Any], hooks: list[str]) -> str:
    """The first of these hooks that a callback acts on, as Class.hook."""
    for callback in keras.tree.flatten(list(callbacks)):
        idle = [keras.callbacks.Callback]
        idle += [keras.callbacks.ModelCheckpoint] * (
            getattr(callback, "save_freq", None) == "epoch"
        )
        for hook in hooks:
            method = getattr(callback, hook)
            if not any(getattr(method, "__func__", None) is getattr(base, hook) for base in idle):
                return f"{type(callback).__name__}.{hook}"
    return ""


def why_fit_needs_keras(x: Any, y: Any, arguments: dict[str, Any]) -> str:
    known = LOOP_ARGUMENTS | _KERAS_ARGUMENTS
    unknown = sorted(key for key in arguments.keys() - known if not key.startswith("callbacks__"))
    validation = arguments.get("validation_data")
    if unknown:
        return f"fit was given {', '.join(unknown)}, which only Keras handles"
    if hook := own_hook(arguments["callbacks"], _BATCH_HOOKS):
        return f"the callback {hook} must run at every batch"
    if not isinstance(arguments.get("shuffle", True), bool):
        return "shuffle is neither True nor False"
    if not _are_plain_rows(x, y):
        return "the data is not arrays of numbers that float32 can hold"
    if validation is not None and not (
        isinstance(validation, tuple) and _are_plain_rows(*validation)
    ):
        return "validation_data is not arrays of numbers that float32 can hold"
    if not has_default_settings():
        return "Keras has another backend than TensorFlow, or a changed global setting"
    return ""


def why_model_needs_keras(model: keras.Model) -> str:
    for name in _OVERRIDABLE:
        if not getattr(getattr(model, name), "__module__", "").startswith("keras."):
            return f"the model has its own {name}"
    if not (inputs := getattr(model, "inputs", None)):
        return "the model has no keras.Input"
    for part in (model, *inputs, *model.weights):
        if part.dtype != "float32" and "int" not in part.dtype:
            return f"{part.name} is {part.dtype}, not float32"
    if any(tensor.shape[0] is not None for tensor in inputs):
        return "the model's input has a fixed batch size"
    optimizer = getattr(model, "optimizer", None)
    if getattr(getattr(optimizer, "inner_optimizer", optimizer), "use_ema", False):
        return "the optimizer has use_ema"
    return "the model has run_eagerly" * bool(model.run_eagerly)
