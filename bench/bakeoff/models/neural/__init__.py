"""Everything that needs TensorFlow. Nothing outside this package imports it."""

from bakeoff.quiet import loading_quietly

with loading_quietly():
    import tensorflow  # noqa: F401
