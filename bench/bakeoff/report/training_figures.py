"""Figures of how the models learned."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import seaborn as sns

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


def _steps(curve: dict[str, float]) -> dict[str, Any]:
    return {"x": np.array(list(curve), int), "y": np.array(list(curve.values()))}


def learning_curves(run: Run) -> Iterator[Picture]:
    palette, models = colours(run.summary), run.details["models"]
    if drawn := {name: model for name, model in models.items() if model["curves"]}:
        figure, all_axes = panels(len(drawn), 3.4, 3.0)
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
                xlabel=details["iteration"],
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
        name: model["training_score"] for name, model in models.items() if model["training_score"]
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
            "On up to 1,000 training rows, as the first member is trained again.",
            figure,
        )


def activation_gallery(run: Run) -> Iterator[Picture]:
    galleries = [
        model["activations"]
        for model in run.details["models"].values()
        if model["activations"] and model["searched"] == ["activation"]
    ]
    if curves := {
        name: values for gallery in galleries for name, values in gallery["curves"].items()
    }:
        figure, all_axes = panels(
            len(curves), 2.6, 2.0, across=3 if len(curves) in (5, 6) else 4, share="x"
        )
        for (name, values), axes in zip(curves.items(), all_axes, strict=True):
            sns.lineplot(x=galleries[0]["x"], y=values, color="#444444", estimator=None, ax=axes)
            axes.set(title=short(name.rpartition(":")[2]))
        caption = "The output of one Keras neuron with weight 2 and bias 0."
        caption += " PReLU learns its slope; here it is 0.25." * ("prelu" in curves)
        yield picture("activations", "The activations that were searched", caption, figure)
