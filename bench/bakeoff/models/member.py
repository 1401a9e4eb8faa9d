"""One fitted model with its encoder: a fold's model in a trial, or one member of the exported one."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bakeoff.arrays import Array, Matrix
from bakeoff.data.dataset import Labelled
from bakeoff.data.features import Features
from bakeoff.metrics.domains import Domain
from bakeoff.models.base import Contender, Fitted, Job, Params
from bakeoff.models.encoding import Encoder


@dataclass(frozen=True)
class Problem:
    task: str
    outputs: int
    is_text: bool
    domain: Domain | None = None
    """The metric's, which predictions must stay in."""

    def encoding(self, contender: Contender, params: Params) -> tuple[str, int, str]:
        """The arguments for `Encoder.fit` that a trial's parameters stand for."""
        weighting = params["weighting"] if self.is_text else "signed"
        if params["scaling"] == "none":
            return "none", 0, weighting
        return (
            ("trees", 0, weighting)
            if contender.for_trees
            else (params["scaling"], params["bins"], weighting)
        )


@dataclass
class Member:
    contender: type[Contender]
    encoder: Encoder
    model: Any
    """None where the rows held a single class."""
    task: str
    outputs: int
    classes: list[int]
    """Those that the rows held; the others get a probability of 0."""
    centre: list[float]
    scale: list[float]
    floor: list[float] | None = None
    """The lowest prediction for each target, where the metric needs one."""

    def predict(self, features: Features) -> Array:
        return self.predict_encoded(self.encoder.transform(features))

    def predict_encoded(self, x: Matrix) -> Array:
        if self.model is None:
            return self.restore(np.ones((x.shape[0], 1)))
        return self.restore(
            self.contender.outputs(self.model, x, _task_of(self.task, self.classes))
        )

    def restore(self, outputs: Array) -> Array:
        """From the model's own outputs to the target's classes and units."""
        outputs = np.asarray(outputs, np.float64)
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model predicts NaN or infinity")
        if self.task == "regression":
            values = outputs * self.scale + self.centre
            return np.asarray(values if self.floor is None else np.maximum(values, self.floor))
        if self.task == "multilabel":
            return outputs
        widened = np.zeros((len(outputs), self.outputs))
        widened[:, self.classes] = outputs / outputs.sum(axis=1, keepdims=True)
        return widened

    def save(self, stem: Path) -> None:
        encoder = self.encoder
        facts = {
            key: getattr(self, key)
            for key in ("task", "outputs", "classes", "centre", "scale", "floor")
        }
        facts["encoding"] = [encoder.scaling, encoder.bins, encoder.weighting]
        stem.with_suffix(".json").write_text(json.dumps(facts), encoding="utf-8")
        np.savez(stem.with_suffix(".encoder.npz"), allow_pickle=False, **encoder.state)
        if self.model is not None:
            self.contender.save(self.model, stem)

    @classmethod
    def load(cls, contender: type[Contender], stem: Path) -> Self:
        facts = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
        scaling, bins, weighting = facts.pop("encoding")
        with np.load(stem.with_suffix(".encoder.npz")) as state:
            encoder = Encoder(scaling, bins, weighting, dict(state))
        return cls(
            contender,
            encoder,
            None if len(facts["classes"]) == 1 else contender.load(stem),
            **facts,
        )


def _task_of(task: str, classes: list[int]) -> str:
    return "binary" if len(classes) == 2 else task


def fit_member(
    contender: Contender, params: Params, problem: Problem, encoded: tuple[Encoder, Matrix],
    rows: Labelled, stopping: Array, seed: int, deadline: float | None, watch: Features | None = None,
) -> tuple[Member, Fitted]:  # fmt: skip
    encoder, x = encoded
    y, weight = rows.y, rows.weight
    if weight is not None:
        # A mean of 1 keeps regularisation meaning the same whatever the weights' unit.
        used = weight > 0
        x = x[used]
        y = y[used]
        stopping = stopping[used]
        weight = weight[used] / weight[used].mean()
    member = Member(type(contender), encoder, None, problem.task, problem.outputs, [], [0.0], [1.0])
    if problem.domain and problem.domain.floor:
        member.floor = problem.domain.floor(y).tolist()
    if problem.task in ("binary", "multiclass"):
        classes, y = np.unique(y, return_inverse=True)
        member.classes = classes.tolist()
        stopping = stopping & np.isin(y, y[~stopping])
        if len(classes) == 1:
            return member, Fitted(None)
    elif problem.task == "regression" and params["scaling"] != "none":
        spread = y.std(axis=0)
        member.centre = y.mean(axis=0).tolist()
        member.scale = np.where(spread > 0, spread, 1).tolist()
        y = (y - member.centre) / member.scale
    job = Job(
        _task_of(problem.task, member.classes), x, y, weight, stopping, len(member.classes) or problem.outputs,
        seed, deadline, None if watch is None else encoder.transform(watch),
    )  # fmt: skip
    fitted = contender.fit(params, job)
    member.model = fitted.model
    return member, replace(
        fitted, watched={step: member.restore(one) for step, one in fitted.watched.items()}
    )
