"""From every model's test predictions to scores, paired gaps, the verdict and the default model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bakeoff.arrays import Array
from bakeoff.evaluation.comparison import Comparison
from bakeoff.evaluation.intervals import Interval, PairedBootstrap
from bakeoff.evaluation.result import ModelResult
from bakeoff.evaluation.verdict import PairedGap, compare_pairs, sentence
from bakeoff.machine import was_busy
from bakeoff.metrics.metric import ALSO_SHOWN, get_metric
from bakeoff.metrics.predictions import Predictions
from bakeoff.processes import usable_cores
from bakeoff.search.records import ranked
from bakeoff.study import BLEND


@dataclass(frozen=True)
class Scores:
    """One model's, as means over the repeats."""

    test: Interval
    further: dict[str, float]
    without_repeated_rows: float
    validation: float
    best_trial: float
    first_trial: float


@dataclass(frozen=True)
class Evaluation:
    results: dict[str, list[ModelResult]]
    """By model, then by repeat. A model that failed in any repeat has no predictions or scores."""
    predictions: dict[str, list[Predictions]]
    scores: dict[str, Scores]
    gaps: list[PairedGap]
    verdict: str
    default: str | None
    """The model that `predict` uses."""
    guess_score: float
    repeated_rows: list[Array]
    """For each repeat, which test rows equal a training row."""


def evaluate(comparison: Comparison, results: Sequence[ModelResult]) -> Evaluation:
    metric, splits = comparison.metric, comparison.splits
    by_model = {
        name: [result for result in results if result.model == name]
        for name in dict.fromkeys([*comparison.study.models, BLEND])
    }
    # A blend counts only if every repeat has one.
    by_model = {name: found for name, found in by_model.items() if len(found) == len(splits)}
    predictions = {
        name: [
            comparison.predictions(splits[result.repeat].test, result.outputs, result.threshold)
            for result in repeats
            if result.outputs is not None
        ]
        for name, repeats in by_model.items()
        if not any(result.error for result in repeats)
    }
    prints = comparison.dataset.rows.features.fingerprints()
    repeated = [np.isin(prints[split.test], prints[split.train]) for split in splits]
    guess = mean_of(metric.score(comparison.guesses(split.train, split.test)) for split in splits)
    if not predictions.keys() & comparison.study.models:
        return Evaluation(by_model, {}, {}, [], "No model could be scored.", None, guess, repeated)
    bootstrap = _bootstrap(comparison, predictions)
    scores = {name: _scores(name, by_model[name], bootstrap, repeated) for name in predictions}
    families = [name for name in predictions if name in comparison.study.models]
    gaps = compare_pairs(bootstrap, families) if comparison.held_out else []
    seconds = {
        name: mean_of(
            result.training_seconds + result.costs.predict_seconds for result in by_model[name]
        )
        for name in families
    }
    is_timed_well = not any(
        was_busy(result.costs.other_cores, usable_cores()) for result in results
    )
    verdict = sentence(bootstrap, gaps, seconds, comparison.held_out, is_timed_well)
    if len(families) < len(scores):
        leader = max(families, key=lambda name: metric.sign * scores[name].test.value)
        gaps += compare_pairs(bootstrap, [BLEND, leader]) if comparison.held_out else []
    default = default_model(comparison, [result for name in scores for result in by_model[name]])
    return Evaluation(by_model, predictions, scores, gaps, verdict, default, guess, repeated)


def default_model(comparison: Comparison, results: Sequence[ModelResult]) -> str:
    """Never chosen on held-out rows. A model without a validation score ranks last."""
    # The first repeat's models are the saved ones, and later repeats validate on its test rows.
    first = [result for result in results if result.repeat == results[0].repeat]
    if any(result.is_preferred for result in first):
        return BLEND
    results = first if comparison.held_out else results

    def score(result: ModelResult) -> float:
        if comparison.held_out or result.outputs is None:
            return result.validation_score
        rows = comparison.splits[result.repeat].test
        return comparison.metric.score(
            comparison.predictions(rows, result.outputs, result.threshold)
        )

    def merit(name: str) -> float:
        mean = mean_of(score(result) for result in results if result.model == name)
        return -math.inf if math.isnan(mean) else comparison.metric.sign * mean

    names = {result.model for result in results}
    return max(
        (name for name in comparison.study.models if name in names), key=merit, default=BLEND
    )


def _bootstrap(
    comparison: Comparison, predictions: dict[str, list[Predictions]]
) -> PairedBootstrap:
    dataset, first = comparison.dataset, comparison.splits[0]
    is_redrawn = any(not np.array_equal(split.test, first.test) for split in comparison.splits)
    units = dataset.units[first.test]
    # A row's copies, like its group, add no evidence of their own.
    groups = None if dataset.groups is None and pd.Index(units).is_unique else units
    overlap = len(first.test) / len(first.train) if is_redrawn else None
    return PairedBootstrap(comparison.metric, predictions, groups, overlap)


def _scores(
    name: str, results: list[ModelResult], bootstrap: PairedBootstrap, repeated: list[Array]
) -> Scores:
    metric, predictions = bootstrap.metric, bootstrap.predictions[name]
    new_rows = (
        rows.take(~seen) for rows, seen in zip(predictions, repeated, strict=True) if not seen.all()
    )
    firsts = (trial for result in results for trial in ranked(result.trials[:1], metric.sign))
    bests = (trial for result in results for trial in ranked(result.trials, metric.sign)[:1])
    return Scores(
        test=bootstrap.score(name),
        further={
            other: mean_of(map(get_metric(other).score, predictions))
            for other in ALSO_SHOWN[predictions[0].task]
        },
        without_repeated_rows=mean_of(map(metric.score, new_rows)),
        validation=mean_of(result.validation_score for result in results),
        best_trial=mean_of(trial.value for trial in bests),
        first_trial=mean_of(trial.value for trial in firsts),
    )


def mean_of(values: Iterable[float | None]) -> float:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else math.nan
