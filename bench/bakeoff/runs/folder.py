"""The files of a run folder, and how results are put in place all at once."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.atomic import write_atomically
from bakeoff.errors import BadInput
from bakeoff.runs.ownership import (
    MODEL_FILE,
    SEARCH_FILE,
    files_named,
    remove_files,
    remove_if_empty,
    remove_report,
)

FORMAT = 2
STATE, FACTS, DATABASE, LOCK = "state.json", "run.json", "optuna.db", ".lock"
DETAILS = "details.json"
ALL_ROWS = ".all-rows"
_RESULTS = ("summary.csv", "trials.csv", "predictions.csv", "comparisons.csv", DETAILS, FACTS)
_DATABASE_FILES = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm")
Checksums = dict[str, str]
"""Of files, by their paths within the run folder."""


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


def read_state(folder: Path) -> dict[str, Any] | None:
    """None if state.json is gone or damaged."""
    state = read_json(folder / STATE) or {}
    is_complete = "clearing" in state or state.keys() >= {"id", "name", "window"}
    return state if is_complete and "models" in state.get("identity", {}) else None


def stored_models(folder: Path) -> list[str]:
    """The names of all models that may have files in the folder."""
    state, facts = read_state(folder) or {}, read_json(folder / FACTS) or {}
    names = {*state.get("identity", {}).get("models", ()), *state.get("earlier_models", ())}
    names |= set(facts.get("study", {}).get("models", ()))
    return sorted(name for name in names if re.fullmatch(r"[\w-]+", name))


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(
        path, json.dumps({"tool": "bakeoff", "format": FORMAT} | content, indent=1) + "\n"
    )


@dataclass
class RunFolder:
    path: Path
    state: dict[str, Any]
    """`identity` is what the search depends on; `finished` is the identity of the published
    results, and `checksums` are those of their files."""

    @property
    def pending(self) -> Path:
        """Where results wait until all are written."""
        return self.path / "pending"

    @property
    def is_finished(self) -> bool:
        checksums = self.state.get("checksums")
        return bool(
            checksums
            and self.state.get("finished") == self.state["identity"]
            and all(_checksum(self.path / name) == checksums[name] for name in checksums)
        )

    def holds(self, files: Checksums) -> bool:
        """Whether each file is intact, be it pending or published."""
        return all(
            (_checksum(self.pending / name) or _checksum(self.path / name)) == checksum
            for name, checksum in files.items()
        )

    def search_folder(self, model: str, repeat: int) -> Path:
        return self.path / "search" / model / str(repeat)

    def clear(self, models: list[str]) -> None:
        """Removes what an earlier run of these models wrote, and none of the user's own files."""
        for place in (self.path, self.pending):
            remove_report(place, models)
            remove_files(files_named(place, "|".join(map(re.escape, _RESULTS))))
            _remove_models(place, models)
        remove_files(self.path / name for name in _DATABASE_FILES)
        for model in models:
            searches = self.path / "search" / model
            for repeat in searches.glob("*"):
                if repeat.name.isdecimal():
                    remove_files(files_named(repeat, SEARCH_FILE))
                    remove_if_empty(repeat)
            remove_if_empty(searches)
        remove_if_empty(self.path / "search", self.pending)

    def stage_model(self, name: str, files: Mapping[str, bytes]) -> Checksums:
        for file, content in files.items():
            write_atomically(self.pending / "models" / name / file, content)
        return _checksums(self.pending, (f"models/{name}/{file}" for file in files))

    def publish(self, model_files: Checksums, complete: bool) -> None:
        """Only renames, which need no room on the disk. If this is cut off, a rerun does the rest."""
        models = stored_models(self.path)
        checksums = model_files | _checksums(self.pending, _RESULTS)
        remove_report(self.path, models)
        for name in checksums:
            if (self.pending / name).exists():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.pending / name).replace(self.path / name)
        _remove_models(self.path, models, keep=[self.path / name for name in model_files])
        _remove_models(self.pending, models)
        remove_if_empty(self.pending)
        self.state["finished"] = self.state["identity"] if complete else None
        self.state["checksums"] = checksums
        write_json(self.path / STATE, self.state)


def _checksum(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _checksums(place: Path, names: Iterable[str]) -> Checksums:
    return {name: _checksum(place / name) for name in names}


def _remove_models(place: Path, models: list[str], keep: Iterable[Path] = ()) -> None:
    folders = [place / "models" / (name + ending) for name in models for ending in ("", ALL_ROWS)]
    remove_files({path for folder in folders for path in files_named(folder, MODEL_FILE)} - {*keep})
    remove_if_empty(*folders, place / "models")
