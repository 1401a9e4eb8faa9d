"""Traces a function for TensorFlow's single-threaded executor, where that can run it.

The default executor spends longer scheduling a small operation than running it. But the
single-threaded one waits for ever on an operation that hands work to another thread, such as `If`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from bakeoff.models.neural.threads import LIMIT, UNLIMITED, with_thread_limit

HANDLE = tf.TensorSpec([], tf.resource)
_SINGLE_THREADED, _DEFAULT = "SINGLE_THREADED_EXECUTOR", ""
# Of the operations that have state or call a function, these finish on the calling thread.
_SYNCHRONOUS = (
    "While", "StatelessWhile", "ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp",
    "AssignSubVariableOp", "VariableShape", "ResourceApply", "ResourceGather",
    "ResourceScatter", "Random", "Assert",
)  # fmt: skip


class Trace:
    """Takes tensors only, since TensorFlow's checks of arguments cost as much as a short epoch."""

    def __init__(self, function: Callable[..., Any], *specs: Any, loops: bool = False) -> None:
        """A function that `loops` over batches is worth the cost of a limit on its threads."""
        for self._executor in (_SINGLE_THREADED, _DEFAULT):
            self._is_limited = loops and self._executor == _SINGLE_THREADED
            body = with_thread_limit(function) if self._is_limited else function
            limit = [tf.TensorSpec([], tf.int32)] * self._is_limited
            # The executor decides how loops and branches are written into the graph.
            with tf.experimental.function_executor_type(self._executor):
                traced = tf.function(body, autograph=False).get_concrete_function(*limit, *specs)
            stateful = _stateful_operations(traced.graph)
            if all(name.startswith(_SYNCHRONOUS) for name in stateful):
                break
        self.is_self_contained = all(
            name.startswith(
                ("If", "StatelessIf", "PartitionedCall", "StatefulPartitionedCall", *_SYNCHRONOUS)
            )
            and not name.startswith("Random")
            for name in stateful
        )
        """False if it holds a random seed or calls Python code."""
        self.captures = list(traced.captured_inputs)
        """The variables' handles and the constants that the function found outside its arguments."""
        self._function = traced.inference_fn
        self._results = tf.nest.map_structure(lambda _: 0, traced.structured_outputs)
        _release_captures(self._function)

    def __call__(
        self, *arguments: Any, threads: int = UNLIMITED, captures: Sequence[Any] | None = None
    ) -> Any:
        limit = [tf.constant(threads)] if self._is_limited else []
        tensors = (
            *limit,
            *tf.nest.flatten(arguments),
            *(self.captures if captures is None else captures),
        )
        with tf.experimental.function_executor_type(self._executor):
            return tf.nest.pack_sequence_as(self._results, self._function.call_flat(*tensors))


def _release_captures(function: Any) -> None:
    """Otherwise a trace would keep the weights of the model that it was made from."""
    # `clear` would leave them in a cache.
    function.graph._function_captures = type(function.graph.function_captures)()
    for child in function.children:
        _release_captures(child)


def _stateful_operations(graph: tf.Graph) -> set[str]:
    """Those that have state or call a function."""
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    operations = map(
        graph.op_def_for_type,
        {node.op for body in bodies for node in body if not node.name.startswith(LIMIT)},
    )
    return {
        operation.name
        for operation in operations
        if operation.is_stateful or any("func" in attribute.type for attribute in operation.attr)
    }
