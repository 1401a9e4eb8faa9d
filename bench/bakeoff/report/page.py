"""report.html for one run, and one page across several."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from bakeoff.atomic import write_atomically
from bakeoff.judge.verdict import PERCENTAGES, format_score
from bakeoff.metrics import ALSO_SHOWN
from bakeoff.report import canvas, data_figures, search_figures
from bakeoff.report.canvas import Picture
from bakeoff.runs.csv_text import to_csv
from bakeoff.runs.remarks import remarks
from bakeoff.runs.run import Run

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bakeoff.report"), autoescape=True, undefined=jinja2.StrictUndefined,
    trim_blocks=True, lstrip_blocks=True,
)  # fmt: skip
_FIGURES: dict[str, list[Callable[[Run], Iterator[Picture]]]] = {
    "result": [search_figures.score_against_time],
    "data": [
        data_figures.decision_boundaries, data_figures.fitted_curves, data_figures.truth_table, data_figures.error_map,
        data_figures.residuals, data_figures.confusion, data_figures.column_importance,
    ],
    "search": [
        search_figures.best_so_far, search_figures.parameter_effects, search_figures.learning_curves,
        search_figures.activation_gallery,
    ],
}  # fmt: skip


def write_report(run: Run, shown_path: Path) -> None:
    """`shown_path` is how the page tells people to find the folder."""
    scored = run.facts["best"] is not None
    with canvas.look():
        pictures = {
            part: [one for draw in drawers if scored for one in draw(run)]
            for part, drawers in _FIGURES.items()
        }
    for one in (one for part in pictures.values() for one in part):
        write_atomically(run.path / "figures" / one.file, one.content)
    page = _TEMPLATES.get_template("run.html").render(
        run=run, facts=run.facts, remarks=remarks(run), pictures=pictures, location=repr(shown_path.as_posix()),
        colours=canvas.colours(run.summary), gaps=_gaps(run), failures=_failures(run),
        further=_further_scores(run) if scored else None, tuning=_tuning(run) if scored else None,
        classes=_class_scores(run) if scored else None,
    )  # fmt: skip
    write_atomically(run.path / "report.html", page)


def _gap(metric: str, value: float) -> str:
    text = format_score(metric, value, points=True)
    return text + " points" * (metric in PERCENTAGES and text != "-")


def _gaps(run: Run) -> pd.DataFrame:
    metric = run.summary["metric"].iloc[0]
    return pd.DataFrame(
        {
            "pair": f"{row['model_a']} \u2212 {row['model_b']}",
            "gap": _gap(metric, row["gap"]),
            "interval": " to ".join(
                format_score(metric, row[key], points=True) for key in ("ci_low", "ci_high")
            ),
            "winner": row["verdict"],
        }
        for row in run.comparisons.to_dict("records")
    )


def _scored_rows(run: Run) -> list[Any]:
    return list(run.summary.dropna(subset="score").to_dict("records"))


def _further_scores(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": row["model"]}
        | {
            name.replace("_", " "): format_score(name, row[name])
            for name in ALSO_SHOWN[run.target.task]
        }
        | {
            "predict": f"{row['predict_seconds']:.3f} s",
            "start-up": f"{row['startup_seconds']:.1f} s",
        }
        for row in _scored_rows(run)
    )


def _tuning(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": row["model"],
            "first trial": format_score(row["metric"], row["first_trial_score"]),
            "best trial": format_score(row["metric"], row["best_trial_score"]),
            "gain from tuning": _gap(row["metric"], row["tuning_gain"]),
            "exported model": format_score(row["metric"], row["validation_score"]),
            "overstated the test by": _gap(row["metric"], row["overstatement"]),
        }
        for row in _scored_rows(run)
        if row["trials"]
    )


def _class_scores(run: Run) -> pd.DataFrame | None:
    target, rows = run.target, data_figures.best_predictions(run)
    if target.task == "regression":
        return None
    if target.task == "multilabel":
        cases = [
            (name, f"_{name}", labels[1])
            for name, labels in zip(target.names, target.classes, strict=True)
        ]
    else:
        cases = [(label, "", label) for label in target.classes[0]]
    table = []
    for name, suffix, label in cases:
        actual, predicted = rows[f"truth{suffix}"] == label, rows[f"prediction{suffix}"] == label
        hits = (actual & predicted).sum()
        shares = {
            "precision": predicted.sum(),
            "recall": actual.sum(),
            "F1": (actual.sum() + predicted.sum()) / 2,
        }
        table.append(
            {"class": name, "rows": actual.sum()}
            | {key: f"{hits / total:.2f}" if total else "-" for key, total in shares.items()}
        )
    return pd.DataFrame(table).sort_values("rows", ascending=False, kind="stable")


def _failures(run: Run) -> pd.DataFrame:
    failed = run.trials[run.trials["state"] == "failed"]
    return (
        failed.groupby(["model", "error"])
        .size()
        .rename("trials")
        .reset_index()
        .rename(columns={"error": "cause"})
    )


def write_across(runs: Sequence[Run], folder: Path) -> None:
    together = pd.concat(
        [run.summary.assign(run=run.path.name, verdict=run.verdict) for run in runs]
    )
    palette = canvas.colours(together)
    scored = [run for run in runs if run.facts["best"] is not None]
    pictures = []
    if scored:
        with canvas.look():
            figure, all_axes = canvas.panels(len(scored), 3.7, 2.2)
            for run, axes in zip(scored, all_axes, strict=True):
                search_figures.draw_scores(axes, run.summary, palette, run.facts["held_out"])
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
