"""A run's CSV reports. They only lay out what the evaluation found."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from bakeoff.ensembling.fitting import Costs
from bakeoff.evaluation.comparison import Comparison
from bakeoff.evaluation.result import ModelResult
from bakeoff.evaluation.scores import Evaluation, mean_of
from bakeoff.evaluation.verdict import TOO_CLOSE
from bakeoff.runs.labels import prediction_columns, value_columns
from bakeoff.search.named_model import NamedModel
from bakeoff.search.records import Trial, ranked

_TRIAL_COLUMNS = ["model", "trial", "state", "value", "seconds", "error", "ended_at"]
_COMPARISON_COLUMNS = ["model_a", "model_b", "gap", "ci_low", "ci_high", "verdict"]
_LEADING = [
    *("study", "model", "metric", "score", "ci_low", "ci_high", "validation_score", "trials"),
    *("search_seconds", "fit_seconds", "predict_seconds", "higher_is_better"),
]


def summary_table(comparison: Comparison, evaluation: Evaluation) -> pd.DataFrame:
    study, metric, rows = comparison.study, comparison.metric, []
    for name, results in evaluation.results.items():
        costs = {
            cost.name: round(mean_of(getattr(result.costs, cost.name) for result in results), 3)
            for cost in fields(Costs)
        }
        overrun = (
            costs["search_seconds"]
            + costs["fit_seconds"]
            - (study.budget if study.budget and name in study.models else math.inf)
        )
        rows.append(
            {
                "study": study.name,
                "model": name,
                "metric": metric.name,
                "higher_is_better": metric.higher_is_better,
                "trials": sum(len(result.trials) for result in results),
                **(
                    _score_columns(comparison, evaluation, name)
                    if name in evaluation.scores
                    else {}
                ),
                **costs,
                "overrun_seconds": round(max(overrun, 0.0), 3),
                "single_fit_seconds": round(_single_fit_seconds(comparison, results), 3),
                "members": results[0].members,
                "cut_short": any(result.cut_short for result in results),
                "test_looks": max(result.test_looks for result in results),
                "error": next((result.error for result in results if result.error), ""),
                "best": name == evaluation.default,
            }
        )
    frame = pd.DataFrame(rows)
    return frame.reindex(columns=list(dict.fromkeys([*_LEADING, *frame.columns])))


def _single_fit_seconds(comparison: Comparison, results: list[ModelResult]) -> float:
    """Of the best configuration on one fold, or of a fixed recipe. The blend has none."""
    best = [
        trial for result in results for trial in ranked(result.trials, comparison.metric.sign)[:1]
    ]
    if best or results[0].model not in comparison.study.models:
        return mean_of(trial.fit_seconds for trial in best)
    return mean_of(result.costs.fit_seconds for result in results)


def _score_columns(comparison: Comparison, evaluation: Evaluation, name: str) -> dict[str, Any]:
    scores, first, sign = (
        evaluation.scores[name],
        evaluation.predictions[name][0],
        comparison.metric.sign,
    )
    return {
        "score": scores.test.value,
        "ci_low": scores.test.low,
        "ci_high": scores.test.high,
        "validation_score": scores.validation,
        **scores.further,
        "guess_score": evaluation.guess_score,
        "best_trial_score": scores.best_trial,
        "first_trial_score": scores.first_trial,
        "tuning_gain": sign * (scores.best_trial - scores.first_trial) + 0.0,
        "overstatement": sign * (scores.validation - scores.test.value) + 0.0,
        "test_rows": len(first.truth),
        "repeated_rows": int(evaluation.repeated_rows[0].sum()),
        "score_without_repeats": scores.without_repeated_rows,
        "threshold": first.threshold if first.task == "binary" else math.nan,
    } | {
        key: mean_of(getattr(result, key) for result in evaluation.results[name])
        for key in ("coverage", "interval_width")
        if first.task == "regression"
    }


def comparisons_table(evaluation: Evaluation) -> pd.DataFrame:
    rows = [
        (
            gap.a,
            gap.b,
            gap.interval.value,
            gap.interval.low,
            gap.interval.high,
            gap.winner or TOO_CLOSE,
        )
        for gap in evaluation.gaps
    ]
    return pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)


def trials_table(
    comparison: Comparison, evaluation: Evaluation, models: Sequence[NamedModel]
) -> pd.DataFrame:
    rows = [
        _trial_row(model, trial, _repeat_column(comparison, result.repeat))
        for model in models
        for result in evaluation.results[model.name]
        for trial in result.trials
    ]
    columns = None if rows else [*_TRIAL_COLUMNS, *_repeat_column(comparison, 0)]
    # As objects, so that a whole number stays one where other models leave its column empty.
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _trial_row(model: NamedModel, trial: Trial, repeat: dict[str, int]) -> dict[str, Any]:
    seconds, ended_at = round(trial.seconds, 3), round(trial.ended_at, 3)
    own = model.name, trial.number, trial.state, trial.value, seconds, trial.error, ended_at
    row = dict(zip(_TRIAL_COLUMNS, own, strict=True)) | repeat
    params = model.space.shown(trial.point)
    return row | {f"param_{key}" if key in row else key: value for key, value in params.items()}


def predictions_table(comparison: Comparison, evaluation: Evaluation) -> pd.DataFrame:
    dataset, parts = comparison.dataset, []
    for name, repeats in evaluation.predictions.items():
        for repeat, predictions in enumerate(repeats):
            rows = comparison.splits[repeat].test
            columns = {"row": dataset.numbering[rows], "model": name}
            columns |= value_columns(dataset.target, "truth", predictions.truth)
            columns |= prediction_columns(
                dataset.target, predictions.outputs, predictions.threshold
            )
            columns |= {} if predictions.weight is None else {"weight": predictions.weight}
            columns |= {} if dataset.groups is None else {"group": dataset.groups[rows]}
            columns |= _repeat_column(comparison, repeat)
            parts.append(
                pd.DataFrame(columns | {"seen_in_training": evaluation.repeated_rows[repeat]})
            )
    return (
        pd.concat(parts) if parts else pd.DataFrame(columns=["row", "model", "truth", "prediction"])
    )


def _repeat_column(comparison: Comparison, repeat: int) -> dict[str, int]:
    return {"repeat": repeat} if comparison.study.repeats > 1 else {}
