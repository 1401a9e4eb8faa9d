"""Claims a folder for a run, refuses to mix studies in it, and puts results in place all at once."""

import itertools
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bakeoff.atomic import PARTIAL, write_atomically
from bakeoff.errors import BadInput, RunFailed

FORMAT = 1
DEFAULT_PLACE = Path("results", "runs")
STATE, FACTS, DATABASE, _LOCK = "state.json", "run.json", "optuna.db", ".lock"
_RESULTS = (
    "summary.csv",
    "trials.csv",
    "predictions.csv",
    "comparisons.csv",
    "details.json",
    "figures",
    "report.html",
)
_OURS = (
    FACTS,
    *_RESULTS,
    "models",
    "pending",
    "search",
    DATABASE,
    f"{DATABASE}-wal",
    f"{DATABASE}-shm",
    STATE,
)


def read_json(path: Path) -> dict[str, Any] | None:
    """One of our JSON files, or None if there is none."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if not isinstance(content, dict) or content.get("tool") != "bakeoff":
        return None
    if content["format"] > FORMAT:
        raise BadInput(
            f"{path} has format {content['format']}, from a newer bakeoff; upgrade to open it"
        )
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(
        path, json.dumps({"tool": "bakeoff", "format": FORMAT} | content, indent=1) + "\n"
    )


@dataclass
class RunFolder:
    path: Path
    state: dict[str, Any]
    """`identity` is what the search depends on; `finished` is the identity of the published results."""

    @property
    def pending(self) -> Path:
        """Where results wait until all are written."""
        return self.path / "pending"

    @property
    def is_finished(self) -> bool:
        present = all((self.path / name).exists() for name in (FACTS, *_RESULTS[:5]))
        return present and bool(self.state.get("finished") == self.state["identity"])

    def search_folder(self, model: str, repeat: int) -> Path:
        return self.path / "search" / model / str(repeat)

    def stage_model(self, name: str, files: dict[str, bytes]) -> None:
        _remove(self.pending / "models" / name)
        for file, content in files.items():
            write_atomically(self.pending / "models" / name / file, content)

    def publish(self, complete: bool) -> None:
        """Only renames, which need no room on the disk. If this is cut off, a rerun does the rest."""
        (self.path / "models").mkdir(exist_ok=True)
        models = [f"models/{path.name}" for path in self.pending.glob("models/*")]
        for name in (*models, *_RESULTS, FACTS):
            source, target = self.pending / name, self.path / name
            if target.is_dir() or not source.exists():
                _remove(target)
            if source.exists():
                source.replace(target)
        shutil.rmtree(self.pending)
        self.state["finished"] = self.state["identity"] if complete else None
        write_json(self.path / STATE, self.state)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flat(values: Any, key: str = "") -> dict[str, Any]:
    if not isinstance(values, dict) or not values:
        return {key: values}
    return {
        name: value
        for part in values
        for name, value in _flat(values[part], f"{key}.{part}".lstrip(".")).items()
    }


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Why `new` is neither the same study as `old`, nor that study with more time or more models."""
    found = [
        f"it has the model {name}, which this study lacks"
        for name in old["models"]
        if name not in new["models"]
    ]
    both = [name for name in old["models"] if name in new["models"]]
    before, after = (
        _flat(one | {"models": {name: one["models"][name] for name in both}}) for one in (old, new)
    )
    for key in dict.fromkeys([*before, *after]):
        was, now = before.get(key), after.get(key)
        if (
            was != now
            and not (key in ("budget", "trials") and was and now and now > was)
            and {} not in (was, now)
        ):
            found.append(
                "the data differs"
                if key == "data_hash"
                else f"{key} was {was!r} and is now {now!r}"
            )
    return found


def _obstacle(path: Path, identity: dict[str, Any], fresh: bool) -> str | None:
    """Why this study cannot go into this folder, if it cannot."""
    state = read_json(path / STATE)
    if state or read_json(path / FACTS):
        found = _differences(state["identity"], identity) if state else [f"its {STATE} is gone"]
        advice = "Give another --out, or --fresh to start again"
        return (
            f"{path} holds another run: {'; '.join(found[:4])}. {advice}"
            if found and not fresh
            else None
        )
    if path.exists() and (
        not path.is_dir() or {one.name for one in path.iterdir()} - {_LOCK, STATE + PARTIAL}
    ):
        return f"{path} is not empty and is no run of bakeoff's; give another --out"
    return None


def _default_folder(name: str, identity: dict[str, Any]) -> Path:
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "run"
    numbered = (DEFAULT_PLACE / (f"{stem}-{at}" if at > 1 else stem) for at in itertools.count(1))
    for path in sorted(DEFAULT_PLACE.glob(f"{stem}*")):
        if (
            re.fullmatch(rf"{stem}(-\d+)?", path.name)
            and read_json(path / STATE)
            and not _obstacle(path, identity, False)
        ):
            return path
    return next(path for path in numbered if not _obstacle(path, identity, False))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock goes with its process, so a killed run leaves none behind."""
    try:
        with FileLock(path / _LOCK, timeout=0):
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
    out: Path | None, name: str, identity: dict[str, Any], fresh: bool, window: int
) -> Iterator[RunFolder]:
    path = out or _default_folder(name, identity)
    if obstacle := _obstacle(path, identity, fresh):
        raise BadInput(obstacle)
    with locked(path):
        # Another run may have come and gone since the look above.
        if obstacle := _obstacle(path, identity, fresh):
            raise BadInput(obstacle)
        state = read_json(path / STATE)
        if fresh or state is None or state.get("clearing"):
            # Marked first, so that a half-cleared folder is never taken for a run to resume.
            write_json(path / STATE, {"identity": identity, "clearing": True})
            for one in _OURS[:-1]:
                _remove(path / one)
            state = {"id": uuid.uuid4().hex[:8], "name": name, "window": window}
        if state.get("identity") != identity:
            state["identity"] = identity
            write_json(path / STATE, state)
        yield RunFolder(path, state)
