"""Figures of the search: its progress, and the effects of the parameters."""

from collections.abc import Iterator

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

_TRIALS_FOR_IMPORTANCE = 6
_SPAN_FOR_LOG = 60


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
        "A dot is a complete trial; the worst may lie outside the plot.",
        figure,
    )


def _importances(trials: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The share of the scores' ranks that a forest explains by each parameter."""
    from sklearn.ensemble import ExtraTreesRegressor

    coded = trials[keys].apply(
        lambda column: (
            column.rank() if pd.api.types.is_numeric_dtype(column) else pd.factorize(column)[0]
        )
    )
    forest = ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0).fit(
        coded.fillna(-1), trials["value"].rank()
    )
    return pd.Series(forest.feature_importances_, keys).sort_values(ascending=False)


def parameter_effects(run: Run) -> Iterator[Picture]:
    important = {}
    for name, details in run.details["models"].items():
        trials = _complete_trials(run).query("model == @name")
        keys = [key for key in details["searched"] if key in trials.columns]
        if len(trials) >= _TRIALS_FOR_IMPORTANCE and len(keys) > 1:
            important[name] = _importances(trials, keys)
            keys = important[name].index.tolist()
        if main := details["main_params"]:
            keys = list(dict.fromkeys([*(key for key in main if key in keys), *keys]))[:6]
        else:
            keys = keys[:3] if name in important or len(keys) <= 3 else []
        if keys and len(trials) > 1:
            yield _effects(run, name, trials, keys)
    if important:
        yield _importance_bars(run, important)


def _effects(run: Run, name: str, trials: pd.DataFrame, keys: list[str]) -> Picture:
    figure, all_axes = panels(len(keys), 3.4 if len(keys) > 1 else 10, 2.8, sharey=True)
    dots = {"y": trials["value"], "color": colours(run.summary)[name], "alpha": 0.7}
    for key, axes in zip(keys, all_axes, strict=True):
        values = trials[key]
        if not pd.api.types.is_any_real_numeric_dtype(values):
            labels = values.map(lambda value: short(str(value).rpartition(":")[2], 12))
            sns.stripplot(x=labels, size=6, jitter=False, ax=axes, **dots)
        else:
            sns.scatterplot(x=values, ax=axes, **dots)
            if values.max() > _SPAN_FOR_LOG * values.min() > 0:
                log_axis(axes, "x")
            else:
                integers = (values % 1 == 0).all()
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=integers, min_n_ticks=1))
        score_axis(axes.yaxis, run.summary["metric"].iloc[0])
    caption = "Validation scores of complete trials. Other parameters vary too, and the search favours what did well."
    return picture(f"effects-{name}", f"The main parameters of {name}", caption, figure)


def _importance_bars(run: Run, important: dict[str, pd.Series]) -> Picture:
    palette = colours(run.summary)
    figure, all_axes = panels(len(important), 3.6, 1 + 0.24 * max(map(len, important.values())))
    for (name, shares), axes in zip(important.items(), all_axes, strict=True):
        bars = {"color": palette[name], "saturation": 1, "errorbar": None}
        sns.barplot(x=shares.to_numpy(), y=shares.index, ax=axes, **bars)
        axes.set(title=name, xlabel="share of importance", ylabel="")
    caption = "From a forest fitted to the trials; rough when they are few."
    return picture("parameter-importance", "Which parameters matter", caption, figure)
