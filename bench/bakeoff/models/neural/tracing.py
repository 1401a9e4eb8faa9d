"""Traces a function for TensorFlow's single-threaded executor, where that can run it.

The default executor spends longer scheduling a small operation than running it. But the
single-threaded one waits for ever on an operation that hands work to another thread, such as `If`.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_SINGLE_THREADED, _DEFAULT = "SINGLE_THREADED_EXECUTOR", ""
# Of the operations that have state or call a function, these finish on the calling thread.
_SYNCHRONOUS = (
    "While", "StatelessWhile", "ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp",
    "AssignSubVariableOp", "VariableShape", "ResourceApply", "ResourceGather", "ResourceScatter",
    "Random", "Assert",
)  # fmt: skip


def trace(function: Callable[..., Any], *specs: Any, autograph: bool = False) -> Callable[..., Any]:
    def trace_for(executor: str) -> Any:
        # The executor decides how loops and branches are written into the graph.
        with tf.experimental.function_executor_type(executor):
            return tf.function(function, autograph=autograph).get_concrete_function(*specs)

    executor, traced = _SINGLE_THREADED, trace_for(_SINGLE_THREADED)
    if not _is_synchronous(traced.graph):
        executor, traced = _DEFAULT, trace_for(_DEFAULT)

    def call(*arguments: Any) -> Any:
        with tf.experimental.function_executor_type(executor):
            return traced(*arguments)

    return call


def _is_synchronous(graph: tf.Graph) -> bool:
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    for name in {node.op for body in bodies for node in body}:
        operation = graph.op_def_for_type(name)
        calls = any("func" in attribute.type for attribute in operation.attr)
        if (operation.is_stateful or calls) and not name.startswith(_SYNCHRONOUS):
            return False
    return True
