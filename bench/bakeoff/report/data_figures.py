"""Figures of what the models make of the data. Which are drawn follows from the data's shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns

from bakeoff.report.canvas import Picture, colours, legend_above, panels, picture, short
from bakeoff.runs.run import Run

_TOP_COLUMNS, _MOST_CLASSES, _MOST_POINTS, _MAP_ROWS = 15, 50, 3_000, 120


def best_predictions(run: Run) -> pd.DataFrame:
    return run.predictions[run.predictions["model"] == run.best]


def column_importance(run: Run) -> Iterator[Picture]:
    palette = colours(run.summary)
    table = pd.DataFrame(
        {
            name: model["importance"]
            for name, model in run.details["models"].items()
            if model["importance"]
        }
    )
    if table.empty:
        return
    top = table.loc[table.get(run.best, table.iloc[:, 0]).nlargest(_TOP_COLUMNS).index]
    figure, (axes,) = panels(height=1.2 + len(top) * (0.1 + 0.07 * min(top.shape[1], 5)))
    long = (
        top.rename_axis("_column")
        .reset_index()
        .melt("_column", var_name="_model", value_name="_rise")
    )
    sns.barplot(
        long,
        x="_rise",
        y="_column",
        hue="_model",
        palette=palette,
        saturation=1,
        errorbar=None,
        linewidth=0,
        ax=axes,
    )
    axes.set_yticks(range(len(top)), map(short, top.index))
    axes.set(
        xlabel=f"how much worse {run.details['importance_metric'].replace('_', ' ')} gets",
        ylabel="",
    )
    legend_above(axes)
    caption = "Each column is shuffled in turn, on a sample of the test rows. Columns that say the "
    caption += "same thing hide each other."
    if len(table) < (run.schema.matrix_width or len(run.schema.inputs)):
        caption += f" Only the {len(table)} that go most with the target were tried."
    yield picture("column-importance", "Which columns matter", caption, figure)


def confusion(run: Run) -> Iterator[Picture]:
    if run.target.task not in ("binary", "multiclass"):
        return
    rows = best_predictions(run)
    labels = rows["truth"].value_counts().index[:_MOST_CLASSES].tolist()
    if len(run.target.classes[0]) <= 30:
        labels = list(run.target.classes[0])
    counts = pd.crosstab(rows["truth"], rows["prediction"]).reindex(index=labels, fill_value=0)
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).reindex(
        columns=labels, fill_value=0
    )
    counts = counts.reindex(columns=labels, fill_value=0)
    names = [short(label, 14) for label in labels]
    small = len(labels) <= 12
    side = 3.4 + 0.12 * len(labels) if small else 4 + 0.11 * len(labels)
    figure, (axes,) = panels(width=side + 1, height=side)
    shade = sns.light_palette(colours(run.summary)[run.best], as_cmap=True)
    sns.heatmap(
        shares,
        mask=counts == 0,
        annot=counts if small else False,
        fmt="d",
        cmap=shade,
        vmin=0,
        vmax=1,
        square=True,
        xticklabels=names,
        yticklabels=names,
        cbar_kws={"label": "share of the true class", "shrink": 0.7},
        ax=axes,
    )
    axes.tick_params(labelsize=9 if small else 7)
    axes.tick_params(axis="y", rotation=0)
    axes.grid(visible=False)
    axes.set(xlabel="predicted", ylabel="true")
    order = (
        ""
        if len(run.target.classes[0]) <= 30
        else f" The {len(labels)} commonest classes, the commonest first."
    )
    yield picture(
        "confusion",
        f"What {run.best} confuses",
        f"Off the diagonal are its mistakes.{order}",
        figure,
    )


def residuals(run: Run) -> Iterator[Picture]:
    if run.target.task != "regression" or len(run.target.names) > 1:
        return
    rows, colour = best_predictions(run), colours(run.summary)[run.best]
    rows = rows.assign(residual=rows["truth"] - rows["prediction"])
    figure, (against, spread) = panels(2, 5.0, 3.4)
    shown = rows.sample(min(len(rows), _MOST_POINTS), random_state=0)
    sns.scatterplot(
        shown, x="prediction", y="residual", color=colour, s=14, alpha=0.5, linewidth=0, ax=against
    )
    against.axhline(0, color="#444444", linewidth=1)
    sns.histplot(rows, x="residual", color=colour, bins=40, ax=spread)
    for axes in (against, spread):
        axes.locator_params(axis="x", nbins=5)
    yield picture(
        "residuals",
        f"The errors of {run.best}",
        "A residual is the truth less the prediction.",
        figure,
    )


def truth_table(run: Run) -> Iterator[Picture]:
    if "cases" not in run.details or run.target.task == "regression":
        return
    cases, rows = run.details["cases"], best_predictions(run)
    outputs = rows.filter(regex="^proba_").iloc[cases["rows"]].reset_index(drop=True)
    outputs.columns = [short(name.removeprefix("proba_"), 10) for name in outputs.columns]
    inputs = pd.DataFrame(
        cases["x"], columns=[short(column.name, 10) for column in run.schema.inputs]
    )
    figure, (left, right) = panels(2, 4.2, 1.6 + 0.2 * len(inputs), sharey=True)
    shade = sns.light_palette(colours(run.summary)[run.best], as_cmap=True)
    sns.heatmap(inputs, cmap="Greys", linewidths=1, ax=left)
    sns.heatmap(outputs, cmap=shade, vmin=0, vmax=1, linewidths=1, ax=right)
    left.set(title="input", ylabel="case")
    right.set(title=f"output of {run.best}")
    yield picture("truth-table", "Inputs and outputs", "One line for each distinct row.", figure)


def error_map(run: Run) -> Iterator[Picture]:
    names = run.target.names
    if len(names) < 2:
        return
    palette, models = colours(run.summary), list(run.details["models"])
    figure, all_axes = panels(len(models), 4.2, 4.2)
    for model, axes in zip(models, all_axes, strict=True):
        rows = run.predictions[run.predictions["model"] == model].head(_MAP_ROWS)
        truth, predicted = (
            rows[[f"{side}_{name}" for name in names]].to_numpy()
            for side in ("truth", "prediction")
        )
        errors = (
            np.abs(truth - predicted)
            if run.target.task == "regression"
            else (truth != predicted) * 1.0
        )
        shade = sns.light_palette(palette[model], as_cmap=True)
        sns.heatmap(
            pd.DataFrame(errors, columns=[short(name, 10) for name in names]),
            cmap=shade,
            vmin=0,
            vmax=errors.max() or 1,
            cbar=run.target.task == "regression",
            ax=axes,
        )
        axes.set(
            title=model + ": none wrong here" * (not errors.any()), xlabel="target", ylabel="row"
        )
    yield picture(
        "error-map",
        "Where the errors are",
        f"Colour marks an error, in up to {_MAP_ROWS} scored rows.",
        figure,
    )
