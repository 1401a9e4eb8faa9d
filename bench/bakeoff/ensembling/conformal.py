"""Gives each regression model its prediction intervals, from its out-of-fold errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bakeoff.arrays import Array
from bakeoff.data.dataset import LabelledRows
from bakeoff.ensembling.fitting import FittedEnsemble
from bakeoff.models.ensemble import Files, SavedPipeline, interval_files, with_files
from bakeoff.models.families.forest import Forest, ForestSettings
from bakeoff.models.intervals import with_predictions
from bakeoff.models.pipeline import Preprocessed, Problem, fit_pipeline
from bakeoff.search.job_output import Failure
from bakeoff.search.repeat import Repeat

_MOST_ROWS, _LEAST_ROWS = 5_000, 10
_SECONDS = 600.0
_LEAST_SHARE = 0.1
"""Of the mean error. It is added to every row's, so that no interval shrinks to nothing."""


def with_intervals(ensembles: Sequence[FittedEnsemble], repeat: Repeat) -> list[FittedEnsemble]:
    data = repeat.data
    validated = np.concatenate([fold.valid for fold in data.folds])
    weights = np.ones(len(validated)) if data.rows.weight is None else data.rows.weight[validated]
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_MOST_ROWS]
    if data.problem.task != "regression" or len(chosen) < _LEAST_ROWS:
        return list(ensembles)
    rows = data.rows.take(validated[chosen])
    jobs = {
        ensemble.name: (rows, ensemble.out_of_fold[chosen], data.rows.y.min(axis=0) >= 0)
        for ensemble in ensembles
        if ensemble.out_of_fold is not None
    }
    found = dict(
        zip(jobs, repeat.pool.map(_SECONDS, _fit_intervals, list(jobs.values())), strict=True)
    )
    for name, result in found.items():
        if isinstance(result, Failure):
            repeat.keep_log(name, "intervals", result.log)
    return [
        replace(ensemble, files=with_files(ensemble.files, files))
        if isinstance(files := found.get(ensemble.name), dict)
        else ensemble
        for ensemble in ensembles
    ]


def _fit_intervals(run: str, rows: LabelledRows, outputs: Array, is_never_negative: Array) -> Files:
    """A small forest learns the size of the errors on each half of the rows, and scales the other half's."""
    errors = abs(rows.y - outputs)
    sizes = errors + np.maximum(_LEAST_SHARE * errors.mean(axis=0), np.finfo(float).tiny)
    known = LabelledRows(with_predictions(rows.features, outputs), sizes)
    family, problem = Forest(), Problem("regression", errors.shape[1], is_text=False)
    family.name = "forest"
    leaf = max(10, len(rows) // 150)
    params = dict(
        ForestSettings(n_estimators=16, extra_trees=True, max_features=0.7, min_samples_leaf=leaf)
    )
    halves = np.array_split(
        np.argsort(np.arange(len(rows)) if rows.units is None else rows.units, kind="stable"), 2
    )
    spreads, scores = [], np.empty_like(errors)
    for learned, scaled in (halves, halves[::-1]):
        train = Preprocessed.fit(
            problem.encoding(family, params), known.take(learned), problem.task
        )
        spread, _ = fit_pipeline(
            family, params, problem, train, np.zeros(len(learned), bool), seed=0, deadline=None
        )
        scores[scaled] = errors[scaled] / spread.predict(known.features.take(scaled))
        spreads.append(SavedPipeline.of(spread))
    return interval_files(spreads, np.sort(scores, axis=0), np.where(is_never_negative, 0, -np.inf))
