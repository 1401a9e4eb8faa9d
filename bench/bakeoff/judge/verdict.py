"""Who wins, if anyone: for each pair, and in one sentence."""

import math
from functools import partial
from itertools import combinations
from typing import Any

import pandas as pd

from bakeoff.judge.intervals import Evidence
from bakeoff.metrics.metric import Metric

TOO_CLOSE = "too close to call"
PERCENTAGES = ("accuracy", "balanced_accuracy", "cell_accuracy")
COMPARISON_COLUMNS = ["model_a", "model_b", "gap", "ci_low", "ci_high", "verdict"]
_ADVISED_REPEATS, _MOST_REPEATS = 10, 30


def compare_pairs(evidence: Evidence) -> pd.DataFrame:
    rows = []
    for a, b in combinations(evidence.answers, 2):
        gap = evidence.gap(a, b)
        winner = a if evidence.metric.sign * gap.value > 0 else b
        rows.append(
            (a, b, gap.value, gap.low, gap.high, winner if gap.excludes_zero else TOO_CLOSE)
        )
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def format_score(metric: str, value: Any, points: bool = False) -> str:
    """As people say it: 82.3%, a gap of 1.2 (points), 0.4312, or 46,120."""
    if value is None or math.isnan(value):
        return "-"
    if metric in PERCENTAGES:
        if points and 0 < abs(100 * value) < 0.05:
            # An interval that excludes zero must not read as 0.0.
            return f"{100 * value:.1g}"
        return f"{100 * value:.1f}{'' if points else '%'}"
    if (100 if points else 1_000) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    digits = (2 if abs(value) < 1 else 3) if points else 4
    return f"{value:#.{digits}g}".rstrip(".")


def sentence(
    summary: pd.DataFrame,
    comparisons: pd.DataFrame,
    metric: Metric,
    held_out: bool,
    evidence: Evidence | None = None,
) -> str:
    scored = summary.dropna(subset="score").set_index("model")
    if scored.empty:
        return "No model could be scored."
    order = (
        (metric.sign * scored["score"]).sort_values(ascending=False, kind="stable").index.tolist()
    )
    leader, said = order[0], metric.name.replace("_", " ")
    score = f"{said} {format_score(metric.name, scored.at[leader, 'score'])}"
    if not held_out:
        best = [name for name in order if scored.at[name, "score"] == scored.at[leader, "score"]]
        return f"On the training rows, with none held out, {_listed(best)} reach{'es' * (len(best) == 1)} {score}."
    if len(order) == 1:
        advice = _on_repeats(evidence, leader, None)
        return f"{leader} reaches {score}; there is no other model to compare it with.{advice}"
    pairs = {
        frozenset((row["model_a"], row["model_b"])): row for row in comparisons.to_dict("records")
    }
    close = [name for name in order[1:] if pairs[frozenset((leader, name))]["verdict"] == TOO_CLOSE]
    rival = (close or order[1:])[0]
    pair = pairs[frozenset((leader, rival))]
    sign = metric.sign * (1 if pair["model_a"] == leader else -1)
    gap, low, high = (
        format_score(metric.name, value + 0.0, points=True)
        for value in (sign * pair["gap"], *sorted((sign * pair["ci_low"], sign * pair["ci_high"])))
    )
    unit = " points" * (metric.name in PERCENTAGES)
    lead = f"ahead of {rival} by {gap}{unit}" if pair["gap"] else f"level with {rival}"
    lead += f" (95% interval {low} to {high})"
    advice = _on_repeats(evidence, leader, rival if close else None)
    if not close:
        return f"{leader} wins with {score}, {lead}.{advice}"
    cost = (scored["fit_seconds"] + scored["predict_seconds"])[[leader, *close]].sort_values()
    digits = 2 if cost.iloc[0] < 1 else 1
    return (
        f"It is too close to call between {_listed([leader, *close])}: {leader} has {score}, "
        f"{lead}; {cost.index[0]} is the cheaper to fit and run "
        f"({cost.iloc[0]:.{digits}f} s against {cost.iloc[1]:.{digits}f} s).{advice}"
    )


def _on_repeats(evidence: Evidence | None, leader: str, close_rival: str | None) -> str:
    """A further sentence, where it is the small number of repeats that leaves the answer open."""
    if evidence is None or evidence.repeats == 1:
        return ""
    done, advised = evidence.repeats, _ADVISED_REPEATS
    lowest, highest = evidence.bounds
    # Each interval that says too little, beside what more repeats would make of it.
    vague = []
    for name in evidence.answers:
        score = evidence.uncut_score(name, done)
        if score.low < lowest or score.high > highest:
            vague.append((score, evidence.uncut_score(name, advised)))
    if close_rival:
        gap_after = partial(evidence.uncut_gap, leader, close_rival)
        for repeats in range(done + 1, _MOST_REPEATS + 1):
            if gap_after(repeats).excludes_zero:
                return (
                    f" More repeats are needed: if the gap holds, about {repeats} would settle it."
                )
        vague.append((gap_after(done), gap_after(advised)))
    if any(now.width > 2 * later.width for now, later in vague):
        return f" More repeats are needed: {done} leave the intervals wide, so try --repeats {advised}."
    return ""


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
