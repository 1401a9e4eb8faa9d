"""The linear baseline: logistic regression or a calibrated SVM for classes, ridge or a GLM for numbers."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from bakeoff.arrays import Array, Matrix, weights_of
from bakeoff.models.family import (
    WEIGHTINGS,
    DataSummary,
    FitResult,
    Params,
    Positive,
    Preprocessing,
    TrainingData,
)
from bakeoff.models.outputs import from_margins
from bakeoff.models.portfolios import RecordedFamily
from bakeoff.study import Range

_CERTAIN = 20.0


class LinearSettings(Preprocessing):
    C: Positive = 1.0
    loss: Literal["logistic", "hinge"] = "logistic"


class Linear(RecordedFamily):
    """The model is one array: a row of coefficients for each input, then the intercepts."""

    Settings = LinearSettings
    suffix = ".npy"
    takes_weights = True
    max_trials = 40

    def space(self, data: DataSummary) -> Params:
        space: Params = {"C": Range(low=1e-3, high=1e3 if not data.has_text else 1e2, log=True)}
        if data.task != "regression":
            space["loss"] = ["logistic", "hinge"]
        if data.numbers:
            space["scaling"] = ["standard", "robust"]
        return space | ({"weighting": WEIGHTINGS} if data.has_text else {})

    def configurations(self, data: DataSummary) -> dict[str, Params]:
        if data.is_sparse and data.has_text:
            return {
                "words": {"C": 0.5, "loss": "hinge", "weighting": "tfidf", "scaling": "robust"},
                "words, strong": {"C": 0.2},
                "words, weak": {"C": 1.2},
                "words, logistic": {"C": 15.0, "loss": "logistic"},
            }
        return {
            "plain": {"C": 1.0, "loss": "logistic", "scaling": "standard", "weighting": "tfidf"},
            "strong": {"C": 0.1, "scaling": "robust"},
            "weak": {"C": 30.0},
            "hinge": {"C": 0.1, "loss": "hinge"},
        }

    def warm_up(self) -> None:
        import sklearn.linear_model
        import sklearn.svm  # noqa: F401

    def fit(self, params: Params, data: TrainingData) -> FitResult:
        if data.task == "regression":
            fitted = _regressor(params["C"], data).fit(
                data.X.astype(np.float64), data.y, data.weight
            )
            return FitResult(_stacked(fitted), log_link=data.loss in ("poisson", "gamma"))
        labels = data.y.T if data.task == "multilabel" else [data.y]
        return FitResult(np.hstack([_classifier(params, data, y) for y in labels]))

    def predict(self, model: Array, X: Matrix, task: str) -> Array:
        return from_margins(_scores(model, X), task)

    def save(self, model: Array, path: Path) -> None:
        np.save(path, model, allow_pickle=False)

    def load(self, path: Path) -> Any:
        return np.load(path)


def _stacked(estimator: Any) -> Array:
    return np.vstack([np.atleast_2d(estimator.coef_).T, np.atleast_1d(estimator.intercept_)])


def _scores(model: Array, x: Matrix) -> Array:
    return np.asarray(x @ model[:-1] + model[-1])


def _regressor(C: float, data: TrainingData) -> Any:
    from sklearn import linear_model, svm

    if data.loss == "squared_error":
        # The iterative solver for sparse input otherwise stops too soon.
        return linear_model.Ridge(alpha=1 / C, tol=1e-6, random_state=data.seed)
    if data.loss == "absolute_error":
        return svm.LinearSVR(C=C, tol=1e-2, random_state=data.seed)
    kind = linear_model.PoissonRegressor if data.loss == "poisson" else linear_model.GammaRegressor
    return kind(alpha=1 / (C * len(data.y)), max_iter=300)


def _classifier(params: Params, data: TrainingData, y: Array) -> Array:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    def fit(rows: Any) -> Array:
        if y[rows].min() == y[rows].max():
            intercept = _CERTAIN if y[rows][0] else -_CERTAIN
            return np.append(np.zeros(data.X.shape[1]), intercept)[:, None]
        x, weight = data.X[rows], weights_of(data.weight, rows)
        if params["loss"] == "logistic":
            return _stacked(LogisticRegression(C=params["C"], max_iter=200).fit(x, y[rows], weight))
        svm = LinearSVC(
            C=params["C"], dual=sparse.issparse(x), tol=1e-2, max_iter=200, random_state=data.seed
        )
        return _stacked(svm.fit(x, y[rows], weight))

    model = fit(slice(None))
    if params["loss"] == "logistic":
        return model
    held = data.stopping if data.stopping.any() else ~data.stopping
    scores = _scores(fit(~held) if data.stopping.any() else model, data.X[held])
    return model * _temperature(scores, y[held])


def _temperature(scores: Array, y: Array) -> float:
    """The factor that best turns margins into probabilities. It changes no predicted class."""
    from scipy.optimize import minimize_scalar

    scores = np.column_stack([np.zeros(len(y)), scores]) if scores.shape[1] == 1 else scores
    # Platt's remedy for rows that separate perfectly: one imagined mistake.
    doubt = 1 / (len(y) + 2)

    def loss(factor: float) -> float:
        logs = log_softmax(scores * np.exp(factor), axis=1)
        return float(-(1 - doubt) * logs[np.arange(len(y)), y].mean() - doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 5), options={"xatol": 1e-2}).x))
