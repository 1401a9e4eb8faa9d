"""A user's own metric: a function of the truth and the predictions, or a scikit-learn scorer."""

import inspect
import re
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bakeoff.data.dataset import Dataset
from bakeoff.errors import BadInput, describe
from bakeoff.metrics.metric import ALSO_SHOWN, Metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.metrics.scorers import Replay
from bakeoff.models.user_code import UserCode

_TRIED_ROWS = 2_000


@dataclass(frozen=True)
class OwnMetric:
    code: UserCode
    labels: tuple[Any, ...] | None = None
    """The classes as they were typed. With None it gets their numbers, and 1 is the positive one."""

    @cached_property
    def _parameters(self) -> list[str]:
        return list(inspect.signature(self.code.get()).parameters)

    @property
    def is_scorer(self) -> bool:
        return self._parameters[:1] == ["estimator"]

    @property
    def scorer_sign(self) -> int:
        """scikit-learn's scorers turn a loss negative, and we turn it back."""
        return int(getattr(self.code.get(), "_sign", 1))

    @property
    def takes_probabilities(self) -> bool:
        if self.is_scorer:
            return getattr(self.code.get(), "_response_method", "predict") != "predict"
        return bool(re.search("prob|score", "".join(self._parameters[1:2])))

    def __call__(self, predictions: Predictions) -> float:
        replay = Replay(predictions, None if self.labels is None else np.array(self.labels))
        # Copies, since the function may change what it gets.
        function, truth = self.code.get(), replay.named(predictions.truth).copy()
        weighted = (
            {} if predictions.weight is None else {"sample_weight": predictions.weight.copy()}
        )
        if self.is_scorer:
            return self.scorer_sign * float(function(replay, None, truth, **weighted))
        if not self.takes_probabilities or predictions.task == "regression":
            return float(function(truth, replay.predict(None).copy(), **weighted))
        outputs = predictions.outputs[:, 1] if predictions.task == "binary" else predictions.outputs
        return float(function(truth, outputs.copy(), **weighted))


def own_metric(code: UserCode, dataset: Dataset, higher_is_better: bool | None) -> Metric:
    """Tries the function on right and on wrong predictions, which also shows its direction."""
    if not callable(code.get()):
        raise BadInput(f"the metric {code} is neither a function nor a scorer")
    forms = [OwnMetric(code)]
    if dataset.target.task in ("binary", "multiclass"):
        # Labels come as typed. Probabilities belong to class numbers, whatever the labels' order.
        forms.insert(forms[0].takes_probabilities, OwnMetric(code, dataset.target.classes[0]))
    examples, causes = _right_and_wrong(dataset), []
    for function in forms:
        try:
            with warnings.catch_warnings(action="ignore"):
                right, wrong, mixed = map(function, examples)
        except Exception as error:  # a user's function may raise anything
            causes.append(describe(error))
            continue
        if right > wrong or right < wrong:
            if higher_is_better is None:
                higher_is_better = function.scorer_sign > 0 if function.is_scorer else right > wrong
            definition = f"which gives {right:.5g}, {wrong:.5g} and {mixed:.5g} on fixed examples"
            return Metric(_name(code), higher_is_better, function=function, definition=definition)
        causes.append(f"it gives {right:g} for right predictions and {wrong:g} for wrong ones")
    raise BadInput(
        f"the metric {code} does not suit this data: {causes[0]}. It is called as function(y_true, y_pred"
        f"{', sample_weight=...' * (dataset.rows.weight is not None)}), and must return one number"
    )


def _right_and_wrong(dataset: Dataset) -> tuple[Predictions, Predictions, Predictions]:
    """Made-up predictions, from the targets alone: right ones, wrong ones, and half of each."""
    task, y, weight = dataset.target.task, dataset.rows.y, dataset.rows.weight
    rows = np.arange(0, len(y), 1 + len(y) // _TRIED_ROWS)
    if y.ndim == 1:
        rows = np.union1d(rows, np.unique(y, return_index=True)[1])
    y, weight = y[rows], None if weight is None else weight[rows]
    if task == "regression":
        right, wrong = y, np.random.default_rng(0).permutation(y)
    else:
        is_class = y if y.ndim == 2 else y[:, None] == np.arange(dataset.target.outputs)
        right = 0.9 * is_class + 0.1 / max(is_class.shape[1], 2)
        wrong = 1 - right if task == "multilabel" else np.roll(right, 1, axis=1)
    known = Predictions(task, y, right, weight)
    mixed = np.where(np.arange(len(y))[:, None] % 2, right, wrong)
    return known, replace(known, outputs=wrong), replace(known, outputs=mixed)


def _name(code: UserCode) -> str:
    function = code.get()
    for wrapped in ("_score_func", "func"):
        function = getattr(function, wrapped, function)
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "own_metric")
    # Reports take these names for ours.
    is_taken = name.endswith("accuracy") or any(name in shown for shown in ALSO_SHOWN.values())
    return "own_" * is_taken + str(name)
