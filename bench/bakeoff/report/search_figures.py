"""Figures of the search: its progress, and the effects of the parameters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bakeoff.evaluation.verdict import PERCENTAGES
from bakeoff.metrics.metric import short_name
from bakeoff.report.canvas import (
    Picture,
    colours,
    legend_above,
    log_axis,
    panels,
    picture,
    score_axis,
    short,
)
from bakeoff.report.tables import setting, tried_values
from bakeoff.runs.ablation import read_ablations
from bakeoff.runs.run import Run

_SPAN_FOR_LOG, _LEAST_TRIALS, _LETTERS_ACROSS = 60, 4, 36


def _complete_trials(run: Run) -> pd.DataFrame:
    trials = run.trials[run.trials["state"] == "complete"]
    return trials[trials["repeat"] == 0] if run.facts["study"]["repeats"] > 1 else trials


def best_so_far(run: Run) -> Iterator[Picture]:
    trials = _complete_trials(run).sort_values("ended_at")
    rising = run.summary["higher_is_better"].iloc[0]
    if trials["model"].is_unique:
        return
    values = trials.groupby("model")["value"]
    trials = trials.assign(best=values.cummax() if rising else values.cummin())
    ends = (
        trials.groupby("model")
        .tail(1)
        .assign(
            ended_at=lambda last: last["model"].map(run.trials.groupby("model")["ended_at"].max())
        )
    )
    figure, (axes,) = panels()
    style = {"x": "ended_at", "hue": "model", "palette": colours(run.summary), "ax": axes}
    sns.lineplot(
        pd.concat([trials, ends], ignore_index=True),
        y="best",
        drawstyle="steps-post",
        estimator=None,
        linewidth=2,
        **style,
    )
    limits = axes.get_ylim()
    sns.scatterplot(trials, y="value", alpha=0.55, s=26, legend=False, **style)
    # A few hopeless trials would squash the rest.
    typical = trials["value"].quantile(0.2 if rising else 0.8)
    axes.set(
        xlabel="seconds of search",
        xlim=(0, None),
        ylim=(min(limits[0], typical), max(limits[1], typical)),
    )
    legend_above(axes)
    score_axis(axes.yaxis, run.summary["metric"].iloc[0], "validation")
    yield picture(
        "best-so-far",
        "The best score so far",
        "A dot is a complete trial; the worst may lie outside the plot.",
        figure,
    )


def parameter_effects(run: Run) -> Iterator[Picture]:
    for name, details in run.details["models"].items():
        trials = _complete_trials(run).query("model == @name")
        searched = [key for key in details["searched"] if key in trials.columns]
        keys = [key for key in details["main_params"] if key in searched] or searched[:3]
        if keys and len(trials) >= (2 if details["grid_size"] else _LEAST_TRIALS):
            yield _effects(run, name, trials, keys)


def _effects(run: Run, name: str, trials: pd.DataFrame, keys: list[str]) -> Picture:
    figure, all_axes = panels(len(keys), 3.4 if len(keys) > 1 else 4.6, 2.7, share="y")
    dots = {"y": trials["value"], "color": colours(run.summary)[name], "alpha": 0.7}
    for key, axes in zip(keys, all_axes, strict=True):
        values = trials[key]
        if len(counts := tried_values(values)):
            # By place, since two labels may be the same once they are shortened.
            places = {value: at for at, value in enumerate(counts.index)}
            sns.scatterplot(x=values.map(places), ax=axes, **dots)
            _label_values(axes, counts)
            axes.set(xlabel=key, xlim=(-0.5, len(counts) - 0.5))
        else:
            sns.scatterplot(x=values, ax=axes, **dots)
            if values.max() > _SPAN_FOR_LOG * values.min() > 0:
                log_axis(axes, "x")
            else:
                axes.xaxis.set_major_locator(
                    MaxNLocator(5, integer=(values % 1 == 0).all(), min_n_ticks=1)
                )
        score_axis(axes.yaxis, run.summary["metric"].iloc[0])
    caption = (
        "Validation scores of complete trials, with their counts. Other parameters vary too, and the search "
        "favours what did well, so this does not show what matters. bakeoff ablate does."
    )
    return picture(f"effects-{name}", f"What was tried for {name}", caption, figure)


def _label_values(axes: Axes, counts: pd.Series) -> None:
    names = [short(setting(value).rpartition(":")[2], 14) for value in counts.index]
    is_crowded = max(map(len, names)) * len(names) > _LETTERS_ACROSS
    gap = " " if is_crowded else "\n"
    labels = [f"{name}{gap}({count})" for name, count in zip(names, counts, strict=True)]
    axes.set_xticks(range(len(labels)), labels)
    if is_crowded:
        axes.set_xticklabels(labels, rotation=45, ha="right", rotation_mode="anchor")


def ablations(run: Run) -> Iterator[Picture]:
    for found in read_ablations(run):
        table, colour = found.table.dropna(subset="gap"), colours(run.summary)[found.model]
        figure, (axes,) = panels(height=0.9 + 0.22 * len(table))
        places, scale = np.arange(len(table)), 100 if found.metric in PERCENTAGES else 1
        axes.axvline(0, color="#444444", linewidth=1)
        axes.hlines(places, scale * table["ci_low"], scale * table["ci_high"], colour, linewidth=2)
        axes.scatter(
            scale * table["gap"], places, c=np.where(table["is_best"], "#444444", colour), zorder=3
        )
        names = table["parameter"] + " " + table["value"] + np.where(table["is_best"], " *", "")
        axes.set_yticks(places, [short(name, 26) for name in names])
        axes.set(
            ylim=(len(table) - 0.5, -0.5),
            xlabel=f"change in {short_name(found.metric)}" + ", points" * (scale > 1),
        )
        axes.locator_params(axis="x", nbins=5)
        caption = "Bars are 95% intervals that hold together. One that crosses the line shows no clear effect."
        yield picture(
            f"ablation-{found.model}", f"One change at a time to {found.model}", caption, figure
        )
