"""Gathers what details.json holds, from which the report's figures are drawn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.features import Features, Slot
from bakeoff.diagnostics.importance import columns_to_explain, importances
from bakeoff.diagnostics.surfaces import drawable, input_grid, replayed_outputs
from bakeoff.diagnostics.words import candidate_words, word_importances
from bakeoff.ensembling.fitting import FittedEnsemble
from bakeoff.errors import ModelFailed, RunFailed, describe
from bakeoff.evaluation.comparison import Comparison
from bakeoff.evaluation.result import PREDICT_SECONDS, ModelResult, timed_prediction
from bakeoff.models.ensemble import holds_code
from bakeoff.models.family import Curves, ModelFamily, Params
from bakeoff.search.pool import Pool
from bakeoff.search.records import ranked
from bakeoff.search.repeat import Repeat
from bakeoff.study import BLEND

_SAMPLE_ROWS = 1_000
_CASES = 32
_REPLAY_SECONDS = 5.0


@dataclass
class ModelDetails:
    family: str
    needs_trust: bool
    members: list[dict[str, Any]]
    curves: Curves
    is_bag: bool
    temperature: float
    searched: list[str] = field(default_factory=list)
    grid_size: float | None = None
    best_trial: int = -1
    best_params: Params = field(default_factory=dict)
    iteration: str = ""
    main_params: list[str] = field(default_factory=list)
    importance: dict[str, float] = field(default_factory=dict)
    effects: dict[str, tuple[int, int]] = field(default_factory=dict)
    words: dict[str, Any] | None = None
    """The importances and effects of single words."""
    importance_skipped: bool = False
    surface: list[float] | None = None
    training_score: dict[int, float] = field(default_factory=dict)
    frames: dict[int, list[float]] = field(default_factory=dict)
    activations: dict[str, Any] | None = None
    failures: dict[str, str] = field(default_factory=dict)
    """Why parts are missing."""


@contextmanager
def optional(part: str, model: str, details: ModelDetails) -> Iterator[None]:
    """For work whose failure must not cost a model that is already fitted and scored."""
    try:
        yield
    except Exception as error:
        # A full disk or a lost cluster stops the run, and the same command carries it on.
        if isinstance(error, OSError) or type(error) is RunFailed:
            raise
        details.failures[part] = str(error) if isinstance(error, ModelFailed) else describe(error)
        warnings.warn(
            f"{model} is kept, but its {part} failed: {details.failures[part]}", stacklevel=1
        )


class Diagnostics:
    """Of the first repeat, whose models are the ones that are saved."""

    def __init__(self, comparison: Comparison, for_report: bool) -> None:
        """Without `for_report`, the slow parts are left out."""
        self.comparison, self.for_report = comparison, for_report
        self.dataset, self.split = comparison.dataset, comparison.splits[0]
        self.task = self.dataset.target.task
        self.grid = input_grid(self.dataset, self.split.train)

    @cached_property
    def _slots(self) -> dict[str, Slot]:
        return columns_to_explain(self.dataset, self.dataset.rows.take(self.split.train))

    def of_model(
        self, ensemble: FittedEnsemble, result: ModelResult, repeat: Repeat, is_default: bool
    ) -> ModelDetails:
        """Each part is a job of its own, so that even a crashed worker costs only that part.

        Only the default model gets the slowest parts, and under a time limit no other gets any.
        """
        model, details = ensemble.model, self._describe(ensemble)
        part, call = (
            partial(optional, model=ensemble.name, details=details),
            partial(repeat.pool.call, PREDICT_SECONDS),
        )
        is_hurried = repeat.budget.time_limit is not None
        if (
            model
            and model.spec.search == "grid"
            and list(model.space.distributions) == ["activation"]
        ):
            with part("figure of activations"):
                details.activations = call(_activation_curves, model.family, model.space.choices)
        if self.grid is not None:
            with part("figure of predictions"):
                details.surface = drawable(
                    call(timed_prediction, ensemble.files, self.grid)[0], self.task
                )
        if not self.for_report or (is_hurried and not is_default):
            details.importance_skipped = True
            return details
        with part("column importances"):
            test, metric = self.dataset.rows.take(self.split.test), self.comparison.metric
            if len(self._slots) > 1:
                measured = result.outputs, result.costs.predict_seconds
                found = call(importances, ensemble.files, test, *measured, self._slots, metric)
                details.importance, details.effects = found.losses, found.effects
            if is_default and test.features.counts:
                words = candidate_words(self.dataset, self.dataset.rows.take(self.split.train))
                details.words = asdict(
                    call(word_importances, ensemble.files, test, result.outputs, words, metric)
                )
        is_quick = ensemble.costs.fit_seconds + ensemble.members[0].seconds < _REPLAY_SECONDS
        if model and (model.spec.search == "none" or self.grid) and is_quick and not is_hurried:
            with part("figure of training"):
                repeat.pool.prepare(repeat.data, model.family)
                self._replay(ensemble, repeat.pool, details)
        return details

    def _describe(self, ensemble: FittedEnsemble) -> ModelDetails:
        trusts, recipe = holds_code(ensemble.files), ensemble.recipe
        details = ModelDetails(
            BLEND, trusts, recipe, ensemble.curves, ensemble.is_bag, ensemble.temperature
        )
        if (model := ensemble.model) is None:
            return details
        family, space = model.family, model.space
        best = ranked(ensemble.trials, self.comparison.metric.sign)[:1]
        best_params = space.shown(best[0].point if best else {})
        return replace(
            details,
            family=family.name,
            searched=list(space.distributions),
            grid_size=space.size if model.spec.search == "grid" else None,
            best_trial=best[0].number if best else -1,
            best_params=best_params,
            iteration=family.iteration,
            main_params=list(family.main_params),
        )

    def _replay(self, ensemble: FittedEnsemble, pool: Pool, details: ModelDetails) -> None:
        rows = np.sort(_sample(self.split.train))
        sample = self.dataset.rows.features.take(rows)
        asked = Features.stack([sample, self.grid]) if self.grid else sample
        stages = pool.call(PREDICT_SECONDS, replayed_outputs, ensemble.members[0], asked)
        for passes, outputs in stages.items():
            predictions = self.comparison.predictions(rows, outputs[: len(rows)])
            details.training_score[passes] = self.comparison.metric.score(predictions)
            if self.grid:
                details.frames[passes] = drawable(outputs[len(rows) :], self.task)

    def of_data(self) -> dict[str, Any]:
        """The keys of details.json beside `models`."""
        dataset, test = self.dataset, self.split.test
        found: dict[str, Any] = {"importance_metric": self.comparison.metric.name}
        if self.grid is not None:
            rows = dataset.rows.take(_sample(test))
            found["axes"] = [np.unique(column).tolist() for column in self.grid.numbers.T]
            found["points"] = {"x": rows.features.numbers.T.tolist(), "y": rows.y.ravel().tolist()}
        all_numbers = all(column.kind == "number" for column in dataset.schema.inputs)
        if all_numbers and not self.comparison.held_out:
            numbers = dataset.rows.features.numbers[test]
            first = np.sort(np.unique(numbers, axis=0, return_index=True)[1])
            if 0 < len(first) <= _CASES and 0 < numbers.shape[1] <= _CASES:
                found["cases"] = {"x": numbers[first].tolist(), "rows": first.tolist()}
        return found


def _sample(rows: Array) -> Array:
    return np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]


def _activation_curves(
    run: str, family: ModelFamily, choices: dict[str, list[Any]]
) -> dict[str, Any] | None:
    return family.activation_curves(choices)
