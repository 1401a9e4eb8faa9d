"""Everything that needs TensorFlow. Nothing outside this package imports it."""

from bakeoff.migration import answer_to_old_names
from bakeoff.quiet import loading_quietly

answer_to_old_names()
with loading_quietly():
    import tensorflow  # noqa: F401
