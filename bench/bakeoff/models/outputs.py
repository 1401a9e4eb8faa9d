"""Turns what a model gives into a probability for each class or label, or a value for each target."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from bakeoff.arrays import Array, Matrix


def two_columns(positive: Array) -> Array:
    return np.column_stack([1 - positive, positive])


def from_margins(scores: Array, task: str) -> Array:
    """From a column of scores for each class, label or target. Two classes may have one."""
    if task == "binary" and scores.size == len(scores):
        return two_columns(expit(scores.ravel()))
    if task in ("binary", "multiclass"):
        return np.asarray(softmax(scores, axis=1))
    return np.asarray(expit(scores)) if task == "multilabel" else scores


def estimator_outputs(model: Any, X: Matrix, task: str) -> Array:
    """Of anything with scikit-learn's methods."""
    if task != "regression" and hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        if not isinstance(probabilities, list):
            return np.asarray(probabilities)
        labels = zip(probabilities, model.classes_, strict=True)
        return np.column_stack([label @ (classes == 1) for label, classes in labels])
    if task != "regression" and hasattr(model, "decision_function"):
        # Uncalibrated, but in the right order, which is all that accuracy and AUC need.
        return from_margins(np.asarray(model.decision_function(X)), task)
    predicted = np.asarray(model.predict(X))
    if task in ("binary", "multiclass"):
        return np.asarray(np.eye(len(model.classes_))[predicted.ravel().astype(int)])
    return predicted


def as_probabilities(outputs: Array, one_for_two: bool) -> Array:
    """A row for each row that sums to 1, whatever the last activation was."""
    outputs = outputs.astype(np.float64)
    if one_for_two:
        return np.column_stack([1 - outputs, outputs]).clip(0, 1)
    # Shifting, unlike clipping, keeps the order of negative outputs.
    outputs = outputs - np.minimum(outputs.min(axis=1, keepdims=True), 0) + 1e-30
    return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))


def from_network(values: Array, task: str, from_logits: bool = False) -> Array:
    """From the values of a network's last layer."""
    if from_logits:
        values = values.astype(np.promote_types(values.dtype, np.float32))
        one_each = task == "multilabel" or values.shape[1] == 1
        values = expit(values) if one_each else softmax(values, axis=1)
    if task in ("binary", "multiclass"):
        return as_probabilities(values, values.shape[1] == 1)
    return values.clip(0, 1) if task == "multilabel" else values
