"""What a metric scores."""

from dataclasses import dataclass, replace

import numpy as np

from bakeoff.arrays import Array, weights_of

# Models compute in single precision; a target's mean is added back in double precision.
_SINGLE_ROUND_OFF, _DOUBLE_ROUND_OFF = 1e-6, 1e-14


def decide(task: str, outputs: Array, threshold: float = 0.5) -> Array:
    """Class numbers, labels or values from a model's outputs."""
    if task == "binary":
        return (outputs[:, 1] > threshold).astype(np.int32)
    if task == "multilabel":
        return (outputs > 0.5).astype(np.int32)
    return np.asarray(outputs.argmax(axis=1)) if task == "multiclass" else outputs


@dataclass(frozen=True)
class Predictions:
    """A model's outputs for some rows, beside the truth."""

    task: str
    truth: Array
    outputs: Array
    weight: Array | None = None
    threshold: float = 0.5

    @property
    def predicted(self) -> Array:
        return decide(self.task, self.outputs, self.threshold)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weight is None else self.weight

    def agrees_with(self, other: "Predictions") -> bool:
        """Whether the two differ by round-off at most, whatever the target's unit and origin."""
        if self.task == "regression":
            offsets = np.abs(self.outputs - np.median(self.outputs, axis=0))
            allowed = _SINGLE_ROUND_OFF * (offsets + np.median(offsets, axis=0))
            allowed += _DOUBLE_ROUND_OFF * np.abs(self.outputs)
        elif np.array_equal(self.predicted, other.predicted):
            allowed = _SINGLE_ROUND_OFF * self.outputs + _DOUBLE_ROUND_OFF
        else:
            return False
        return bool((np.abs(self.outputs - other.outputs) <= allowed).all())

    def take(self, rows: Array) -> "Predictions":
        weight = weights_of(self.weight, rows)
        return replace(self, truth=self.truth[rows], outputs=self.outputs[rows], weight=weight)
