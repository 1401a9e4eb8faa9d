"""Figures of what the models make of the data. Which are drawn follows from the data's shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from bakeoff.evaluation.verdict import PERCENTAGES
from bakeoff.metrics.metric import short_name
from bakeoff.metrics.thresholds import Confusion
from bakeoff.report.canvas import Picture, colours, panels, picture, short
from bakeoff.report.tables import best_predictions, class_name
from bakeoff.runs.run import Run

_TOP_COLUMNS, _MOST_CLASSES, _MOST_POINTS, _MAP_ROWS = 15, 12, 3_000, 120
_CALIBRATION_BINS = 10


def column_importance(run: Run) -> Iterator[Picture]:
    """Of the default model, or of another if a later model took over as the default."""
    models = sorted(run.details["models"].items(), key=lambda item: item[0] != run.best)
    for name, details in [item for item in models if item[1]["importance"]][:1]:
        tried = len(details["importance"])
        caption = "Each column is shuffled in turn, on a sample of the test rows. "
        caption += "Columns that say the same thing hide each other."
        caption += f" Only the {tried} that go most with the target were tried." * (
            tried < len(run.schema.inputs)
        )
        figure = _importance_bars(run, name, details["importance"], details["effects"])
        yield picture(
            "column-importance", f"Which columns matter to {name}", caption + _arrows(run), figure
        )
    for name, details in [
        item for item in models if item[1]["words"] and item[1]["words"]["losses"]
    ][:1]:
        is_text = (
            run.schema.matrix_width is None or run.facts["study"]["data"]["builtin"] == "reuters"
        )
        what = "word" if is_text else "column"
        caption = f"Each {what} is shuffled among the test rows in turn, if a quicker test made it a candidate."
        figure = _importance_bars(
            run, name, details["words"]["losses"], details["words"]["effects"]
        )
        yield picture(
            "word-importance", f"Which {what}s matter to {name}", caption + _arrows(run), figure
        )


def _arrows(run: Run) -> str:
    if run.target.task == "binary":
        return f" ↑: a higher value makes {class_name(run, run.target.classes[0][1])} more likely. ↓: less likely."
    if run.target.outputs == 1:
        return " ↑: a higher value raises the prediction. ↓: it lowers it."
    return " An arrow points to the output that a higher value raises most."


def _importance_bars(
    run: Run, model: str, losses: dict[str, float], effects: dict[str, list[int]]
) -> Figure:
    def labelled(name: str) -> str:
        output, sign = effects.get(name, (0, 0))
        if run.target.task == "binary" or run.target.outputs == 1:
            return short(name) + ("", " ↑", " ↓")[sign]
        outputs = run.target.classes[0] if run.target.task == "multiclass" else run.target.names
        return short(name, 16) + f" → {short(class_name(run, outputs[output]), 12)}" * (sign > 0)

    metric = run.details["importance_metric"]
    top, in_points = pd.Series(losses).nlargest(_TOP_COLUMNS), metric in PERCENTAGES
    figure, (axes,) = panels(height=0.9 + 0.22 * len(top))
    axes.barh(range(len(top)), top * (100 if in_points else 1), color=colours(run.summary)[model])
    axes.set_yticks(range(len(top)), map(labelled, top.index))
    axes.set(
        xlabel=f"{short_name(metric)} worse by" + ", points" * in_points,
        ylim=(len(top) - 0.4, -0.6),
    )
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="y", visible=False)
    return figure


def confusion(run: Run) -> Iterator[Picture]:
    if run.target.task not in ("binary", "multiclass"):
        return
    rows, labels = best_predictions(run), list(run.target.classes[0])
    is_part = len(labels) > _MOST_CLASSES
    labels = rows["truth"].value_counts().index[:_MOST_CLASSES].tolist() if is_part else labels
    counts = pd.crosstab(rows["truth"], rows["prediction"]).reindex(index=labels, fill_value=0)
    totals, counts = counts.sum(axis=1).clip(lower=1), counts.reindex(columns=labels, fill_value=0)
    names, side = [short(class_name(run, label), 12) for label in labels], 2.8 + 0.15 * len(labels)
    figure, (axes,) = panels(width=side, height=side)
    sns.heatmap(
        counts.div(totals, axis=0),
        mask=counts == 0,
        annot=counts,
        annot_kws={"size": 10 if len(labels) < 7 else 8},
        fmt="d",
        cmap=sns.light_palette(colours(run.summary)[run.best], as_cmap=True),
        vmin=0,
        vmax=1,
        xticklabels=names,
        yticklabels=names,
        cbar=False,
        ax=axes,
    )
    axes.tick_params(axis="y", rotation=0)
    axes.grid(visible=False)
    axes.set(xlabel="predicted", ylabel="true")
    caption = "Off the diagonal are its mistakes. The shade is the share of the true class."
    caption += f" These are the {len(labels)} commonest classes." * is_part
    yield picture("confusion", f"What {run.best} confuses", caption, figure)


def two_classes(run: Run) -> Iterator[Picture]:
    if run.target.task != "binary":
        return
    figure, (precision, roc, calibration) = panels(3, 3.4, 3.2)
    predictions, colour = run.scored_predictions(run.best), colours(run.summary)[run.best]
    chances = predictions.outputs[:, 1]
    cuts = np.union1d(np.quantile(chances, 1 - np.geomspace(1e-4, 1, 400)), [-1, 1])
    curve, chosen = (
        Confusion.at(predictions, np.array(at)) for at in (cuts, [predictions.threshold])
    )
    for at, style in (
        (curve, {}),
        (chosen, {"marker": "o", "markeredgecolor": "black", "markersize": 7}),
    ):
        precision.plot(at.recall[at.tp > 0], at.precision[at.tp > 0], color=colour, **style)
        roc.plot(1 - at.swapped.recall, at.recall, color=colour, **style)
    bins = pd.DataFrame({"chance": chances, "truth": predictions.truth, "weight": 1.0}).mul(
        predictions.weights, axis=0
    )
    # Rows are binned by the square root of their chance, which spreads out a rare class's small ones.
    sums = bins.groupby(
        np.minimum(np.sqrt(chances) * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    ).sum()
    calibration.plot(
        sums["chance"] / sums["weight"], sums["truth"] / sums["weight"], "o-", color=colour
    )
    for axes in (roc, calibration):
        axes.axline((0, 0), slope=1, color="#999999", linewidth=1, linestyle="--")
    ends = {"xlim": (-0.03, 1.03), "ylim": (-0.03, 1.03)}
    precision.set(title="precision and recall", xlabel="recall", ylabel="precision", **ends)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="recall", **ends)
    calibration.set(
        title="calibration", xlabel="predicted probability", ylabel="observed share", **ends
    )
    positive = class_name(run, run.target.classes[0][1])
    caption = f"On the test rows, for the class {positive}. The ringed dot is the threshold that predict uses."
    yield picture("two-classes", f"The probabilities of {run.best}", caption, figure)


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
    figure, (left, right) = panels(2, 4.2, 1.6 + 0.2 * len(inputs), share="y")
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
