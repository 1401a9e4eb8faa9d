"""Loads TensorFlow and Keras without their log, and with a backend that is installed."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

_hiding = threading.Lock()


@contextmanager
def loading_quietly() -> Iterator[None]:
    """Around code that may be the first to import TensorFlow.

    On processors that suit oneDNN, its native code announces that before it reads any log level.
    Turning oneDNN off would end the notice too, but this process may hold the user's own networks.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Read once, when Keras loads. The user's choice stands, unless Keras could not load with it.
    backend = os.environ.get("KERAS_BACKEND")
    if not backend or not (backend in sys.modules or find_spec(backend)):
        os.environ["KERAS_BACKEND"] = "tensorflow"
    with ExitStack() as undo:
        # A second thread would keep the silenced stream, and put that back for good.
        if "tensorflow" not in sys.modules and _hiding.acquire(blocking=False):
            undo.callback(_hiding.release)
            kept, silence = os.dup(2), os.open(os.devnull, os.O_WRONLY)
            undo.callback(os.close, kept)
            undo.callback(os.dup2, kept, 2)
            os.dup2(silence, 2)
            os.close(silence)
        yield
