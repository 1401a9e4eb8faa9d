"""report.html for one run, and one page across several."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from bakeoff.atomic import write_atomically
from bakeoff.errors import BadInput, describe
from bakeoff.report import (
    canvas,
    data_figures,
    score_figures,
    search_figures,
    surface_figures,
    tables,
    training_figures,
)
from bakeoff.report.canvas import Picture
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.folder import stored_models
from bakeoff.runs.ownership import (
    REPORT,
    holds_nothing,
    is_page,
    is_table_across_runs,
    remove_report,
)
from bakeoff.runs.remarks import remarks
from bakeoff.runs.run import Run

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bakeoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FIGURES: dict[str, list[Callable[[Run], Iterator[Picture]]]] = {
    "result": [score_figures.score_against_time],
    "data": [
        surface_figures.decision_boundaries,
        surface_figures.fitted_curves,
        data_figures.truth_table,
        data_figures.error_map,
        data_figures.residuals,
        data_figures.confusion,
        data_figures.column_importance,
    ],
    "search": [
        search_figures.best_so_far,
        search_figures.parameter_effects,
        training_figures.learning_curves,
        training_figures.activation_gallery,
    ],
}


def _draw(run: Run) -> tuple[dict[str, list[Picture]], list[str]]:
    """The pictures of each part of the page, and why any are missing."""
    pictures: dict[str, list[Picture]] = {part: [] for part in _FIGURES}
    failures = []
    with canvas.look():
        for part, drawers in _FIGURES.items() if run.facts["best"] is not None else ():
            for draw in drawers:
                try:
                    pictures[part] += draw(run)
                except BadInput:
                    raise
                except Exception as error:  # one figure must not cost the page
                    failures.append(f"{draw.__name__.replace('_', ' ')}: {describe(error)}")
    return pictures, failures


def _refuse_to_replace(path: Path, is_ours: Callable[[Path], bool], advice: str) -> None:
    if not (holds_nothing(path) or is_ours(path)):
        raise BadInput(f"{path} was not written by bakeoff; {advice}")


def write_report(run: Run, shown_path: Path) -> None:
    """`shown_path` is how the page tells people to find the folder."""
    _refuse_to_replace(run.path / REPORT, is_page, "move it away")
    scored = run.facts["best"] is not None
    pictures, undrawn = _draw(run)
    skipped = [name for name, model in run.details["models"].items() if model["importance_skipped"]]
    page = _TEMPLATES.get_template("run.html").render(
        run=run,
        facts=run.facts,
        remarks=remarks(run),
        pictures=pictures,
        location=repr(shown_path.as_posix()),
        colours=canvas.colours(run.summary),
        gaps=tables.gaps(run),
        failures=tables.failures(run),
        further=tables.further_scores(run) if scored else None,
        tuning=tables.tuning(run) if scored else None,
        parameters={name: tables.parameters(run, name) for name in run.details["models"]},
        classes=tables.class_scores(run) if scored else None,
        undrawn=undrawn,
        without_importances=skipped,
    )
    remove_report(run.path, stored_models(run.path))
    write_atomically(run.path / REPORT, page)
    for picture in (picture for part in pictures.values() for picture in part):
        path = run.path / "figures" / picture.file
        # What is still there is the user's. The page has its own copy of each figure.
        if not (path.exists() or path.is_symlink()):
            write_atomically(path, picture.content)
    for failure in undrawn:
        warnings.warn(f"the report could not be drawn in full: {failure}", stacklevel=1)


def write_across(runs: Sequence[Run], folder: Path) -> None:
    _refuse_to_replace(folder / "across.csv", is_table_across_runs, "give another -o")
    _refuse_to_replace(folder / "across.html", is_page, "give another -o")
    together = pd.concat(
        [run.summary.assign(run=run.path.name, verdict=run.verdict) for run in runs]
    )
    palette = canvas.colours(together)
    scored = [run for run in runs if run.facts["best"] is not None]
    pictures = []
    if scored:
        with canvas.look():
            tasks = {(run.facts["data_hash"], run.facts["study"]["metric"]) for run in scored}
            figure, all_axes = canvas.panels(len(scored), 3.7, 2.2, sharex=len(tasks) == 1)
            for run, axes in zip(scored, all_axes, strict=True):
                score_figures.draw_scores(axes, run.summary, palette, run.facts["held_out"])
                axes.set(title=canvas.short(run.path.name, 30))
                axes.locator_params(axis="x", nbins=4)
            pictures.append(canvas.picture("across", "Scores", "Bars are 95% intervals.", figure))
    write_atomically(folder / "across.csv", to_csv(together))
    write_atomically(
        folder / "across.html",
        _TEMPLATES.get_template("across.html").render(
            runs=runs, pictures=pictures, colours=palette
        ),
    )
