"""What the commands share: their common flags, and how they print."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bakeoff.text import printable

FILE, RUNNING = "Reading the file", "Running"


class GroupedCommand(TyperCommand):
    """Lists the flags under their headings, in plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                kind = "Arguments" if param.param_type_name == "argument" else "Options"
                groups[getattr(param, "rich_help_panel", None) or kind].append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def option(help: str, *names: str, metavar: str | None = None, group: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, show_default=False, rich_help_panel=group
    )


def say(text: object, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")]
Trust = Annotated[bool, option("Allow code that is stored in the folder to run.", "--trust")]
Workers = Annotated[
    int | None, option("Processes to train in. Default: one per core.", metavar="N", group=RUNNING)
]
Scheduler = Annotated[
    str | None, option("Train on this Dask scheduler.", metavar="ADDRESS", group=RUNNING)
]
Fresh = Annotated[bool, option("Start again instead of resuming.", "--fresh", group=RUNNING)]
Report = Annotated[
    bool, option("Whether a run writes report.html.", "--report/--no-report", group=RUNNING)
]
StorageUrl = Annotated[
    str | None, option("A PostgreSQL database for the trials.", metavar="URL", group=RUNNING)
]
Encoding = Annotated[
    str | None, option("The file's encoding, if not UTF-8.", metavar="NAME", group=FILE)
]
Decimal = Annotated[str | None, option("The decimal mark: . or ,", metavar="MARK", group=FILE)]
Header = Annotated[
    bool | None, option("Whether the first row holds names.", "--header/--no-header", group=FILE)
]
DayFirst = Annotated[
    bool | None, option("How to read 01/02/2024.", "--day-first/--month-first", group=FILE)
]
Sheet = Annotated[str | None, option("The sheet of a workbook.", metavar="NAME", group=FILE)]
Sep = Annotated[
    str | None, option("The separator: a character, tab or space.", metavar="CHAR", group=FILE)
]
SkipRows = Annotated[int | None, option("Lines to skip at the top.", metavar="N", group=FILE)]
SkipFooter = Annotated[int | None, option("Lines to skip at the end.", metavar="N", group=FILE)]


def reading_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Of a command's flags, those that were given and say how to read its file."""
    from bakeoff.study import Reading

    return {key: flags[key] for key in Reading.model_fields if flags[key] is not None}
