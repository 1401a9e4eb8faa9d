"""Keras's global settings, which a user's environment, keras.json or code may have changed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras

# The policy comes first, since Keras derives an unset one from floatx.
_DEFAULTS = {
    "dtype_policy": keras.DTypePolicy("float32"),
    "floatx": "float32",
    "epsilon": 1e-7,
    "image_data_format": "channels_last",
    "max_epochs": None,
    "max_steps_per_epoch": None,
}


def _current() -> dict[str, Any]:
    return {name: getattr(keras.config, name)() for name in _DEFAULTS}


def _apply(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        getattr(keras.config, f"set_{name}")(value)


def on_tensorflow() -> bool:
    return bool(keras.config.backend() == "tensorflow")


def has_default_settings() -> bool:
    """Whether Keras is set up as the compiled loop assumes."""
    return on_tensorflow() and _current() == _DEFAULTS


@contextmanager
def default_settings() -> Iterator[None]:
    """For a run's models. It also undoes what a model function sets, before the next trial."""
    before = _current()
    _apply(_DEFAULTS)
    try:
        yield
    finally:
        _apply(before)
