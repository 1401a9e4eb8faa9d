"""Figures of the comparison: scores, intervals and cost."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import seaborn as sns

from bakeoff.report.canvas import (
    Picture,
    colours,
    legend_above,
    log_axis,
    panels,
    picture,
    score_axis,
)
from bakeoff.runs.run import Run


def draw_scores(
    axes: Any, summary: pd.DataFrame, palette: dict[str, str], intervals: bool = True
) -> None:
    """Each model's score with its interval, the best at the top."""
    ordered = summary.dropna(subset="score").sort_values(
        "score", ascending=not summary["higher_is_better"].iloc[0]
    )
    sns.scatterplot(
        ordered,
        x="score",
        y="model",
        hue="model",
        palette=palette,
        s=90,
        legend=False,
        ax=axes,
        zorder=3,
    )
    if intervals:
        axes.hlines(
            ordered["model"],
            ordered["ci_low"],
            ordered["ci_high"],
            [palette[model] for model in ordered["model"]],
            linewidth=2.5,
        )
    axes.set(ylabel="", ylim=(len(ordered) - 0.4, -0.6))
    score_axis(axes.xaxis, summary["metric"].iloc[0])


def against_cost(axes: Any, table: pd.DataFrame, x: str, y: str, palette: dict[str, str]) -> None:
    """A dot for each model, on a logarithmic axis of seconds. Times below a millisecond are not measured."""
    table = table.dropna(subset=x).assign(**{x: lambda rows: rows[x].clip(lower=1e-3)})
    sns.scatterplot(table, x=x, y=y, hue="model", palette=palette, s=90, ax=axes, zorder=3)
    axes.set(xlim=(table[x].min() / 2, table[x].max() * 2))
    log_axis(axes, "x")
    legend_above(axes)


def score_against_cost(run: Run) -> Iterator[Picture]:
    summary, palette, held_out = (
        run.summary.dropna(subset="score"),
        colours(run.summary),
        run.facts["held_out"],
    )
    summary = summary.assign(predicting=1_000 * summary["predict_seconds"] / summary["test_rows"])
    costs = {
        "single_fit_seconds": "seconds for one fit",
        "predicting": "seconds to predict 1,000 rows",
    }
    costs = {key: text for key, text in costs.items() if key in summary and len(summary) > 1}
    figure, (ranking, *others) = panels(1 + len(costs), 3.45 if costs else 4.6, 3.4)
    draw_scores(ranking, summary, palette, held_out)
    metric, rows = summary["metric"].iloc[0], "test" if held_out else "training"
    score_axis(ranking.xaxis, metric, rows)
    for axes, (key, text) in zip(others, costs.items(), strict=True):
        against_cost(axes, summary, key, "score", palette)
        axes.set(xlabel=text)
        score_axis(axes.yaxis, metric, rows)
    caption = (
        "Bars are 95% intervals. Bars that overlap settle nothing; the paired gaps do. " * held_out
    )
    caption += "One fit is the best configuration on one fold." * ("single_fit_seconds" in costs)
    yield picture("scores", "Score and cost", caption, figure)
