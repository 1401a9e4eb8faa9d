"""The failures that users meet. Each message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches

from bakeoff.text import without_colours


class BadInput(ValueError):
    """The data, study or command is wrong, and nothing was trained. Exit status 2."""


class DataUnavailable(BadInput):
    """A built-in study's file is neither at hand nor to be downloaded."""


class FolderTaken(BadInput):
    """The run folder holds another study, or someone else's files."""


class Unsuited(BadInput):
    """A model cannot do this task."""

    def __init__(self, model: str, reason: str) -> None:
        super().__init__(f"models.{model}: {reason}")
        self.model, self.reason = model, reason


class RunFailed(RuntimeError):
    """A run could not be completed. Exit status 1."""


class ModelFailed(RunFailed):
    """One model could not be completed. The others go on."""

    def __init__(self, reason: str, output: str = "") -> None:
        """`output` is what the worker printed, with any traceback."""
        super().__init__(reason)
        self.output, self.log = output, f"{reason}\n\n{output}"


def unknown(what: str, given: object, known: Iterable[str]) -> BadInput:
    """An error for a name that does not exist, with the nearest one and some of the rest."""
    names = list(known)
    by_case = {name.lower(): name for name in names}
    typed = str(given).rpartition(".")[2] if what == "key" else str(given)
    nearest = get_close_matches(typed.lower(), by_case, n=1, cutoff=0.5)
    hint = f" Did you mean {by_case[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    return BadInput(f"unknown {what} {given!r}.{hint} Allowed: {listed}")


def describe(error: BaseException) -> str:
    """An exception as one short line."""
    return f"{type(error).__name__}: {' '.join(without_colours(str(error)).split())}"[
        :400
    ].removesuffix(": ")
