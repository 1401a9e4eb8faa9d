"""Finds and locks the folder for a run, and refuses to mix studies in it."""

import itertools
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bakeoff.atomic import PARTIAL
from bakeoff.errors import BadInput, FolderTaken, RunFailed
from bakeoff.runs.folder import (
    FACTS,
    LOCK,
    STATE,
    Identity,
    RunFolder,
    RunState,
    read_json,
    read_state,
    stored_models,
    write_state,
)
from bakeoff.runs.identity import differences
from bakeoff.text import folder_name

DEFAULT_PLACE = Path("results", "runs")


def _difference(state: RunState, identity: Identity) -> str:
    """The first few ways in which a stored run is another study; empty if this one carries it on."""
    return "; ".join(differences(state.identity, identity)[:4])


def _obstacle(path: Path, identity: Identity, fresh: bool) -> str | None:
    """Why this study cannot go into this folder, if it cannot."""
    state = read_state(path)
    if state or read_json(path / FACTS):
        found = _difference(state, identity) if state else f"its {STATE} is gone or damaged"
        advice = "Give another --out, or --fresh to start again"
        return f"{path} holds another run: {found}. {advice}" if found and not fresh else None
    if path.exists() and (
        not path.is_dir() or {file.name for file in path.iterdir()} - {LOCK, STATE + PARTIAL}
    ):
        return f"{path} is not empty and is no run of bakeoff's; give another --out"
    return None


def _default_folder(name: str, identity: Identity) -> Path:
    stem = folder_name(name)
    numbered = (DEFAULT_PLACE / (f"{stem}-{at}" if at > 1 else stem) for at in itertools.count(1))
    for path in sorted(DEFAULT_PLACE.glob(f"{stem}*")):
        if (
            re.fullmatch(rf"{stem}(-\d+)?", path.name)
            and read_state(path)
            and not _obstacle(path, identity, False)
        ):
            return path
    return next(path for path in numbered if not _obstacle(path, identity, False))


def why_apart(folder: RunFolder) -> str | None:
    """For a default folder with a number: how its study differs from that of the one without."""
    first = folder.path.with_name(folder_name(folder.state.name))
    state = read_state(first)
    found = _difference(state, folder.state.identity) if state else ""
    if not found:
        return None
    return f"This run goes to {folder.path}, since {first} holds another: {found}."


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock goes with its process, so a killed run leaves none behind."""
    try:
        with FileLock(path / LOCK, timeout=0):
            yield
    except Timeout:
        raise BadInput(f"{path} is busy: another run is writing to it") from None
    except OSError as error:
        raise RunFailed(
            f"cannot write to {path}: {error.strerror or error}. Earlier results are whole; "
            "once that is mended, the same command carries on"
        ) from None


@contextmanager
def claim(
    out: Path | None, name: str, identity: Identity, fresh: bool, window: int
) -> Iterator[RunFolder]:
    path = out or _default_folder(name, identity)
    if obstacle := _obstacle(path, identity, fresh):
        raise FolderTaken(obstacle)
    with locked(path):
        # Another run may have come and gone since the look above.
        if obstacle := _obstacle(path, identity, fresh):
            raise FolderTaken(obstacle)
        state = read_state(path)
        if fresh or state is None or state.being_cleared is not None:
            # Marked first, so that a half-cleared folder is never taken for a run to resume.
            models = stored_models(path)
            state = RunState(identity, uuid.uuid4().hex[:8], name, window, being_cleared=models)
            write_state(path, state)
            RunFolder(path, state).clear(models)
        if state.identity != identity or state.being_cleared is not None:
            state.identity, state.being_cleared = identity, None
            write_state(path, state)
        yield RunFolder(path, state)
