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
from PIL import Image

from bakeoff.evaluation.verdict import PERCENTAGES
from bakeoff.metrics.metric import short_name
from bakeoff.runs.ownership import FIGURE_MARK
from bakeoff.study import ALL_MODELS, BLEND

# Its second orange comes late, so that a fourth model does not look like XGBoost.
PALETTE = [sns.color_palette("colorblind").as_hex()[at] for at in (0, 1, 2, 4, 9, 5, 7, 3, 6, 8)]
_DPI = 130
WIDEST_PANEL = 4.6
"""In inches. A phone shows a panel of this width with text that can still be read."""


@dataclass(frozen=True)
class Picture:
    file: str
    title: str
    caption: str
    content: bytes
    grid: tuple[int, int] = (1, 1)
    """Its rows and columns."""
    count: int = 1
    """Of its panels."""

    @property
    def images(self) -> list[tuple[str, int]]:
        """The address and the width in CSS pixels of each panel. On the page they wrap to fit the screen."""
        whole, (rows, columns) = Image.open(io.BytesIO(self.content)), self.grid
        width, height, contents = whole.width // columns, whole.height // rows, []
        for row, column in (
            divmod(at, columns) for at in range(self.count if self.count > 1 else 0)
        ):
            box = column * width, row * height, (column + 1) * width, (row + 1) * height
            whole.crop(box).convert("RGB").save(buffer := io.BytesIO(), "png", compress_level=3)
            contents.append(buffer.getvalue())
        prefix = f"data:image/{self.file.rpartition('.')[2]};base64,"
        return [
            (prefix + base64.b64encode(content).decode(), width * 96 // _DPI)
            for content in contents or [self.content]
        ]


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
    kept = {name: PALETTE[at] for at, name in enumerate((*ALL_MODELS, BLEND)) if name in models}
    free = [colour for colour in PALETTE if colour not in kept.values()]
    return kept | {
        name: free[at % len(free)]
        for at, name in enumerate(model for model in models if model not in kept)
    }


def panels(
    count: int = 1,
    width: float = WIDEST_PANEL,
    height: float = 3.4,
    across: int = 3,
    share: str = "",
) -> tuple[Figure, list[Any]]:
    """Each panel has a cell and labels of its own, so that the page can part them. `share` is "x" or "y"."""
    columns = min(count, across)
    rows = math.ceil(count / columns)
    figure = Figure((min(width, WIDEST_PANEL) * columns, height * rows), _DPI, layout="constrained")
    cells: Any = figure.subfigures(rows, columns, squeeze=False, wspace=0, hspace=0)
    axes: list[Any] = []
    for cell in cells.ravel()[:count]:
        axes.append(cell.add_subplot(**({f"share{share}": axes[0]} if share and axes else {})))
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": FIGURE_MARK})
    return buffer.getvalue()


def picture(name: str, title: str, caption: str, figure: Figure) -> Picture:
    cells = figure.subfigs
    columns = round(figure.bbox.width / cells[0].bbox.width)
    grid = len(cells) // columns, columns
    return Picture(
        f"{name}.png", title, caption, png(figure), grid, sum(bool(cell.axes) for cell in cells)
    )


def score_axis(axis: Any, metric: str, prefix: str = "") -> None:
    axis.set_label_text(f"{prefix} {short_name(metric)}".strip())
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if metric in PERCENTAGES:
        axis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def legend_above(axes: Any) -> None:
    """Where it covers no data."""
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4
        if axes.figure.bbox.width > 4 * _DPI
        and max(map(len, axes.get_legend_handles_labels()[1])) < 9
        else 3,
        fontsize="small",
        handletextpad=0.4,
        handlelength=1.2,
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
        mpl.ticker.LogLocator(
            subs=(1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,), numticks=6
        )
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:.3g}" if high < 2.6 * low else mpl.ticker.NullFormatter())


def short(text: object, length: int = 22) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"
