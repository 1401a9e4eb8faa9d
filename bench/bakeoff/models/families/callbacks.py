"""Keras's `callbacks` as a parameter of a user's own model."""

from pathlib import Path
from typing import Any

from bakeoff.models.user_code import UserCode, map_leaves


def _is_callbacks(key: str) -> bool:
    return key.rpartition("__")[2] == "callbacks"


def is_callback_choice(key: str, values: list[Any]) -> bool:
    """A list of callbacks is one value, so only a list of lists is a choice."""
    is_nested = bool(values) and all(isinstance(value, list | None) for value in values)
    return is_nested or not _is_callbacks(key)


def with_callbacks(key: str, value: Any, folder: Path) -> Any:
    """A study file names each callback as `module:name`."""
    if not _is_callbacks(key):
        return value
    return map_leaves(
        value, lambda leaf: UserCode.find(leaf, folder) if isinstance(leaf, str) else leaf
    )
