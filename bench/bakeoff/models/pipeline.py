"""A pipeline: a family's preprocessing plus its fitted model. Typed rows go in, predictions come out."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bakeoff.arrays import Array, Matrix, weights_of
from bakeoff.data.dataset import LabelledRows
from bakeoff.data.features import Features
from bakeoff.metrics.domains import Domain
from bakeoff.models.encoding import Encoder
from bakeoff.models.family import FitResult, ModelFamily, Params, Preprocessing, TrainingData
from bakeoff.models.outputs import two_columns
from bakeoff.models.user_code import UserCode

OWN_INPUTS = ("frame", "array")
"""Those that bypass the built-in encoder."""
_LARGEST_LOG = 70.0
Encoding = tuple[str, int, str]
"""How rows become a model's input: the scaling or the own input, the bins, and the weighting."""


@dataclass(frozen=True)
class Problem:
    task: str
    outputs: int
    is_text: bool
    domain: Domain | None = None
    """The metric's, which predictions must stay in."""
    loss: str = "squared_error"
    """What the metric of a regression rewards."""

    def encoding(self, family: ModelFamily, params: Params) -> Encoding:
        if family.input in OWN_INPUTS:
            return family.input, 0, ""
        weighting = params["weighting"] if self.is_text else "signed"
        if params["scaling"] == "none":
            return "none", 0, weighting
        if family.input == "encoded":
            return params["scaling"], params["bins"], weighting
        return family.input, 0, weighting


@dataclass(frozen=True)
class Preprocessed:
    """Training rows with their fitted encoder. Trials with the same encoding share one."""

    rows: LabelledRows
    encoder: Encoder
    X: Matrix

    @classmethod
    def fit(cls, encoding: Encoding, rows: LabelledRows, task: str) -> Self:
        return cls(rows, *Encoder.fit(*encoding, rows, task))


class HeldOut(NamedTuple):
    """A fold's validation rows, preprocessed, with the user's targets."""

    X: Matrix
    y: Array
    weight: Array | None


@dataclass
class TargetCoding:
    """How the targets that a model learned differ from the user's."""

    task: str
    outputs: int
    classes: list[int] = field(default_factory=list)
    """Those that the rows held; the others get a probability of 0."""
    centre: list[float] = field(default_factory=lambda: [0.0])
    scale: list[float] = field(default_factory=lambda: [1.0])
    floor: list[float] | None = None
    """The lowest prediction for each target, where the metric needs one."""
    log1p: bool = False
    """Whether the model learned log(1 + y)."""
    log_link: bool = False
    """Whether the model gives the logarithm of what it learned."""

    @property
    def model_task(self) -> str:
        return "binary" if len(self.classes) == 2 else self.task

    def encode(self, y: Array) -> Array:
        """As the model learns them. A class that it does not know becomes -1."""
        if self.classes:
            return np.asarray(
                np.where(np.isin(y, self.classes), np.searchsorted(self.classes, y), -1)
            )
        y = np.log1p(y) if self.log1p else y
        y = (y - self.centre) / self.scale if self.task == "regression" else y
        return y[:, 0].copy() if y.shape[1] == 1 else y

    def restore(self, outputs: Array) -> Array:
        """From the model's own outputs to the target's classes and units."""
        outputs = np.asarray(outputs, np.float64).reshape(len(outputs), -1)
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model predicts NaN or infinity")
        if self.model_task == "binary" and outputs.shape[1] == 1:
            outputs = two_columns(outputs[:, 0])
        if outputs.shape[1] != (expected := len(self.classes) or self.outputs):
            raise ValueError(
                f"the model gives {outputs.shape[1]} values a row; expected {expected}"
            )
        if self.task == "regression":
            values = (
                np.exp(outputs.clip(max=_LARGEST_LOG)) if self.log_link else outputs
            ) * self.scale + self.centre
            values = np.expm1(values.clip(max=_LARGEST_LOG)) if self.log1p else values
            return np.asarray(values if self.floor is None else np.maximum(values, self.floor))
        if outputs.min() < -1e-6 or outputs.max() > 1 + 1e-6:
            raise ValueError("the model gives probabilities outside 0 to 1; are they logits?")
        if self.task == "multilabel":
            return outputs
        widened = np.zeros((len(outputs), self.outputs))
        widened[:, self.classes] = outputs / outputs.sum(axis=1, keepdims=True)
        return widened


@dataclass
class Pipeline:
    family: ModelFamily
    encoder: Encoder
    target: TargetCoding
    model: Any = None
    """None where the rows held a single class."""

    def predict(self, features: Features) -> Array:
        return self.predict_encoded(self.encoder.transform(features))

    def predict_encoded(self, X: Matrix) -> Array:
        if len(self.target.classes) == 1:
            return self.target.restore(np.ones((X.shape[0], 1)))
        return self.target.restore(self.family.predict(self.model, X, self.target.model_task))

    def save(self, stem: Path) -> None:
        encoder = self.encoder
        facts = vars(self.target) | {"encoding": [encoder.scaling, encoder.bins, encoder.weighting]}
        stem.with_suffix(".json").write_text(json.dumps(facts), encoding="utf-8")
        np.savez(stem.with_suffix(".encoder.npz"), allow_pickle=False, **encoder.state)
        if self.model is not None:
            self.family.save(self.model, _model_path(self.family, stem))

    @classmethod
    def load(cls, family: ModelFamily, stem: Path) -> Self:
        facts = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
        scaling, bins, weighting = facts.pop("encoding")
        with np.load(stem.with_suffix(".encoder.npz")) as state:
            encoder = Encoder(scaling, bins, weighting, dict(state))
        target = TargetCoding(**facts)
        model = None if len(target.classes) == 1 else family.load(_model_path(family, stem))
        return cls(family, encoder, target, model)


def _model_path(family: ModelFamily, stem: Path) -> Path:
    """Apart from the pipeline's own .json file."""
    return stem.with_suffix(".model.json" if family.suffix == ".json" else family.suffix)


def model_params(family: ModelFamily, params: Params) -> Params:
    """What the family itself is given: no preprocessing keys, and fresh copies of a user's objects."""
    skipped = () if family.input in OWN_INPUTS else Preprocessing.model_fields
    return dict(UserCode.unpack_objects({key: params[key] for key in params if key not in skipped}))


def prepare_fit(
    family: ModelFamily, problem: Problem, train: Preprocessed, stopping: Array, seed: int
) -> tuple[Pipeline, TrainingData]:
    """A pipeline that lacks only its model, and the rows as that model should learn them."""
    X, y, weight = train.X, train.rows.y, train.rows.weight
    if weight is not None:
        used = weight > 0
        # A mean of 1 keeps regularisation meaning the same whatever the weights' unit.
        X, y, stopping, weight = (
            X[used],
            y[used],
            stopping[used],
            weight[used] / weight[used].mean(),
        )
    elif family.code:
        # A user's model may change its input in place, and the next trial gets the same rows.
        X = X.copy()
    target, loss = TargetCoding(problem.task, problem.outputs), "squared_error"
    if problem.domain and problem.domain.floor:
        target.floor = problem.domain.floor(y).tolist()
    if problem.task in ("binary", "multiclass"):
        target.classes = np.unique(y).tolist()
        stopping = stopping & np.isin(y, y[~stopping])
    elif problem.task == "regression" and train.encoder.scaling not in ("none", *OWN_INPUTS):
        loss, weight = _fit_regression_target(target, family, problem.loss, y, weight)
    data = TrainingData(
        task=target.model_task,
        X=X,
        y=target.encode(y),
        weight=weight,
        stopping=stopping,
        outputs=len(target.classes) or problem.outputs,
        seed=seed,
        categorical=train.encoder.categorical,
        loss=loss,
    )
    return Pipeline(family, train.encoder, target), data


def _fit_regression_target(
    target: TargetCoding, family: ModelFamily, wanted: str, y: Array, weight: Array | None
) -> tuple[str, Array | None]:
    """Sets the target's scale. Gives the loss and row weights that come nearest to the `wanted` loss."""
    if wanted == "relative_error" and "absolute_error" in family.losses and y.shape[1] == 1:
        wanted, weight = "absolute_error", _relative(y, weight)
    loss = wanted if wanted in family.losses and y.shape[1] == 1 else "squared_error"
    target.log1p = wanted == "squared_log_error"
    y = np.log1p(y) if target.log1p else y
    # Under a log link the target must stay positive.
    centre, scale = (
        (0 * y[0], y.mean(axis=0))
        if loss in ("poisson", "gamma")
        else (y.mean(axis=0), y.std(axis=0))
    )
    target.centre, target.scale = centre.tolist(), np.where(scale > 0, scale, 1).tolist()
    return loss, weight


def _relative(y: Array, weight: Array | None) -> Array:
    """The weights under which an absolute error is a relative one."""
    weight = (1 if weight is None else weight) / abs(y[:, 0])
    return np.asarray(weight / weight.mean())


def fit_pipeline(
    family: ModelFamily,
    params: Params,
    problem: Problem,
    train: Preprocessed,
    stopping: Array,
    seed: int,
    deadline: float | None,
    held_out: HeldOut | None = None,
) -> tuple[Pipeline, FitResult]:
    pipeline, data = prepare_fit(family, problem, train, stopping, seed)
    if len(pipeline.target.classes) == 1:
        return pipeline, FitResult(None)
    if held_out:
        y = pipeline.target.encode(held_out.y)
        known = y >= 0 if pipeline.target.classes else np.ones(len(y), bool)
        known &= True if held_out.weight is None else held_out.weight > 0
        if known.any():
            is_relative = problem.loss == "relative_error" and data.loss == "absolute_error"
            weight = _relative(held_out.y, held_out.weight) if is_relative else held_out.weight
            data = replace(data, held_out=(held_out.X[known], y[known], weights_of(weight, known)))
    fitted = family.fit(model_params(family, params), replace(data, deadline=deadline))
    result = fitted if isinstance(fitted, FitResult) else FitResult(fitted)
    if result.model is None:
        raise TypeError(f"{type(family).__name__}.fit must return the fitted model")
    pipeline.model, pipeline.target.log_link = result.model, result.log_link
    return pipeline, result
