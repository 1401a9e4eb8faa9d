"""What people see in a terminal. Results go to stdout, progress to stderr."""

import re
import textwrap
from collections import defaultdict
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from bakeoff.data.columns import USED_KINDS
from bakeoff.data.schema import Schema
from bakeoff.evaluation.verdict import format_score
from bakeoff.listener import Listener
from bakeoff.metrics.metric import Metric
from bakeoff.runs.remarks import remarks
from bakeoff.runs.run import Run
from bakeoff.runs.suite import Suite
from bakeoff.text import counted, printable

_NAMES_SHOWN = 40


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    # A file has no width, and nothing should be cut to fit one.
    made.width = made.width if made.is_terminal else 1_000
    return made


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else printable(value)


def show_table(frame: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, name in enumerate(frame.columns):
        table.add_column(printable(name), justify="right" if at else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_cell, row))
    console().print(table)


def show_run(run: Run) -> None:
    out = console()
    out.print(printable(run.advice), style="bold")
    out.print(printable(run.verdict), end="\n\n")
    show_table(run.leaderboard())
    out.print()
    for remark in remarks(run):
        out.print(printable(remark))


def show_suite(suite: Suite) -> None:
    out = console()
    out.print(printable(suite.verdict), style="bold", end="\n\n")
    if not suite.ranks.empty:
        show_table(suite.ranks_as_text())
        out.print()
    for remark in suite.remarks:
        out.print(printable(remark))


class TerminalListener(Listener):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._bar: Progress | None = None

    def data(self, schema: Schema, notes: list[str]) -> None:
        by_kind = defaultdict(list)
        for column in schema.columns:
            kind = column.kind if column.kind in USED_KINDS else f"{column.kind} (no input)"
            by_kind[kind].append(column.name + f" ({column.detail})" * bool(column.detail))
        for note in notes:
            self._console.print(printable(note))
        for kind, names in by_kind.items():
            # A cell that could not be read must not hide behind "and more".
            shown = names[:_NAMES_SHOWN] + [
                name for name in names[_NAMES_SHOWN:] if re.search(r"\d unreadable", name)
            ]
            more = f" and {len(names) - len(shown)} more" * (len(names) > len(shown))
            line = printable(f"{kind}: {', '.join(shown)}{more}")
            self._console.print(
                textwrap.fill(
                    line,
                    min(self._console.width, 100),
                    initial_indent="  ",
                    subsequent_indent="    ",
                )
            )

    def note(self, text: str) -> None:
        self._console.print(printable(text))

    def begin(self, name: str, metric: Metric) -> None:
        self._name, self._metric = name, metric
        columns = (
            TextColumn(name, markup=False),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=1.0001)
        self._bar.start()

    def progress(self, share: float, trials: int, best: float | None) -> None:
        if self._bar:
            said = f"{counted(trials, 'trial')}, best on validation {format_score(self._metric.name, best)}"
            self._bar.update(self._task, completed=min(share, 1), description=said)

    def stage(self, text: str) -> None:
        if self._bar:
            self._bar.update(self._task, description=text)

    def end(self, text: str) -> None:
        self.close()
        if text:
            self._console.print(printable(f"{self._name}: {text}"))

    def close(self) -> None:
        if self._bar and not self._bar.disable:
            self._bar.stop()
        self._bar = None
