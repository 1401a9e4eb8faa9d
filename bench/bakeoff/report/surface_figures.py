"""Figures of the predictions over the whole input space, where it has one or two dimensions."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from PIL import Image

from bakeoff.report.canvas import Picture, colours, panels, picture, png, short
from bakeoff.runs.ownership import FIGURE_MARK
from bakeoff.runs.run import Run

# Classes get colours that no model has, so that a colour means one thing on the page.
_TWO_CLASSES = ("#7b3294", "#4d4d4d")


def fitted_curves(run: Run) -> Iterator[Picture]:
    if len(run.details.get("axes", ())) != 1:
        return
    palette = colours(run.summary)
    points = run.details["points"]
    target = run.target
    figure, (axes,) = panels()
    sns.scatterplot(
        x=points["x"][0],
        y=points["y"],
        color="#999999",
        s=14,
        linewidth=0,
        label="scored rows",
        ax=axes,
    )
    for name, details in _with_surface(run).items():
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
    axes.set(xlabel=short(run.schema.inputs[0].name, 44), ylabel=short(what, 36))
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
    first, second = (short(column.name, 30) for column in run.schema.inputs)
    axes.set(title=title, xlabel=first, ylabel=second)
    axes.grid(visible=False)


def decision_boundaries(run: Run) -> Iterator[Picture]:
    if len(run.details.get("axes", ())) != 2:
        return
    models, labels = _with_surface(run), run.target.classes[0]
    figure, all_axes = panels(len(models), 3.4, 3.3, across=2 if len(models) == 4 else 3)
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
            comment=FIGURE_MARK,
            append_images=images[1:],
            duration=[350] * (len(images) - 1) + [2_000],
            loop=0,
        )
        yield Picture(
            f"boundary-{name}.gif",
            f"How {name} learned",
            "The boundary of its first member, as that is trained again.",
            gif.getvalue(),
        )


def _with_surface(run: Run) -> dict[str, Any]:
    return {name: model for name, model in run.details["models"].items() if model["surface"]}
