"""report.html for one run."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import jinja2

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
from bakeoff.report.recipe import study_block
from bakeoff.runs.ablation import read_ablations
from bakeoff.runs.folder import stored_models
from bakeoff.runs.ownership import (
    REPORT,
    is_page,
    refuse_to_replace,
    remove_report,
)
from bakeoff.runs.remarks import remarks
from bakeoff.runs.run import Run

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bakeoff.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FIGURES: dict[str, list[Callable[[Run], Iterator[Picture]]]] = {
    "result": [score_figures.score_against_cost, search_figures.best_so_far],
    "errors": [
        surface_figures.decision_boundaries,
        surface_figures.fitted_curves,
        data_figures.truth_table,
        data_figures.error_map,
        data_figures.residuals,
        data_figures.two_classes,
        data_figures.confusion,
    ],
    "inputs": [data_figures.column_importance],
    "ablation": [search_figures.ablations],
    "search": [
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


def write_report(run: Run, shown_path: Path) -> None:
    """`shown_path` is how the page tells people to find the folder."""
    refuse_to_replace(run.path / REPORT, is_page, "move it away")
    scored = run.facts["best"] is not None
    pictures, undrawn = _draw(run)
    skipped = [name for name, model in run.details["models"].items() if model["importance_skipped"]]
    page = TEMPLATES.get_template("run.html").render(
        run=run,
        facts=run.facts,
        remarks=remarks(run),
        pictures=pictures,
        location=repr(shown_path.as_posix()),
        folder=shlex.quote(shown_path.as_posix()),
        ablations=read_ablations(run),
        blocks={name: study_block(run, name) for name in run.details["models"]},
        confused=tables.confused_pairs(run) if scored else None,
        thresholds=tables.thresholds(run) if scored else None,
        worst=tables.worst_rows(run) if scored else None,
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
