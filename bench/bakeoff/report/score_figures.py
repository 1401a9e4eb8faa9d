"""Figures of the comparison: scores, intervals and cost."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import seaborn as sns

from bakeoff.report.canvas import (
    Picture,
    colours,
    legend_above,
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


def score_against_time(run: Run) -> Iterator[Picture]:
    summary = run.summary.dropna(subset="score")
    palette = colours(run.summary)
    held_out = run.facts["held_out"]
    summary = summary.assign(seconds=summary["search_seconds"] + summary["fit_seconds"])
    figure, (ranking, axes) = panels(2, 5.0, 3.4)
    draw_scores(ranking, summary, palette, held_out)
    sns.scatterplot(
        summary,
        x="seconds",
        y="score",
        hue="model",
        style="model",
        palette=palette,
        s=90,
        ax=axes,
        zorder=3,
    )
    if held_out:
        axes.vlines(
            summary["seconds"],
            summary["ci_low"],
            summary["ci_high"],
            [palette[model] for model in summary["model"]],
            linewidth=2,
            alpha=0.6,
        )
    axes.set(
        xlabel="wall-clock seconds, search and final fit", xlim=(0, summary["seconds"].max() * 1.1)
    )
    legend_above(axes)
    for axis in (ranking.xaxis, axes.yaxis):
        score_axis(axis, summary["metric"].iloc[0], "test" if held_out else "training")
    caption = (
        "Bars are 95% intervals. Bars that overlap settle nothing; the paired gaps do."
        if held_out
        else "Scored on the training rows."
    )
    yield picture("scores", "Score and cost", caption, figure)
