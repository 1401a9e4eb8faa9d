"""A run's CSV reports, from its outcomes and trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bakeoff.judge.comparison import Comparison
from bakeoff.judge.intervals import Evidence
from bakeoff.judge.verdict import COMPARISON_COLUMNS, compare_pairs
from bakeoff.metrics.metric import ALSO_SHOWN, get_metric
from bakeoff.runs.labels import prediction_columns, value_columns
from bakeoff.runs.outcome import Outcome
from bakeoff.search.entry import Entry
from bakeoff.search.records import Trial, ranked

_TRIAL_COLUMNS = ["model", "trial", "state", "value", "seconds", "error", "ended_at"]
_LEADING = [
    "study", "model", "metric", "score", "ci_low", "ci_high", "validation_score", "trials",
    "search_seconds", "fit_seconds", "predict_seconds", "higher_is_better",
]  # fmt: skip
_COSTS = ("search_seconds", "fit_seconds", "predict_seconds", "startup_seconds", "other_cores")


@dataclass(frozen=True)
class Contest:
    """One contender in one repeat."""

    entry: Entry
    repeat: int
    outcome: Outcome
    trials: list[Trial]


def _mean(values: Any) -> float:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else math.nan


class Tables:
    def __init__(self, comparison: Comparison, contests: Sequence[Contest]) -> None:
        study, dataset, splits = comparison.study, comparison.dataset, comparison.splits
        self.comparison, self.metric = comparison, comparison.metric
        self.study, self.dataset, self.splits = study, dataset, splits
        self.contests = {
            name: [one for one in contests if one.entry.name == name] for name in study.models
        }
        prints = dataset.rows.features.fingerprints()
        self.seen = [np.isin(prints[split.test], prints[split.train]) for split in splits]
        self.answers = {
            name: [
                comparison.answers(
                    splits[one.repeat].test, one.outcome.outputs, one.outcome.threshold
                )
                for one in repeats
                if one.outcome.outputs is not None
            ]
            for name, repeats in self.contests.items()
            if not any(one.outcome.error for one in repeats)
        }
        first = splits[0]
        redrawn = any(not np.array_equal(split.test, first.test) for split in splits)
        units = dataset.units[first.test]
        # A row's copies, like its group, add no evidence of their own.
        groups = None if dataset.groups is None and pd.Index(units).is_unique else units
        overlap = len(first.test) / len(first.train) if redrawn else None
        self.evidence = (
            Evidence(self.metric, self.answers, groups, overlap) if self.answers else None
        )

    def summary(self) -> pd.DataFrame:
        frame = pd.DataFrame([self._row(name) for name in self.contests])
        frame = frame.reindex(columns=list(dict.fromkeys([*_LEADING, *frame.columns])))
        # Never chosen on held-out rows. A model without a validation score ranks last.
        known = frame["validation_score" if self.comparison.held_out else "score"]
        rank = (self.metric.sign * known).fillna(-np.inf)[frame["error"] == ""]
        return frame.assign(best=frame.index == (rank.idxmax() if len(rank) else -1))

    def _row(self, name: str) -> dict[str, Any]:
        metric, contests = self.metric, self.contests[name]
        outcomes = [one.outcome for one in contests]
        row: dict[str, Any] = {
            "study": self.study.name, "model": name, "metric": metric.name,
            "higher_is_better": metric.higher_is_better, "trials": sum(len(one.trials) for one in contests),
        }  # fmt: skip
        if self.evidence and name in self.answers:
            row |= self._scores(name, self.evidence)
        for key in _COSTS:
            row[key] = round(_mean(getattr(one, key) for one in outcomes), 3)
        overrun = row["search_seconds"] + row["fit_seconds"] - (self.study.budget or math.inf)
        return row | {
            "overrun_seconds": round(max(overrun, 0.0), 3),
            "members": outcomes[0].members,
            "cut_short": any(one.cut_short for one in outcomes),
            "test_looks": max(one.test_looks for one in outcomes),
            "error": next((one.error for one in outcomes if one.error), ""),
        }

    def _scores(self, name: str, evidence: Evidence) -> dict[str, Any]:
        metric, answers, contests = self.metric, self.answers[name], self.contests[name]
        score = evidence.score(name)
        validation = _mean(one.outcome.validation_score for one in contests)
        best = _mean(
            trial.value for one in contests for trial in ranked(one.trials, metric.sign)[:1]
        )
        first = _mean(
            trial.value for one in contests for trial in one.trials[:1] if trial.state == "complete"
        )
        guesses = (self.comparison.guesses(one.train, one.test) for one in self.splits)
        unseen = (
            one.take(~seen) for one, seen in zip(answers, self.seen, strict=True) if not seen.all()
        )
        return {
            "score": score.value, "ci_low": score.low, "ci_high": score.high, "validation_score": validation,
            **{other: _mean(map(get_metric(other).score, answers)) for other in ALSO_SHOWN[self.dataset.target.task]},
            "guess_score": _mean(map(metric.score, guesses)),
            "best_trial_score": best,
            "first_trial_score": first,
            "tuning_gain": metric.sign * (best - first) + 0.0,
            "overstatement": metric.sign * (validation - score.value) + 0.0,
            "test_rows": len(self.splits[0].test),
            "repeated_rows": int(self.seen[0].sum()),
            "score_without_repeats": _mean(map(metric.score, unseen)),
            "threshold": answers[0].threshold if self.dataset.target.task == "binary" else math.nan,
        }  # fmt: skip

    def comparisons(self) -> pd.DataFrame:
        if self.evidence and self.comparison.held_out:
            return compare_pairs(self.evidence)
        return pd.DataFrame(columns=COMPARISON_COLUMNS)

    def trials(self) -> pd.DataFrame:
        contests = chain(*self.contests.values())
        rows = [self._trial_row(one, trial) for one in contests for trial in one.trials]
        # As objects, so that a whole number stays one where other models leave its column empty.
        return pd.DataFrame(
            rows, columns=None if rows else [*_TRIAL_COLUMNS, *self._repeat(0)], dtype=object
        )

    def _trial_row(self, contest: Contest, trial: Trial) -> dict[str, Any]:
        seconds, ended_at = round(trial.seconds, 3), round(trial.ended_at, 3)
        own = (
            contest.entry.name,
            trial.number,
            trial.state,
            trial.value,
            seconds,
            trial.error,
            ended_at,
        )
        row = dict(zip(_TRIAL_COLUMNS, own, strict=True)) | self._repeat(contest.repeat)
        params = contest.entry.space.shown(trial.point)
        return row | {f"param_{key}" if key in row else key: one for key, one in params.items()}

    def predictions(self) -> pd.DataFrame:
        dataset, parts = self.dataset, []
        for name, repeats in self.answers.items():
            for repeat, answers in enumerate(repeats):
                rows = self.splits[repeat].test
                columns = {"row": dataset.numbering[rows], "model": name}
                columns |= value_columns(dataset.target, "truth", answers.truth)
                columns |= prediction_columns(dataset.target, answers.outputs, answers.threshold)
                columns |= {} if answers.weight is None else {"weight": answers.weight}
                columns |= {} if dataset.groups is None else {"group": dataset.groups[rows]}
                parts.append(
                    pd.DataFrame(
                        columns | self._repeat(repeat) | {"seen_in_training": self.seen[repeat]}
                    )
                )
        return (
            pd.concat(parts)
            if parts
            else pd.DataFrame(columns=["row", "model", "truth", "prediction"])
        )

    def _repeat(self, repeat: int) -> dict[str, int]:
        return {"repeat": repeat} if self.study.repeats > 1 else {}
