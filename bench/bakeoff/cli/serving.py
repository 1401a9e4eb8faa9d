"""The commands that use a stored model."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import bakeoff
from bakeoff.cli.options import (
    DayFirst,
    Decimal,
    Encoding,
    Folder,
    Header,
    Sep,
    Sheet,
    SkipFooter,
    SkipRows,
    Trust,
    option,
    reading_flags,
    say,
)
from bakeoff.errors import BadInput
from bakeoff.text import printable


def _is_stdout(path: Path) -> bool:
    """As /dev/stdout is, also where the shell appends it to a file."""
    return path.is_symlink() and path.exists() and os.path.samestat(path.stat(), os.fstat(1))


def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="The rows to predict.")],
    model: Annotated[
        str | None, option("Default: the blend, or the best on validation.", metavar="NAME")
    ] = None,
    keep: Annotated[
        list[str] | None, option("A column to copy to the output. May repeat.", metavar="COL")
    ] = None,
    interval: Annotated[
        float | None,
        option("Add lower and upper bounds that hold this share of true values.", metavar="SHARE"),
    ] = None,
    all_rows: Annotated[bool, option("Use the unscored refit on all rows.", "--all-rows")] = False,
    output: Annotated[
        Path | None, option("Default: standard output.", "--output", "-o", metavar="OUT.csv")
    ] = None,
    force: Annotated[
        bool, option("Let -o replace a file that holds no predictions.", "--force")
    ] = False,
    trust: Trust = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    sep: Sep = None,
    skip_rows: SkipRows = None,
    skip_footer: SkipFooter = None,
) -> None:
    """Predict new rows with a run's model."""
    reading = reading_flags(locals())
    from bakeoff.atomic import write_atomically
    from bakeoff.runs.csv_text import to_csv
    from bakeoff.runs.ownership import holds_nothing, is_prediction_file

    opened = bakeoff.load(folder, trust)
    if output and _is_stdout(output):
        output = None
    if output and output.is_dir():
        raise BadInput(f"{output} is a folder; -o needs the name of a file")
    if output and not (force or holds_nothing(output)):
        if file.exists() and output.samefile(file):
            raise BadInput(f"{output} is the input; give another -o, or --force to lose its rows")
        training = [column.name for column in opened.schema.columns]
        if not is_prediction_file(output, training, keep or ()):
            raise BadInput(
                f"{output} is not an earlier output of predict; give another -o, or --force to replace it"
            )
    if not trust:
        _import_without_scikit_learn(opened.libraries(model))
    text = to_csv(opened.predict(file, model, keep or (), all_rows, interval, **reading))
    if model is None and len(opened.summary) > 1:
        say(f"Predicted with {opened.best}, the run's default; --model picks another.", err=True)
    if output:
        write_atomically(output, text)
    else:
        sys.stdout.write(
            "\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text
        )


def _import_without_scikit_learn(families: set[str]) -> None:
    """XGBoost and LightGBM import it for their estimators, which takes longer than predicting."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        for name in families & {"xgboost", "lightgbm"}:
            with suppress(ImportError):  # opening the model says what is missing
                __import__(name)
        del sys.modules["sklearn"]


def score(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="New rows, with the target.")],
    model: Annotated[str | None, option("Default: every model.", metavar="NAME")] = None,
    trust: Trust = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    sep: Sep = None,
    skip_rows: SkipRows = None,
    skip_footer: SkipFooter = None,
) -> None:
    """Score a run's models on newly labelled rows. Nothing is trained."""
    reading = reading_flags(locals())
    from bakeoff.runs.csv_text import to_csv
    from bakeoff.runs.leaderboard import new_scores_as_text
    from bakeoff.terminal import show_table

    opened = bakeoff.load(folder, trust)
    if not trust:
        names = [model] if model else opened.summary["model"]
        _import_without_scikit_learn(set().union(*map(opened.libraries, names)))
    table = opened.score(file, model=model, **reading)
    if sys.stdout.isatty():
        show_table(new_scores_as_text(table))
    else:
        sys.stdout.write(to_csv(table))
