"""Lets Keras models of the same architecture share their traces, each with its own variables."""

import itertools
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager.context import context

from bakeoff.models.digest import Digest
from bakeoff.models.neural.tracing import Trace

MOST_TRACES, FITS_BETWEEN_CLEARINGS = 48, 25
# Keras's records of names, ids, earlier calls and fits. No trace depends on them.
_BOOKKEEPING = {
    "build", "quantize", "stop_training", "stop_evaluating", "stop_predicting",
    "train_function", "test_function", "predict_function", "_auto_config", "_build_shapes_dict",
    "_call_signature", "_called", "_compile_config", "_compiled_trainable_state",
    "_distribution_strategy", "_eval_epoch_iterator", "_exclude_from_weight_decay", "_inbound_nodes",
    "_initial_seed", "_loss_ids", "_losses", "_nodes", "_outbound_nodes", "_parent_path", "_path",
    "_tracker", "call_signature_parameters", "_trainable_variables_indices",
}  # fmt: skip
_NAMES = {"name", "output_name", "output_names"}
_KERAS_PARTS = (keras.Operation, keras.Metric, keras.Loss, keras.Optimizer)


class Architecture(Digest):
    """A hash of all that a trace of `owner` depends on: its attributes and code, not its variables' values.

    Configurations would not do, since a user's layer need not list its settings in one.
    """

    def __init__(self, owner: Any) -> None:
        self.handles: list[tf.Tensor] = []
        """Of the variables, in an order that equal architectures share."""
        super().__init__(owner)

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            is_stock = _is_from_keras(thing) and "<" not in thing.__qualname__
            return (thing.__module__, thing.__qualname__) if is_stock else super()._contents(thing)
        if isinstance(thing, keras.Variable | tf.Variable):
            self.handles.append(thing.handle)
            rules = getattr(thing, "regularizer", None), thing.constraint
            return len(self.handles), str(thing.shape), str(thing.dtype), thing.trainable, *rules
        if isinstance(thing, keras.KerasTensor):
            return len(self._seen), thing.shape, thing.dtype, thing.sparse
        if isinstance(thing, keras.Initializer):
            # Keras draws a seed for each, which only its first values depend on.
            return [
                type(thing),
                {key: value for key, value in vars(thing).items() if "seed" not in key},
            ]
        if isinstance(thing, set):
            return sorted(map(self._hash, thing))
        if isinstance(thing, Mapping):
            return [part for item in thing.items() for part in item]
        if isinstance(thing, _KERAS_PARTS) or (
            _is_from_keras(type(thing)) and not isinstance(thing, list)
        ):
            return [
                type(thing),
                *self._attributes(thing._asdict() if hasattr(thing, "_asdict") else vars(thing)),
            ]
        return thing if isinstance(thing, list) else super()._contents(thing)

    def _attributes(self, attributes: Mapping[str, Any]) -> list[Any]:
        parts: list[Any] = []
        for key, value in attributes.items():
            if key in _NAMES:
                # Keras numbers the names that it gives.
                parts += key, re.sub(r"_\d+", "", str(value))
            elif key == "_weight_decay_by_var_key":
                parts += key, *value.values()
            elif not (
                key in _BOOKKEEPING
                or key.startswith("_self_")
                or isinstance(value, keras.callbacks.History)
            ):
                parts += key, value
        return parts


def _is_from_keras(thing: Any) -> bool:
    return str(thing.__module__).startswith("keras.")


_traces: OrderedDict[Hashable, Trace] = OrderedDict()
"""The least recently used first. In their captures, a number stands for each variable."""
_lock = threading.Lock()


def shared_trace(
    architecture: Architecture,
    purpose: Hashable,
    function: Callable[..., Any],
    *specs: Any,
    loops: bool = False,
) -> Callable[..., Any]:
    """`function` may depend only on the architecture's owner, `purpose` and `specs`."""
    key, handles = (architecture.value, purpose, repr(specs)), architecture.handles
    with _lock:
        trace = _traces.pop(key, None)
    if trace is None:
        trace = Trace(function, *specs, loops=loops)
        numbers = {id(handle): number for number, handle in enumerate(handles)}
        has_other_state = any(
            capture.dtype == tf.resource and id(capture) not in numbers
            for capture in trace.captures
        )
        if architecture.doubt or has_other_state or not trace.is_self_contained:
            return trace
        trace.captures = [numbers.get(id(capture), capture) for capture in trace.captures]
    with _lock:
        _traces[key] = trace
        if len(_traces) > MOST_TRACES:
            _traces.popitem(last=False)
    own = [handles[capture] if isinstance(capture, int) else capture for capture in trace.captures]
    return partial(trace, captures=own)


_fits = itertools.count(1)


def forget_old_kernels() -> None:
    """TensorFlow caches a kernel for every variable that it ever made. Only setting a seed clears them."""
    if next(_fits) % FITS_BETWEEN_CLEARINGS == 0:
        context().clear_kernel_cache()
