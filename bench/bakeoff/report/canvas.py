"""What all figures share: their look, each model's colour, and how they become files."""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bakeoff.evaluation.verdict import PERCENTAGES
from bakeoff.runs.ownership import FIGURE_MARK
from bakeoff.study import DEFAULT_MODELS

# Its second orange comes late, so that a fourth model does not look like XGBoost.
PALETTE = [sns.color_palette("colorblind").as_hex()[at] for at in (0, 1, 2, 4, 7, 9, 5, 3, 6, 8)]
_DPI = 120


@dataclass(frozen=True)
class Picture:
    file: str
    title: str
    caption: str
    content: bytes
    wide: bool = False

    @property
    def address(self) -> str:
        return f"data:image/{self.file.rpartition('.')[2]};base64,{base64.b64encode(self.content).decode()}"


@contextmanager
def look() -> Iterator[None]:
    # Without parse_math, a "$" in a user's label would start a formula.
    own: Any = {
        "text.parse_math": False,
        "axes.formatter.useoffset": False,
        "grid.color": "#e8e8e8",
        "axes.edgecolor": "#bbbbbb",
        "font.family": "DejaVu Sans",
    }
    with (
        mpl.rc_context(
            {**sns.axes_style("whitegrid"), **sns.plotting_context("notebook", 0.85), **own}
        ),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def colours(summary: pd.DataFrame) -> dict[str, str]:
    """The built-in models keep their colours from one report to the next."""
    models = summary["model"].unique().tolist()
    kept = {name: PALETTE[at] for at, name in enumerate(DEFAULT_MODELS) if name in models}
    free = [colour for colour in PALETTE if colour not in kept.values()]
    return kept | {
        name: free[at % len(free)]
        for at, name in enumerate(model for model in models if model not in kept)
    }


def panels(
    count: int = 1, width: float = 5.6, height: float = 3.6, across: int = 3, **shared: Any
) -> tuple[Figure, list[Any]]:
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure = Figure((width * columns, height * rows), _DPI, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": FIGURE_MARK})
    return buffer.getvalue()


def picture(name: str, title: str, caption: str, figure: Figure) -> Picture:
    return Picture(f"{name}.png", title, caption, png(figure), figure.get_figwidth() > 7)


def score_axis(axis: Any, metric: str, prefix: str = "") -> None:
    axis.set_label_text(f"{prefix} {metric.replace('_', ' ')}".strip())
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if metric in PERCENTAGES:
        axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def legend_above(axes: Any) -> None:
    """Where it covers no data."""
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4 if sum(map(len, axes.get_legend_handles_labels()[1])) < 30 else 3,
        frameon=False,
        borderpad=0,
        columnspacing=1,
    )


def log_axis(axes: Any, which: str) -> None:
    """With plain tick labels, since formulas are off."""
    getattr(axes, f"set_{which}scale")("log", nonpositive="mask")
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(
        mpl.ticker.LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=7)
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:.3g}" if high < 2.6 * low else mpl.ticker.NullFormatter())


def short(text: object, length: int = 22) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"
