"""Tells whether a user's classifier gives logits or probabilities.

A loss can take logits through an option, a `partial`, a lambda or its own arithmetic, so this
tries the loss on a few made-up outputs instead of reading its settings.
"""

import keras
import numpy as np
from scipy.special import logsumexp

from bakeoff.arrays import Array, Matrix
from bakeoff.models.neural.general import call_model, model_input

SAMPLE_ROWS = 64


def are_probabilities(model: keras.Model, outputs: Array) -> bool:
    """A linear last layer can stay between 0 and 1 by chance."""
    last = model.layers[-1] if model.layers else None
    linear = getattr(last, "activation", None) is keras.activations.linear
    return not linear and bool(((outputs >= 0) & (outputs <= 1)).all())


def gives_logits(model: keras.Model, x: Matrix, y: Array, multilabel: bool) -> bool:
    """`x` and `y` are a few rows, encoded as the model was trained on them."""
    outputs = call_model(model, x).astype(np.float32)
    if are_probabilities(model, outputs):
        return False

    def loss(truth: Array, predicted: Array) -> float:
        tensors = map(keras.ops.convert_to_tensor, (truth, predicted))
        return float(model.compute_loss(model_input(x), *tensors))

    if multilabel or outputs.shape[1] == 1:
        # Only for a logit is a negative output a surer "no" than 0 is.
        no, yes = np.zeros_like(y), np.ones_like(y)
        zero, negative = np.zeros_like(outputs), np.full_like(outputs, -0.25)
        return (
            loss(no, negative) < loss(no, zero) and loss(yes, zero) < loss(yes, negative) < np.inf
        )
    if np.allclose(logsumexp(outputs, axis=1), 0, atol=1e-2):
        return True  # log-probabilities
    # Only for logits does adding a constant change nothing. All stay where no loss clips them.
    same = np.repeat(y[:1], len(y), axis=0)
    even = np.full_like(outputs, 0.05)
    uneven = even + np.linspace(0, 0.4, outputs.shape[1], dtype=np.float32) ** 2
    start = loss(same, uneven)
    return abs(loss(same, uneven + 0.5) - start) < 0.01 * abs(loss(same, even) - start)
