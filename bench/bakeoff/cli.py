"""The command line. Commands import what they need themselves, so that --help answers at once."""

import gc
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import bakeoff
from bakeoff.errors import BadInput, DataUnavailable, RunFailed
from bakeoff.text import printable

app = typer.Typer(
    help="Tunes a Keras MLP, XGBoost and a linear model on your data, and says which is better.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")]
Encoding = Annotated[str | None, _option("The file's encoding, if not UTF-8.", metavar="NAME")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,", metavar="MARK")]
Header = Annotated[
    bool | None, _option("Whether the first row holds names.", "--header/--no-header")
]
DayFirst = Annotated[bool | None, _option("How to read 01/02/2024.", "--day-first/--month-first")]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", metavar="NAME")]
Sep = Annotated[str | None, _option("The separator: a sign, tab or space.", metavar="CHAR")]
SkipRows = Annotated[int | None, _option("Lines to skip at the top.", metavar="N")]
SkipFooter = Annotated[int | None, _option("Lines to skip at the end.", metavar="N")]
StorageUrl = Annotated[str | None, _option("A PostgreSQL database for the trials.", metavar="URL")]


def _say(text: object, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


def _is_stdout(path: Path) -> bool:
    """As /dev/stdout is, also where the shell appends it to a file."""
    return path.is_symlink() and path.exists() and os.path.samestat(path.stat(), os.fstat(1))


def _show_version(wanted: bool) -> None:
    if wanted:
        _say(f"bakeoff {bakeoff.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass


@app.command()
def run(
    source: Annotated[
        str, typer.Argument(help="A built-in study's name, a .toml study, or a data file.")
    ],
    target: Annotated[
        list[str] | None,
        _option("What to predict: a name or a 0-based position. May repeat.", metavar="COL"),
    ] = None,
    task: Annotated[
        str | None, _option("classification or regression.", "--task", metavar="KIND")
    ] = None,
    metric: Annotated[
        str | None, _option("A scikit-learn scorer. Default: accuracy or RMSE.", metavar="NAME")
    ] = None,
    positive: Annotated[
        str | None, _option("The positive one of two classes.", metavar="LABEL")
    ] = None,
    test: Annotated[
        str | None, _option("A file of test rows, or their share. Default: 0.2.", metavar="FILE")
    ] = None,
    drop: Annotated[
        list[str] | None, _option("A column to leave out. May repeat.", metavar="COL")
    ] = None,
    group: Annotated[
        str | None, _option("Rows that share this stay on one side.", metavar="COL")
    ] = None,
    time: Annotated[
        str | None, _option("Learn from the past, test on the latest rows.", metavar="COL")
    ] = None,
    weight: Annotated[
        str | None, _option("Row weights, for fitting and scoring.", metavar="COL")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    day_first: DayFirst = None,
    sheet: Sheet = None,
    sep: Sep = None,
    skip_rows: SkipRows = None,
    skip_footer: SkipFooter = None,
    models: Annotated[str | None, _option("Default: mlp,xgboost,linear.", metavar="NAMES")] = None,
    budget: Annotated[
        float | None, _option("For each model. Default: 30.", metavar="SECONDS")
    ] = None,
    trials: Annotated[
        int | None, _option("For each model, instead of a budget. Repeatable exactly.", metavar="N")
    ] = None,
    time_limit: Annotated[
        float | None,
        _option(
            "For the whole run, instead of a budget. Uses all six families.", metavar="SECONDS"
        ),
    ] = None,
    seed: Annotated[
        int | None, _option("For the split and the search. Default: 0.", metavar="N")
    ] = None,
    repeats: Annotated[
        int | None, _option("Repeat it all with other splits and seeds.", metavar="N")
    ] = None,
    workers: Annotated[int | None, _option("Default: one for each core.", metavar="N")] = None,
    trial_timeout: Annotated[
        float | None, _option("Fail a trial that takes longer.", metavar="SECONDS")
    ] = None,
    refit_all: Annotated[
        bool | None, _option("Also fit on all rows, for predict --all-rows.", "--refit-all")
    ] = None,
    out: Annotated[Path | None, _option("Default: results/runs/NAME.", metavar="DIR")] = None,
    fresh: Annotated[bool, _option("Start again instead of carrying on.", "--fresh")] = False,
    storage: StorageUrl = None,
    scheduler: Annotated[
        str | None, _option("A Dask scheduler to run the trials on.", metavar="ADDRESS")
    ] = None,
    report: Annotated[
        bool, _option("Whether to write report.html.", "--report/--no-report")
    ] = True,
    if_available: Annotated[
        bool, _option("End well if a built-in data set can't be had.", "--if-available")
    ] = False,
) -> None:
    """Tune and compare the models. The same command carries on where it was stopped."""
    settings = {
        name: value for name, value in locals().items() if name not in ("source", "if_available")
    }
    try:
        finished = bakeoff.run(source, **settings)
    except DataUnavailable as error:
        if not if_available:
            raise
        _say(f"{source} was NOT RUN: {error}")
        return
    except KeyboardInterrupt:
        _say(
            f"Stopped. Finished trials are kept: the same command{', without --fresh,' * fresh} carries on.",
            err=True,
        )
        raise typer.Exit(130) from None
    from bakeoff.runs.folder import REFIT
    from bakeoff.search.records import NO_TIME
    from bakeoff.terminal import show_run

    show_run(finished)
    place = os.path.relpath(finished.path) if out is None else out
    if not finished.was_rerun:
        _say("This run had finished before and was not rerun; --fresh starts it again.")
    _say(
        f"Saved in {place}" + "; open report.html there." * (finished.path / "report.html").exists()
    )
    lacks_refit = any(REFIT in finished.failures(name) for name in finished.summary["model"])
    if (finished.summary["error"].dropna() != NO_TIME).any() or lacks_refit:
        raise typer.Exit(1)


@app.command()
def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(help="The rows to predict.")],
    model: Annotated[
        str | None, _option("Default: the blend, or the best on validation.", metavar="NAME")
    ] = None,
    keep: Annotated[
        list[str] | None, _option("A column to carry through. May repeat.", metavar="COL")
    ] = None,
    trust: Annotated[bool, _option("Allow a model to run its author's code.", "--trust")] = False,
    all_rows: Annotated[bool, _option("Use the unscored refit on all rows.", "--all-rows")] = False,
    output: Annotated[
        Path | None, _option("Default: standard output.", "--output", "-o", metavar="OUT.csv")
    ] = None,
    force: Annotated[
        bool, _option("Let -o replace a file that holds no predictions.", "--force")
    ] = False,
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
    reading = {
        "encoding": encoding or "utf-8",
        "decimal": decimal,
        "header": header,
        "day_first": day_first,
        "sheet": sheet,
        "sep": sep,
        "skip_rows": skip_rows or 0,
        "skip_footer": skip_footer or 0,
    }
    text = to_csv(opened.predict(file, model, keep or (), all_rows, **reading))
    if model is None and len(opened.summary) > 1:
        _say(f"Predicted with {opened.best}, the run's default; --model picks another.", err=True)
    if output:
        write_atomically(output, text)
    else:
        sys.stdout.write(
            "\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text
        )


@app.command()
def report(
    folders: Folders,
    output: Annotated[
        Path,
        _option(
            "The folder for a report across runs. Default: results/runs/across.",
            "--output",
            "-o",
            metavar="DIR",
        ),
    ] = Path("results/runs/across"),
) -> None:
    """Rebuild a run's report.html, or write one page and one CSV across several runs."""
    from bakeoff.report.page import write_across, write_report
    from bakeoff.terminal import show_run

    runs = [bakeoff.load(folder) for folder in folders]
    if len(runs) > 1:
        write_across(runs, output)
        _say(f"Wrote {output / 'across.html'} and {output / 'across.csv'}")
    else:
        write_report(runs[0], folders[0])
        show_run(runs[0])
        _say(f"Wrote {folders[0] / 'report.html'}")


@app.command()
def dashboard(
    folder: Folder,
    port: Annotated[int, _option("Default: 8080.", metavar="N")] = 8080,
    storage: StorageUrl = None,
) -> None:
    """Open the Optuna dashboard on this machine, also while the run is going."""
    from bakeoff.dashboard import serve

    serve(folder, port, storage, _say)


@app.command("list")
def list_studies() -> None:
    """List the built-in studies."""
    from bakeoff.study import builtin_studies, read_source

    for name in builtin_studies():
        _say(f"{name:20}{read_source(name)[0]['description']}")


@app.command()
def baseline(
    folders: Folders,
    output: Annotated[Path, _option("The baseline file.", "--output", "-o", metavar="FILE")],
) -> None:
    """Record the scores of runs with different seeds (five are advised), for `check`."""
    from bakeoff.terminal import show_table

    show_table(
        bakeoff.baseline(folders, output)[["study", "model", "metric", "runs", "mean", "std"]]
    )
    _say(f"Wrote {output}")


@app.command()
def check(
    folder: Folder,
    baseline: Annotated[Path, _option("From `bakeoff baseline`.", metavar="FILE")],
    times: Annotated[bool, _option("Fail on slower runs too.", "--times")] = False,
) -> None:
    """Exit with 1 if a score has fallen further than noise explains."""
    from bakeoff.terminal import show_table

    table = bakeoff.check(folder, baseline, times)
    show_table(table)
    _say(
        "Passed."
        if table["passed"].all()
        else f"FAILED: {(~table['passed']).sum()} of {len(table)} checks."
    )
    raise typer.Exit(0 if table["passed"].all() else 1)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Loading the libraries makes much that lives on and little garbage.
    gc.set_threshold(50_000)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # The process that tidies up after killed workers would warn that it did.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}", err=True)
    try:
        app(prog_name="bakeoff")
    except (BadInput, RunFailed, OSError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}", err=True)
        sys.exit(2 if isinstance(error, BadInput) else 1)
    finally:
        if processes := sys.modules.get("bakeoff.processes"):
            processes.LocalCluster.stop_spare()
        # The interpreter's last collection would walk all of it once more.
        gc.freeze()
