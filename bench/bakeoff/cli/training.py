"""The commands that train models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import bakeoff
from bakeoff.cli.options import (
    RUNNING,
    DayFirst,
    Decimal,
    Encoding,
    Folder,
    Fresh,
    Header,
    Report,
    Scheduler,
    Sep,
    Sheet,
    SkipFooter,
    SkipRows,
    StorageUrl,
    Trust,
    Workers,
    option,
    say,
)
from bakeoff.errors import DataUnavailable

_DATA, _METRIC, _SPLIT, _SEARCH = (
    "What to learn",
    "The metric and the threshold",
    "The split",
    "The search",
)


@contextmanager
def _resumable(fresh: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(
            f"Stopped. Finished trials are kept: the same command{', without --fresh,' * fresh} carries on.",
            err=True,
        )
        raise typer.Exit(130) from None


def run(
    source: Annotated[
        str, typer.Argument(help="A built-in study's name, a .toml study, or a data file.")
    ],
    target: Annotated[
        list[str] | None,
        option(
            "The column to predict: a name or a 0-based position. May repeat.",
            metavar="COL",
            group=_DATA,
        ),
    ] = None,
    task: Annotated[
        str | None,
        option(
            "classification or regression. Default: by the target.",
            "--task",
            metavar="KIND",
            group=_DATA,
        ),
    ] = None,
    positive: Annotated[
        str | None, option("The positive one of two classes.", metavar="LABEL", group=_DATA)
    ] = None,
    drop: Annotated[
        list[str] | None, option("A column to leave out. May repeat.", metavar="COL", group=_DATA)
    ] = None,
    weight: Annotated[
        str | None, option("Row weights, for fitting and scoring.", metavar="COL", group=_DATA)
    ] = None,
    metric: Annotated[
        str | None,
        option(
            "A scikit-learn scorer's name, or module:function. Default: accuracy or RMSE.",
            metavar="NAME",
            group=_METRIC,
        ),
    ] = None,
    higher_is_better: Annotated[
        bool | None,
        option(
            "The direction of your own metric. Default: found by trying it.",
            "--higher-is-better/--lower-is-better",
            group=_METRIC,
        ),
    ] = None,
    false_positive_cost: Annotated[
        float | None,
        option("The cost of a false alarm. Default: 1.", metavar="COST", group=_METRIC),
    ] = None,
    false_negative_cost: Annotated[
        float | None,
        option("The cost of a missed positive. Default: 1.", metavar="COST", group=_METRIC),
    ] = None,
    min_precision: Annotated[
        float | None,
        option("Choose a threshold with at least this precision.", metavar="SHARE", group=_METRIC),
    ] = None,
    min_recall: Annotated[
        float | None,
        option("Choose a threshold with at least this recall.", metavar="SHARE", group=_METRIC),
    ] = None,
    threshold: Annotated[
        float | None,
        option(
            "Predict the positive class above this probability.",
            "--threshold",
            metavar="P",
            group=_METRIC,
        ),
    ] = None,
    test: Annotated[
        str | None,
        option("A file of test rows, or their share. Default: 0.2.", metavar="FILE", group=_SPLIT),
    ] = None,
    group: Annotated[
        str | None,
        option(
            "Keep rows with the same value on one side of each split.", metavar="COL", group=_SPLIT
        ),
    ] = None,
    time: Annotated[
        str | None,
        option("Train on the past, and test on the latest rows.", metavar="COL", group=_SPLIT),
    ] = None,
    seed: Annotated[
        int | None,
        option("The seed of the split and the search. Default: 0.", metavar="N", group=_SPLIT),
    ] = None,
    repeats: Annotated[
        int | None, option("Repeat the run with other splits and seeds.", metavar="N", group=_SPLIT)
    ] = None,
    models: Annotated[
        str | None,
        option(
            "Any of mlp,xgboost,linear,lightgbm,catboost,forest. Default: the first three.",
            metavar="NAMES",
            group=_SEARCH,
        ),
    ] = None,
    budget: Annotated[
        float | None,
        option("The time for each model. Default: 30.", metavar="SECONDS", group=_SEARCH),
    ] = None,
    trials: Annotated[
        int | None,
        option(
            "Trials for each model, instead of a budget. Repeats exactly.",
            metavar="N",
            group=_SEARCH,
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        option(
            "The time for the whole run, instead of a budget. Uses all six families.",
            metavar="SECONDS",
            group=_SEARCH,
        ),
    ] = None,
    trial_timeout: Annotated[
        float | None, option("Fail a trial that takes longer.", metavar="SECONDS", group=_SEARCH)
    ] = None,
    refit_all: Annotated[
        bool | None,
        option("Also fit on all rows, for predict --all-rows.", "--refit-all", group=_SEARCH),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    sep: Sep = None,
    skip_rows: SkipRows = None,
    skip_footer: SkipFooter = None,
    out: Annotated[
        Path | None,
        option("The run folder. Default: results/runs/NAME.", metavar="DIR", group=RUNNING),
    ] = None,
    fresh: Fresh = False,
    report: Report = True,
    workers: Workers = None,
    scheduler: Scheduler = None,
    storage: StorageUrl = None,
    if_available: Annotated[
        bool,
        option(
            "Exit with 0 if a built-in data set cannot be downloaded.",
            "--if-available",
            group=RUNNING,
        ),
    ] = False,
) -> None:
    """Tune and compare models. The same command resumes a stopped run."""
    settings = {
        name: value for name, value in locals().items() if name not in ("source", "if_available")
    }
    try:
        with _resumable(fresh):
            finished = bakeoff.run(source, **settings)
    except DataUnavailable as error:
        if not if_available:
            raise
        say(f"{source} was NOT RUN: {error}")
        return
    from bakeoff.terminal import show_run

    show_run(finished)
    place = os.path.relpath(finished.path) if out is None else out
    if not finished.was_rerun:
        say("This run had finished before and was not rerun; --fresh starts it again.")
    say(
        f"Saved in {place}" + "; open report.html there." * (finished.path / "report.html").exists()
    )
    if finished.has_failures:
        raise typer.Exit(1)


def ablate(
    folder: Folder,
    model: Annotated[
        str | None, option("Default: mlp, or else the best on validation.", metavar="NAME")
    ] = None,
    param: Annotated[
        list[str] | None,
        option(
            "A parameter to vary, or NAME=VALUE,VALUE. May repeat. Default: the model's main ones.",
            metavar="NAME",
        ),
    ] = None,
    budget: Annotated[
        float, option("The time for the experiment. Default: 60.", metavar="SECONDS")
    ] = 60,
    data: Annotated[
        Path | None, option("The run's data file, if it has moved.", metavar="FILE")
    ] = None,
    trust: Trust = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find which settings matter. Varies one at a time from the best configuration."""
    from bakeoff.terminal import show_table

    params = dict(map(_name_and_values, param or ()))
    found = bakeoff.ablate(
        bakeoff.load(folder, trust),
        model,
        params,
        budget=budget,
        data=data,
        workers=workers,
        scheduler=scheduler,
    )
    say(found.verdict)
    say("")
    show_table(found.as_text())
    say("")
    say(f"{found.method} Saved in {folder / 'ablation.csv'}.")


def _name_and_values(flag: str) -> tuple[str, list[Any] | None]:
    import json

    def typed(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    name, _, values = flag.partition("=")
    return name, [typed(value) for value in values.split(",")] if values else None


def suite(
    file: Annotated[
        Path, typer.Argument(help="A study file with [[datasets]] in place of [data].")
    ],
    out: Annotated[
        Path | None,
        option("The suite's folder. Default: results/runs/NAME.", metavar="DIR", group=RUNNING),
    ] = None,
    fresh: Fresh = False,
    report: Report = True,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Rank the same models over many data sets. The same command resumes a stopped suite."""
    with _resumable(fresh):
        finished = bakeoff.suite(
            file, out=out, fresh=fresh, report=report, workers=workers, scheduler=scheduler
        )
    from bakeoff.terminal import show_suite

    show_suite(finished)
    say(f"Saved in {os.path.relpath(finished.path)}; open report.html there.")
    if finished.has_failures:
        raise typer.Exit(1)


def list_studies() -> None:
    """List the built-in studies."""
    from bakeoff.study import builtin_studies, read_source

    for name in builtin_studies():
        say(f"{name:20}{read_source(name)[0]['description']}")
