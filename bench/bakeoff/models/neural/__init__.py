"""Everything that needs TensorFlow. Nothing outside this package imports it."""

import os

# Both are read once, when the libraries load.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
