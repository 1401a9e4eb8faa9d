"""Keeps what a job prints in a worker, so that a failure can be debugged."""

import faulthandler
import os
import traceback
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from bakeoff.errors import describe
from bakeoff.text import without_colours

_KEPT_BYTES = 100_000


@dataclass(frozen=True)
class Failure:
    reason: str
    """One line."""
    output: str
    """What the job printed, with any traceback."""

    @property
    def log(self) -> str:
        return f"{self.reason}\n\n{self.output}"


def _path(job: str) -> Path:
    return Path(gettempdir(), f"bakeoff-{job}.log")


def take_output(job: str) -> str:
    """The end of it. The file outlives a crash, so the coordinator finds a local worker's too."""
    with suppress(OSError), _path(job).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _KEPT_BYTES))
        _path(job).unlink()
        return without_colours(file.read().decode(errors="replace"))
    return ""


def run_captured(job: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or a `Failure`. Native code's output is caught as well."""
    with ExitStack() as undo:
        undo.callback(_path(job).unlink, missing_ok=True)
        file = undo.enter_context(
            _path(job).open("a", buffering=1, encoding="utf-8", errors="replace")
        )
        for stream in (1, 2):
            kept = os.dup(stream)
            undo.callback(os.close, kept)
            undo.callback(os.dup2, kept, stream)
            os.dup2(file.fileno(), stream)
        # Through the descriptor, which stays open for any library that keeps hold of the stream.
        text = open(2, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        undo.enter_context(redirect_stdout(text))
        undo.enter_context(redirect_stderr(text))
        faulthandler.enable(2)
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:  # a user's model may raise anything
            traceback.print_exc(file=text)
            return Failure(describe(error), take_output(job))
