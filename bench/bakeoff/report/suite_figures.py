"""Figures of models' ranks over many data sets."""

import numpy as np
import pandas as pd

from bakeoff.evaluation.ranking import Ranking
from bakeoff.report.canvas import Picture, panels, picture, short
from bakeoff.report.score_figures import against_cost
from bakeoff.runs.suite import Suite


def tied_runs(ranking: Ranking) -> list[tuple[int, int]]:
    """The longest stretches of neighbours in rank of which no two differ, as first and last place."""
    models, found = ranking.ranks["model"].tolist(), list[tuple[int, int]]()
    for first in range(len(models)):
        last = first
        while last + 1 < len(models) and {*models[first : last + 1]} <= {
            *ranking.ties_of(models[last + 1])
        }:
            last += 1
        if last > max(first, found[-1][1] if found else 0):
            found.append((first, last))
    return found


def critical_differences(ranking: Ranking, palette: dict[str, str]) -> Picture:
    ranks, ties = ranking.ranks, tied_runs(ranking)
    count, top = len(ranks), 0.4 + 0.45 * len(ties)
    figure, (axes,) = panels(height=1.1 + 0.26 * (top + count))
    for place, (model, rank) in enumerate(zip(ranks["model"], ranks["mean_rank"], strict=True)):
        depth = top + 0.6 + place
        axes.plot(
            [rank, rank, 1], [0, depth, depth], color=palette[model], linewidth=1.8, clip_on=False
        )
    for row, (first, last) in enumerate(ties):
        ends = ranks["mean_rank"][[first, last]] + [-0.03, 0.03]
        axes.plot(ends, [0.5 + 0.45 * row] * 2, color="black", linewidth=4, zorder=3)
    labels = [
        f"{short(model, 14)} {rank:.2f}"
        for model, rank in zip(ranks["model"], ranks["mean_rank"], strict=True)
    ]
    axes.set_yticks(top + 0.6 + np.arange(count), labels)
    axes.set(
        xlim=(0.95, count + 0.05),
        ylim=(top + count, 0),
        xticks=range(1, count + 1, 1 + count // 12),
        title="mean rank",
    )
    axes.tick_params(top=True, labeltop=True, labelbottom=False)
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.grid(visible=False)
    caption = "Rank 1 is the best. A black bar joins models that the tests cannot tell apart."
    return picture("critical-differences", "Critical differences", caption, figure)


def rank_against_time(suite: Suite, palette: dict[str, str]) -> Picture:
    scores = suite.scores
    costs = pd.DataFrame(
        {
            "seconds for one fit": scores["single_fit_seconds"],
            "seconds to predict 1,000 rows": 1_000
            * scores["predict_seconds"]
            / scores["test_rows"],
        }
    ).dropna(axis=1, how="all")
    typical = np.exp(pd.DataFrame(np.log(costs.clip(lower=1e-3))).groupby(scores["model"]).mean())
    figure, all_axes = panels(costs.shape[1], 4.2, 3.5)
    for axes, cost in zip(all_axes, costs, strict=True):
        against_cost(axes, suite.ranks.join(typical, on="model"), str(cost), "mean_rank", palette)
        axes.set(ylabel="mean rank", ylim=(len(suite.models) + 0.2, 0.8))
    caption = "Times are geometric means over the data sets. Up and to the left is better."
    return picture("rank-and-time", "Rank against time", caption, figure)
