"""Figures of what the models make of the data. Which are drawn follows from the data's shape."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from PIL import Image

from bakeoff.report.canvas import Picture, colours, legend_above, panels, picture, png, short
from bakeoff.runs.run import Run

_TOP_COLUMNS, _MOST_CLASSES, _MOST_POINTS, _MAP_ROWS = 15, 50, 3_000, 120
# Classes get colours that no model has, so that a colour means one thing on the page.
_TWO_CLASSES = ("#7b3294", "#4d4d4d")


def best_predictions(run: Run) -> pd.DataFrame:
    return run.predictions[run.predictions["model"] == run.best]


def column_importance(run: Run) -> Iterator[Picture]:
    palette = colours(run.summary)
    table = pd.DataFrame({name: one["importance"] for name, one in run.details["models"].items()})
    if table.empty:
        return
    top = table.loc[table[run.best].nlargest(_TOP_COLUMNS).index]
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
    counts, names, small = (
        counts.reindex(columns=labels, fill_value=0),
        [short(one, 14) for one in labels],
        len(labels) <= 12,
    )
    side = 3.4 + 0.12 * len(labels) if small else 4 + 0.11 * len(labels)
    figure, (axes,) = panels(width=side + 1, height=side)
    shade = sns.light_palette(colours(run.summary)[run.best], as_cmap=True)
    sns.heatmap(
        shares, mask=counts == 0, annot=counts if small else False, fmt="d", cmap=shade, vmin=0, vmax=1, square=True,
        xticklabels=names, yticklabels=names, cbar_kws={"label": "share of the true class", "shrink": 0.7}, ax=axes,
    )  # fmt: skip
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
    inputs = pd.DataFrame(cases["x"], columns=[short(one.name, 10) for one in run.schema.inputs])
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
            pd.DataFrame(errors, columns=[short(one, 10) for one in names]),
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


def fitted_curves(run: Run) -> Iterator[Picture]:
    if len(run.details.get("axes", ())) != 1:
        return
    palette, points, target = (
        colours(run.summary),
        run.details["points"],
        run.target,
    )
    figure, (axes,) = panels(width=8, height=4)
    sns.scatterplot(
        x=points["x"][0],
        y=points["y"],
        color="#999999",
        s=14,
        linewidth=0,
        label="scored rows",
        ax=axes,
    )
    for name, details in run.details["models"].items():
        sns.lineplot(
            x=run.details["axes"][0],
            y=details["surface"],
            color=palette[name],
            estimator=None,
            label=name,
            ax=axes,
        )
    what = (
        f"chance that {target.names[0]} is {target.classes[0][1]}"
        if target.task == "binary"
        else target.names[0]
    )
    axes.set(xlabel=short(run.schema.inputs[0].name, 60), ylabel=short(what, 50))
    yield picture(
        "fitted-curves",
        "The fitted curves",
        "Each model's prediction over the range of the input.",
        figure,
    )


def _draw_boundary(axes: Any, run: Run, surface: list[float], title: str) -> None:
    (across, up), points, count = run.details["axes"], run.details["points"], run.target.outputs
    values = np.reshape(surface, (len(up), len(across)))
    tones: Any = _TWO_CLASSES if count == 2 else sns.color_palette("husl", count)
    if count == 2:
        axes.pcolormesh(
            across,
            up,
            values,
            cmap=LinearSegmentedColormap.from_list("", ["#d9bfe3", "white", "#cfcfcf"]),
            vmin=0,
            vmax=1,
            shading="gouraud",
        )
        axes.contour(across, up, values, [0.5], colors="black", linewidths=1.2)
    else:
        axes.pcolormesh(
            across, up, values, cmap=ListedColormap(tones), vmin=-0.5, vmax=count - 0.5, alpha=0.25
        )
    size = 70 if len(points["y"]) < 30 else 7
    axes.scatter(
        *points["x"],
        c=points["y"],
        cmap=ListedColormap(tones),
        vmin=-0.5,
        vmax=count - 0.5,
        s=size,
        linewidth=0,
    )
    first, second = (short(one.name, 30) for one in run.schema.inputs)
    axes.set(title=title, xlabel=first, ylabel=second)
    axes.grid(visible=False)


def decision_boundaries(run: Run) -> Iterator[Picture]:
    if len(run.details.get("axes", ())) != 2:
        return
    models, labels = run.details["models"], run.target.classes[0]
    figure, all_axes = panels(len(models), 3.5, 3.3, across=2 if len(models) == 4 else 3)
    for (name, details), axes in zip(models.items(), all_axes, strict=True):
        _draw_boundary(axes, run, details["surface"], name)
    key = f" Purple is {labels[0]}, grey is {labels[1]}." if len(labels) == 2 else ""
    yield picture("boundaries", "Decision boundaries", f"Dots are scored rows.{key}", figure)
    moving = sorted(
        (name for name in models if len(models[name]["frames"]) > 1),
        key=lambda name: name != run.best,
    )
    for name in moving[:1]:
        steps, images = list(models[name]["frames"].items()), []
        figure, (axes,) = panels(width=3.6, height=3.4)
        for step, surface in steps:
            axes.clear()
            _draw_boundary(axes, run, surface, f"{name}, pass {step}")
            images.append(Image.open(io.BytesIO(png(figure))).convert("RGB"))
            figure.set_layout_engine("none")
        gif = io.BytesIO()
        images[0].save(
            gif,
            "GIF",
            save_all=True,
            append_images=images[1:],
            duration=[350] * (len(images) - 1) + [2_000],
            loop=0,
        )
        yield Picture(
            f"boundary-{name}.gif",
            f"How {name} learned",
            "Its boundary during the final fit.",
            gif.getvalue(),
        )
