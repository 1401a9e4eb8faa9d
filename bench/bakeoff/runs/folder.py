"""The files of a run folder, and how results are put in place all at once."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from bakeoff.atomic import write_atomically
from bakeoff.errors import BadInput
from bakeoff.migration import upgraded_state
from bakeoff.runs.ownership import (
    ABLATION,
    SEARCH_FILE,
    files_named,
    is_ablation,
    model_files,
    remove_files,
    remove_if_empty,
    remove_report,
)
from bakeoff.study import BLEND

FORMAT = 2
STATE, FACTS, DATABASE, LOCK = "state.json", "run.json", "optuna.db", ".lock"
DETAILS = "details.json"
ALL_ROWS, REFIT = ".all-rows", "refit on all rows"
_RESULTS = ("summary.csv", "trials.csv", "predictions.csv", "comparisons.csv", DETAILS, FACTS)
_DATABASE_FILES = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm")
Checksums = dict[str, str]
"""Of files, by their paths within the run folder."""


@dataclass(frozen=True)
class Identity:
    """All that a run's results depend on. The dictionaries hold JSON values, to be compared."""

    settings: dict[str, Any]
    models: dict[str, dict[str, Any]]
    data_hash: str
    storage: str | None


@dataclass
class RunState:
    """The content of state.json."""

    identity: Identity
    id: str
    name: str
    window: int
    finished: Identity | None = None
    """That of the published results."""
    checksums: Checksums = field(default_factory=dict)
    """Of the published files."""
    being_cleared: list[str] | None = None
    """While an earlier run is removed: the names of its models."""


class RunFacts(TypedDict):
    """The content of run.json."""

    verdict: str
    best: str | None
    held_out: bool
    has_blend: NotRequired[bool]
    is_weighted: NotRequired[bool]
    finished_at: str
    study: dict[str, Any]
    sources: NotRequired[dict[str, str]]
    metric: NotRequired[dict[str, Any]]
    profile: NotRequired[dict[str, dict[str, float]]]
    versions: dict[str, str]
    notes: list[str]
    machine: dict[str, Any]
    storage: str | None
    data_hash: str
    target: dict[str, Any]
    schema: dict[str, Any]


def read_json(path: Path) -> dict[str, Any] | None:
    """One of our JSON files, or None if there is none."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        return None
    if not isinstance(content, dict) or content.get("tool") != "bakeoff":
        return None
    if not isinstance(content.get("format"), int):
        return None
    if content["format"] > FORMAT:
        raise BadInput(
            f"{path} has format {content['format']}, from a newer bakeoff; upgrade to open it"
        )
    return content


def read_state(folder: Path) -> RunState | None:
    """None if state.json is gone or damaged."""
    try:
        return TypeAdapter(RunState).validate_python(
            upgraded_state(read_json(folder / STATE) or {})
        )
    except (ValidationError, KeyError, TypeError):
        return None


def write_state(folder: Path, state: RunState) -> None:
    write_json(folder / STATE, asdict(state))


def stored_models(folder: Path) -> list[str]:
    """The names of all models that may have files in the folder."""
    state, facts = read_state(folder), read_json(folder / FACTS) or {}
    names = {*state.identity.models, *(state.being_cleared or ())} if state else set()
    names |= set(facts.get("study", {}).get("models", ()))
    return sorted(name for name in names | {BLEND} if re.fullmatch(r"[\w-]+", name))


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps({"tool": "bakeoff", "format": FORMAT, **content}, indent=1)
    write_atomically(path, text + "\n")


@dataclass
class RunFolder:
    path: Path
    state: RunState

    @property
    def pending(self) -> Path:
        """Where results wait until all are written."""
        return self.path / "pending"

    @property
    def is_finished(self) -> bool:
        checksums = self.state.checksums
        return bool(
            checksums
            and self.state.finished == self.state.identity
            and all(_checksum(self.path / name) == checksums[name] for name in checksums)
        )

    def holds(self, files: Checksums) -> bool:
        """Whether each file is intact, be it pending or published."""
        return all(
            (_checksum(self.pending / name) or _checksum(self.path / name)) == checksum
            for name, checksum in files.items()
        )

    @property
    def searches(self) -> Path:
        return self.path / "search"

    def clear(self, models: list[str]) -> None:
        """Removes what an earlier run of these models wrote, and none of the user's own files."""
        for place in (self.path, self.pending):
            remove_report(place, models)
            remove_files(files_named(place, "|".join(map(re.escape, _RESULTS))))
            _remove_models(place, models)
        remove_files(self.path / name for name in _DATABASE_FILES)
        remove_files(filter(is_ablation, [self.path / ABLATION]))
        for model in models:
            searches = self.searches / model
            for repeat in searches.glob("*"):
                if repeat.name.isdecimal():
                    remove_files(files_named(repeat, SEARCH_FILE))
                    remove_if_empty(repeat)
            remove_if_empty(searches)
        remove_if_empty(self.searches, self.pending)

    def stage_model(self, name: str, files: Mapping[str, bytes]) -> Checksums:
        for file, content in files.items():
            write_atomically(self.pending / "models" / name / file, content)
        return _checksums(self.pending, (f"models/{name}/{file}" for file in files))

    def publish(self, saved: Checksums, complete: bool) -> None:
        """Only renames, which need no room on the disk. If this is cut off, a rerun does the rest."""
        models = stored_models(self.path)
        checksums = saved | _checksums(self.pending, _RESULTS)
        remove_report(self.path, models)
        # Before the new manifests replace those that list the earlier files.
        _remove_models(self.path, models, keep=[self.path / name for name in saved])
        for name in checksums:
            if (self.pending / name).exists():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.pending / name).replace(self.path / name)
        _remove_models(self.pending, models)
        remove_if_empty(self.pending)
        self.state.finished = self.state.identity if complete else None
        self.state.checksums = checksums
        write_state(self.path, self.state)


def _checksum(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _checksums(place: Path, names: Iterable[str]) -> Checksums:
    return {name: _checksum(place / name) for name in names}


def _remove_models(place: Path, models: list[str], keep: Iterable[Path] = ()) -> None:
    folders = [place / "models" / (name + ending) for name in models for ending in ("", ALL_ROWS)]
    remove_files({path for folder in folders for path in model_files(folder)} - {*keep})
    remove_if_empty(*folders, place / "models")
