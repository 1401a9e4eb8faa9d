"""What a reader must know beside the leaderboard, in plain sentences."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bakeoff.evaluation.verdict import PERCENTAGES, format_score
from bakeoff.machine import was_busy
from bakeoff.metrics.thresholds import Confusion
from bakeoff.runs.folder import REFIT
from bakeoff.runs.run import Run
from bakeoff.search.records import NO_TIME
from bakeoff.text import counted


def remarks(run: Run) -> list[str]:
    failed = run.summary.dropna(subset="error").to_dict("records")
    said = [
        f"{row['model']} {'has no model' if row['error'] == NO_TIME else 'failed'}: {row['error']}"
        for row in failed
    ]
    said += _on_logs(run)
    said += [
        f"{name} is kept, but its {part} failed: {reason}"
        for name in run.details["models"]
        for part, reason in run.failures(name).items()
    ]
    rows = run.summary.dropna(subset="score").to_dict("records")
    return [*said, *_on_scores(run, rows), *_on_costs(run, rows)] if rows else said


def _on_logs(run: Run) -> Iterator[str]:
    for row in run.summary.to_dict("records"):
        name, logs = row["model"], run.logs(row["model"])
        failed = ((run.trials["model"] == name) & (run.trials["state"] == "failed")).sum()
        if logs and (failed or isinstance(row["error"], str)):
            count = f"{counted(failed, 'trial')} of {name} failed. " * bool(failed)
            more = f", and {len(logs) - 1:,} more in that folder" * (len(logs) > 1)
            yield f"{count}The traceback and output of {name} are in {os.path.relpath(logs[0])}{more}."


def _scores(rows: list[Any], key: str) -> str:
    return ", ".join(f"{row['model']} {format_score(row['metric'], row[key])}" for row in rows)


def _better_than_default(run: Run, rows: list[Any]) -> str | None:
    """The highest scorer among those that clearly beat the model that was best on validation."""
    pairs = run.comparisons
    winners = set(pairs["verdict"][(pairs[["model_a", "model_b"]] == run.best).any(axis=1)])
    rivals = [row for row in rows if row["model"] in winners - {run.best}]
    sign = 1 if rows[0]["higher_is_better"] else -1
    return max(rivals, key=lambda row: sign * row["score"])["model"] if rivals else None


def _on_blend(run: Run) -> str:
    pair, metric = run.comparisons.iloc[-1], run.summary.iloc[0]
    sign = 1 if metric["higher_is_better"] else -1
    gap, low, high = (
        format_score(metric["metric"], value + 0.0, points=True)
        for value in (abs(pair["gap"]), *sorted((sign * pair["ci_low"], sign * pair["ci_high"])))
    )
    unit, rival = " points" * (metric["metric"] in PERCENTAGES), pair["model_b"]
    place = f"{'ahead of' if sign * pair['gap'] > 0 else 'behind'} {rival} by {gap}{unit}"
    return f"The blend is {place if pair['gap'] else f'level with {rival}'} (95% interval of its lead {low} to {high})."


def _on_decisions(run: Run) -> Iterator[str]:
    best = run.summary.set_index("model").loc[run.best]
    if pd.notna(best.get("coverage")) and run.facts["held_out"]:
        yield (
            f"The 90% prediction intervals of {run.best} cover {best['coverage']:.1%} of the test rows, "
            f"with a median width of {format_score('', best['interval_width'])}. predict --interval 0.9 adds them."
        )
    if run.target.task == "binary" and (
        best["threshold"] != 0.5 or run.facts["metric"]["definition"]
    ):
        predictions = run.scored_predictions(run.best)
        at = Confusion.at(predictions, np.array([predictions.threshold]))
        reached = {"precision": at.precision[0], "recall": at.recall[0]}
        missed = [
            name
            for name, share in reached.items()
            if share < (run.facts["study"].get(f"min_{name}") or 0)
        ]
        yield (
            f"{run.best} predicts {run.target.classes[0][1]!r} above a probability of {best['threshold']:.3g}. "
            f"On the test rows its precision is {reached['precision']:.1%} and its recall {reached['recall']:.1%}"
            + "".join(f", so the {name} is below its bound" for name in missed)
            + "."
        )


def _on_scores(run: Run, rows: list[Any]) -> Iterator[str]:
    first, held_out = rows[0], run.facts["held_out"]
    validated = held_out and run.summary["validation_score"].notna().any()
    if run.facts["has_blend"] and held_out:
        yield _on_blend(run)
    is_best = bool(validated) and run.best in run.facts["study"]["models"]
    yield f"* marks the model that predict uses by default{', the best on validation' * is_best}."
    if limit := run.facts["study"].get("time_limit"):
        yield (
            f"Better models got more of the {limit:g} s, so their times were not equal. "
            "Use --budget for equal times."
        )
    if better := _better_than_default(run, rows):
        yield (
            f"{better} beat {run.best} on the test rows. predict --model {better} uses it instead; "
            "a model that is picked by its test score may do a little worse on new rows."
        )
    yield from _on_decisions(run)
    score = format_score(first["metric"], first["guess_score"])
    yield f"A constant guess, which ignores the inputs, would score {score}."
    if averaged := [row for row in rows if row["members"] > 1 and row["trials"]]:
        singles = _scores(averaged, "best_trial_score")
        yield f"Models with several members are ensembles. Their best single trials on validation: {singles}."
    if held_out and first["repeated_rows"]:
        yield (
            f"{first['repeated_rows']:,.0f} of {first['test_rows']:,.0f} test rows repeat a "
            f"training row. Without them: {_scores(rows, 'score_without_repeats')}."
        )
    if (looks := run.summary["test_looks"].max()) > 1:
        yield f"This run was extended or redone, so a model has been scored {looks} times on the test rows."
    if run.facts["study"]["refit_all"] and REFIT not in run.failures(run.best):
        yield "predict --all-rows uses a refit on all rows, test rows included. It has no test score."


def _on_costs(run: Run, rows: list[Any]) -> Iterator[str]:
    with_complete_trial = set(run.trials["model"][run.trials["state"] == "complete"])
    for row in rows:
        name = row["model"]
        if row["overrun_seconds"] >= 0.5:
            yield f"{name} overran its budget by {row['overrun_seconds']:.1f} s."
        if row["cut_short"] or (row["trials"] and name not in with_complete_trial):
            what = "its final fit was cut short" if row["cut_short"] else "no trial ran to its end"
            flag = "--time-limit" if run.facts["study"].get("time_limit") else "--budget"
            yield f"The budget was too small for {name}: {what}. Run again with a larger {flag} to continue."
        tried = run.trials["state"][(run.trials["model"] == name)] != "pruned"
        size = run.details["models"][name]["grid_size"]
        if size and (count := tried.sum() // run.facts["study"]["repeats"]) < size:
            yield f"{name} reached {count} of its grid's {size} points. A larger --budget or --trials continues it."
    if was_busy(busy := run.summary["other_cores"].max(), run.facts["machine"]["cores"]):
        yield (
            f"The machine was busy: other programs used up to {busy:.1f} of its cores, "
            "so the times overstate the cost."
        )
