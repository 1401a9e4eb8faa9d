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
