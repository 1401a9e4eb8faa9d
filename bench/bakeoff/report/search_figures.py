"""Figures of the comparison and of the search."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import MaxNLocator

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
from bakeoff.runs.run import Run

_MLP_KEYS = ("activation", "depth", "width", "optimizer", "dropout")
_TRIALS_FOR_IMPORTANCE = 6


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
            [palette[one] for one in ordered["model"]],
            linewidth=2.5,
        )
    axes.set(ylabel="", ylim=(len(ordered) - 0.4, -0.6))
    score_axis(axes.xaxis, summary["metric"].iloc[0])


def score_against_time(run: Run) -> Iterator[Picture]:
    summary, palette, held_out = (
        run.summary.dropna(subset="score"),
        colours(run.summary),
        run.facts["held_out"],
    )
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
            [palette[one] for one in summary["model"]],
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


def _whole_trials(run: Run) -> pd.DataFrame:
    trials = run.trials[run.trials["state"] == "complete"]
    return trials[trials["repeat"] == 0] if run.facts["study"]["repeats"] > 1 else trials


def best_so_far(run: Run) -> Iterator[Picture]:
    trials, rising = (
        _whole_trials(run).sort_values("ended_at"),
        run.summary["higher_is_better"].iloc[0],
    )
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
    figure, (axes,) = panels(width=10, height=3.4)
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
        "Best so far",
        "A dot is a whole trial; the worst may lie outside the plot.",
        figure,
    )


def _importances(trials: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The share of the scores' ranks that a forest explains by each parameter."""
    from sklearn.ensemble import ExtraTreesRegressor

    coded = trials[keys].apply(
        lambda one: one.rank() if pd.api.types.is_numeric_dtype(one) else pd.factorize(one)[0]
    )
    forest = ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0).fit(
        coded.fillna(-1), trials["value"].rank()
    )
    return pd.Series(forest.feature_importances_, keys).sort_values(ascending=False)


def parameter_effects(run: Run) -> Iterator[Picture]:
    palette, metric, important = colours(run.summary), run.summary["metric"].iloc[0], {}
    for name, details in run.details["models"].items():
        trials = _whole_trials(run).query("model == @name")
        searched = [key for key in details["searched"] if key in trials.columns]
        if len(trials) >= _TRIALS_FOR_IMPORTANCE and len(searched) > 1:
            important[name] = _importances(trials, searched)
        keys = [key for key in _MLP_KEYS if key in searched] if details["kind"] == "mlp" else []
        if not keys or len(trials) < 2:
            continue
        figure, all_axes = panels(len(keys), 3.4 if len(keys) > 1 else 10, 2.8, sharey=True)
        for key, axes in zip(keys, all_axes, strict=True):
            if pd.api.types.is_numeric_dtype(trials[key]):
                sns.scatterplot(trials, x=key, y="value", color=palette[name], alpha=0.7, ax=axes)
                axes.xaxis.set_major_locator(
                    MaxNLocator(5, integer=key != "dropout", min_n_ticks=1)
                )
            else:
                labels = trials[key].map(lambda one: short(str(one).rpartition(":")[2], 12))
                sns.stripplot(
                    x=labels,
                    y=trials["value"],
                    color=palette[name],
                    alpha=0.7,
                    size=6,
                    jitter=False,
                    ax=axes,
                )
            score_axis(axes.yaxis, metric)
        caption = "Validation scores of whole trials. Other parameters vary too, and the search favours what did well."
        yield picture(f"effects-{name}", f"The effect of each parameter on {name}", caption, figure)
    if important:
        figure, all_axes = panels(len(important), 3.6, 1 + 0.24 * max(map(len, important.values())))
        for (name, shares), axes in zip(important.items(), all_axes, strict=True):
            sns.barplot(
                x=shares.to_numpy(),
                y=shares.index,
                color=palette[name],
                saturation=1,
                errorbar=None,
                ax=axes,
            )
            axes.set(title=name, xlabel="share of importance", ylabel="")
        yield picture(
            "parameter-importance",
            "Which parameters matter",
            "From a forest fitted to the trials; rough when they are few.",
            figure,
        )


def _steps(curve: dict[str, float]) -> dict[str, Any]:
    return {"x": np.array(list(curve), int), "y": np.array(list(curve.values()))}


def learning_curves(run: Run) -> Iterator[Picture]:
    palette, models = colours(run.summary), run.details["models"]
    if drawn := {name: one for name, one in models.items() if one["curves"]}:
        figure, all_axes = panels(len(drawn), 5.0 if len(drawn) < 3 else 3.6, 3.0)
        for (name, details), axes in zip(drawn.items(), all_axes, strict=True):
            for label, curve in details["curves"].items():
                dashes = "-" if label == "training loss" else "--"
                sns.lineplot(
                    **_steps(curve),
                    color=palette[name],
                    linestyle=dashes,
                    marker="o" if len(curve) < 3 else "",
                    estimator=None,
                    label=label,
                    ax=axes,
                )
            axes.set(
                title=name,
                xlabel="round" if details["kind"] == "xgboost" else "epoch",
                ylabel="loss",
            )
            losses = np.concatenate([_steps(curve)["y"] for curve in details["curves"].values()])
            if losses.max() > 20 * losses.min() or len(losses) > 120:
                log_axis(axes, "x")
                log_axis(axes, "y")
        caption = (
            "Of a tuned model's best trial, or a recipe's fit. Losses differ, so compare shapes."
        )
        yield picture("learning-curves", "Learning curves", caption, figure)
    if scored := {
        name: one["training_score"] for name, one in models.items() if one["training_score"]
    }:
        figure, (axes,) = panels()
        for name, curve in scored.items():
            sns.lineplot(
                **_steps(curve),
                color=palette[name],
                marker=".",
                estimator=None,
                label=name,
                ax=axes,
            )
        axes.set(xlabel="pass over the rows")
        legend_above(axes)
        log_axis(axes, "x")
        score_axis(axes.yaxis, run.summary["metric"].iloc[0], "training")
        yield picture(
            "training-score",
            "The score during training",
            "On up to 1,000 training rows, in the final fit.",
            figure,
        )


def activation_gallery(run: Run) -> Iterator[Picture]:
    galleries = [
        one["activations"] for one in run.details["models"].values() if "activations" in one
    ]
    if curves := {
        name: values for gallery in galleries for name, values in gallery["curves"].items()
    }:
        figure, all_axes = panels(
            len(curves), 2.6, 2.0, across=3 if len(curves) in (5, 6) else 4, sharex=True
        )
        for (name, values), axes in zip(curves.items(), all_axes, strict=True):
            sns.lineplot(x=galleries[0]["x"], y=values, color="#444444", estimator=None, ax=axes)
            axes.set(title=short(name.rpartition(":")[2]))
        caption = "The output of one Keras neuron with weight 2 and bias 0."
        caption += " PReLU learns its slope; here it is 0.25." * ("prelu" in curves)
        yield picture("activations", "The activations that were searched", caption, figure)
