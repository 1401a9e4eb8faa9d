"""Keeps the small operations of one traced function on one thread, without changing the process's settings.

TensorFlow splits even a small product among its threads, and waking them takes longer than the product.
Its limit for one thread exists only in C++, so without that symbol this does nothing.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import tensorflow as tf

_SETTER = "_ZN10tensorflow26SetPerThreadMaxParallelismEi"
LIMIT = "thread_limit"
UNLIMITED = 1_000_000
"""TensorFlow's own default."""
_SMALL_WEIGHTS, _SMALL_PRODUCTS = 400_000, 10_000_000


def threads_for(weights: int, products: float) -> int:
    """For a step that updates so many weights, and whose forward pass has so many multiplications."""
    return 1 if weights < _SMALL_WEIGHTS and products < _SMALL_PRODUCTS else UNLIMITED


@cache
def _setter() -> Callable[[int], Any] | None:
    libraries = Path(tf.sysconfig.get_lib()).glob("libtensorflow_framework.*")
    return next((getattr(ctypes.CDLL(str(path)), _SETTER, None) for path in libraries), None)


def _limit(threads: Any) -> Any:
    if setter := _setter():
        setter(int(threads))
    return threads


def with_thread_limit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a first argument, the most threads for an operation. Only for the single-threaded executor."""

    def limited(threads: tf.Tensor, *arguments: Any) -> Any:
        with tf.control_dependencies([tf.numpy_function(_limit, [threads], tf.int32, name=LIMIT)]):
            results = function(*arguments)
        with tf.control_dependencies(tf.nest.flatten(results)):
            tf.numpy_function(_limit, [UNLIMITED], tf.int32, name=LIMIT)
        return results

    return limited
