"""The command line. Commands import what they need themselves, so that --help answers at once."""

import gc
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import bakeoff
from bakeoff.cli import results, serving, training
from bakeoff.cli.options import GroupedCommand, say
from bakeoff.errors import BadInput, RunFailed

app = typer.Typer(
    help="Tunes and compares models on your data, and says which to use.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(training.run, training.ablate, training.suite, serving.predict, serving.score),
    *(results.report, results.dashboard, results.baseline, results.check),
):
    app.command(cls=GroupedCommand)(_command)
app.command("list")(training.list_studies)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"bakeoff {bakeoff.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Loading the libraries makes much that lives on and little garbage.
    gc.set_threshold(50_000)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # The process that tidies up after killed workers would warn that it did.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", err=True)
    try:
        app(prog_name="bakeoff")
    except (BadInput, RunFailed, OSError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}", err=True)
        sys.exit(2 if isinstance(error, BadInput) else 1)
    finally:
        if processes := sys.modules.get("bakeoff.processes"):
            processes.LocalCluster.stop_spare()
        # The interpreter's last collection would walk all of it once more.
        gc.freeze()
