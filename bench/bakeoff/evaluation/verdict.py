"""Who wins, if anyone: for each pair, and in one sentence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

from bakeoff.evaluation.intervals import Interval, PairedBootstrap
from bakeoff.metrics.metric import short_name
from bakeoff.text import listed

TOO_CLOSE = "too close to call"
PERCENTAGES = ("accuracy", "balanced_accuracy", "cell_accuracy")
_CLEARLY_CHEAPER, _CLEAR_SECONDS = 2.0, 0.5
_ADVISED_REPEATS, _MOST_REPEATS = 10, 30


@dataclass(frozen=True)
class PairedGap:
    a: str
    b: str
    interval: Interval
    """Of a's score less b's."""
    winner: str | None


def compare_pairs(bootstrap: PairedBootstrap, models: Sequence[str] = ()) -> list[PairedGap]:
    """Among `models`, or else all. The intervals hold together."""
    pairs = list(combinations(models or bootstrap.predictions, 2))
    gaps = []
    for a, b in pairs:
        gap = bootstrap.gap(a, b, len(pairs))
        ahead = a if bootstrap.metric.sign * gap.value > 0 else b
        gaps.append(PairedGap(a, b, gap, ahead if gap.excludes_zero else None))
    return gaps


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
    bootstrap: PairedBootstrap,
    gaps: Sequence[PairedGap],
    seconds: Mapping[str, float],
    held_out: bool,
    is_timed_well: bool = True,
) -> str:
    """On the models in `seconds`, which says what each takes to fit and to predict."""
    metric = bootstrap.metric
    scores = {
        name: float(repeats.mean()) for name, repeats in bootstrap.scores.items() if name in seconds
    }
    leader, *others = sorted(scores, key=lambda name: -metric.sign * scores[name])
    score = f"{short_name(metric.name)} {format_score(metric.name, scores[leader])}"
    if not held_out:
        best = [name for name in (leader, *others) if scores[name] == scores[leader]]
        return f"On the training rows, with none held out, {listed(best)} reach{'es' * (len(best) == 1)} {score}."
    if not others:
        advice = _on_repeats(bootstrap, list(scores), leader, None)
        return f"{leader} reaches {score}; there is no other model to compare it with.{advice}"
    against = {gap.a if gap.b == leader else gap.b: gap for gap in gaps if leader in (gap.a, gap.b)}
    close = [name for name in others if against[name].winner is None]
    rival = (close or others)[0]
    interval, sign = (
        against[rival].interval,
        metric.sign * (1 if against[rival].a == leader else -1),
    )
    gap, low, high = (
        format_score(metric.name, value + 0.0, points=True)
        for value in (sign * interval.value, *sorted((sign * interval.low, sign * interval.high)))
    )
    unit = " points" * (metric.name in PERCENTAGES)
    lead = f"ahead of {rival} by {gap}{unit}" if interval.value else f"level with {rival}"
    lead += f" (95% interval {low} to {high})"
    advice = _on_repeats(bootstrap, list(scores), leader, rival if close else None)
    if not close:
        return f"{leader} wins with {score}, {lead}.{advice}"
    cheapest, second, *_ = sorted([leader, *close], key=seconds.__getitem__)
    cost = ""
    if is_timed_well and seconds[second] >= max(
        _CLEARLY_CHEAPER * seconds[cheapest], seconds[cheapest] + _CLEAR_SECONDS
    ):
        digits = 2 if seconds[cheapest] < 1 else 1
        cost = (
            f"; {cheapest} is the cheaper to fit and run "
            f"({seconds[cheapest]:.{digits}f} s against {seconds[second]:.{digits}f} s)"
        )
    return f"It is too close to call between {listed([leader, *close])}: {leader} has {score}, {lead}{cost}.{advice}"


def _on_repeats(
    bootstrap: PairedBootstrap, models: list[str], leader: str, close_rival: str | None
) -> str:
    """A further sentence, where it is the small number of repeats that leaves the answer open."""
    if bootstrap.repeats == 1:
        return ""
    done, advised = bootstrap.repeats, _ADVISED_REPEATS
    lowest, highest = bootstrap.bounds
    # Each interval that says too little, beside what more repeats would make of it.
    vague = []
    for name in models:
        score = bootstrap.uncut_score(name, done)
        if score.low < lowest or score.high > highest:
            vague.append((score, bootstrap.uncut_score(name, advised)))
    if close_rival:
        gap_after = partial(bootstrap.uncut_gap, leader, close_rival, math.comb(len(models), 2))
        for repeats in range(done + 1, _MOST_REPEATS + 1):
            if gap_after(repeats).excludes_zero:
                return (
                    f" More repeats are needed: if the gap holds, about {repeats} would settle it."
                )
        vague.append((gap_after(done), gap_after(advised)))
    if any(now.width > 2 * later.width for now, later in vague):
        return f" More repeats are needed: {done} leave the intervals wide, so try --repeats {advised}."
    return ""
