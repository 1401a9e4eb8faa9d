"""The commands that show and guard results."""

from pathlib import Path
from typing import Annotated

import typer

import bakeoff
from bakeoff.cli.options import (
    Folder,
    Folders,
    StorageUrl,
    option,
    say,
)


def report(
    folders: Folders,
    output: Annotated[
        Path,
        option(
            "The folder for a report across runs. Default: results/runs/across.",
            "--output",
            "-o",
            metavar="DIR",
        ),
    ] = Path("results/runs/across"),
) -> None:
    """Rebuild a report. With several runs, rank the models across them."""
    from bakeoff.report.page import write_report
    from bakeoff.report.suite_page import write_across
    from bakeoff.terminal import show_run, show_suite

    runs = [bakeoff.load(folder) for folder in folders]
    if len(runs) > 1:
        show_suite(write_across(runs, output))
        say(f"Wrote {output / 'across.html'} and {output / 'across.csv'}")
    else:
        write_report(runs[0], folders[0])
        show_run(runs[0])
        say(f"Wrote {folders[0] / 'report.html'}")


def dashboard(
    folder: Folder,
    port: Annotated[int, option("Default: 8080.", metavar="N")] = 8080,
    storage: StorageUrl = None,
) -> None:
    """Open the Optuna dashboard. It also works while the run is going."""
    from bakeoff.dashboard import serve

    serve(folder, port, storage, say)


def baseline(
    folders: Folders,
    output: Annotated[Path, option("The baseline file.", "--output", "-o", metavar="FILE")],
) -> None:
    """Record scores for `check`. Give runs with different seeds; five are advised."""
    from bakeoff.terminal import show_table

    show_table(
        bakeoff.baseline(folders, output)[["study", "model", "metric", "runs", "mean", "std"]]
    )
    say(f"Wrote {output}")


def check(
    folder: Folder,
    baseline: Annotated[Path, option("From `bakeoff baseline`.", metavar="FILE")],
    times: Annotated[bool, option("Fail on slower runs too.", "--times")] = False,
) -> None:
    """Compare scores with a baseline. Exits with 1 if one has fallen by more than noise."""
    from bakeoff.terminal import show_table

    table = bakeoff.check(folder, baseline, times)
    show_table(table)
    say(
        "Passed."
        if table["passed"].all()
        else f"FAILED: {(~table['passed']).sum()} of {len(table)} checks."
    )
    raise typer.Exit(0 if table["passed"].all() else 1)
